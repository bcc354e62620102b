"""What the page holds."""

import numpy as np
import pandas as pd
import pytest

from unswayed import fit
from unswayed.data.reading import read_dataset
from unswayed.report import charts


def entries(data, name):
    return {entry["row"]: entry["evidence"] for entry in data["lists"][name]["entries"]}


def test_copies_are_listed_by_their_rows_in_the_input(toy, data_of, tmp_path):
    def rows(root, count, seed):
        return pd.DataFrame({"photo": [str(root / name) for name in toy.folder(root, count, seed=seed)]})

    train = rows(tmp_path / "a", 12, 0).assign(label=toy.labels(12))
    test = rows(tmp_path / "b", 6, 1).assign(label=toy.labels(6))
    train.loc[0, "photo"] = test.loc[0, "photo"] = "lost.png"
    train.loc[10, "photo"], test.loc[5, "photo"] = train["photo"][3], train["photo"][8]
    run = fit(train, test=test, out=tmp_path / "run", train="scratch", epochs=1)
    assert (run.summary["conflicting_copies"], run.summary["test_rows_copied_from_training"]) == (1, 1)
    data = data_of(run.out / "report.html")
    assert entries(data, "conflicts") == {3: {"copies": [10]}, 10: {"copies": [3]}}
    assert entries(data, "leaks") == {8: {"test": [5]}}
    assert data["test"]["5"]["pictures"] == data["open"]["8"]["pictures"] and data["test"]["5"]["label"] == "cow"
    similar = [
        (row, other) for row, evidence in entries(data, "suspects").items() for other in evidence.get("given", [])
    ]
    assert similar and all(other not in (0, row) and other % 3 == row % 3 for row, other in similar)


def test_evidence_is_the_nearest_sound_rows_of_both_classes(report, data_of):
    sizes = np.array([0, 1, 2, 3, 10, 11, 12, 13, 9.5, 9.6, 2.2])
    frame = pd.DataFrame({"size": sizes, "label": [*"aaaabbbbaa", None]})
    given, wrong = [0] * 4 + [1] * 4 + [0, 0, -1], {8: (1, 0.9), 9: (1, 0.99)}
    data = data_of(report(["a", "b"], given, wrong, dataset=read_dataset(frame), features=sizes[:, None]))
    assert list(entries(data, "suspects").items())[:2] == [
        (row, {"given": [3, 2], "suggested": [4, 5]}) for row in (9, 8)
    ]
    assert entries(data, "unlabelled") == {10: {"suggested": [2, 3]}}
    assert (data["open"]["9"]["cells"], data["similar"]["4"]["cells"]) == (["9.6"], ["10"])


def test_a_row_that_fits_no_class_is_listed(toy, data_of, tmp_path):
    frame = toy.table()
    frame.loc[17, ["width", "height"]] = 25, -30
    assert list(entries(data_of(fit(frame, out=tmp_path / "run").out / "report.html"), "misfits")) == [17]


def test_a_long_list_is_cut_to_size_and_keeps_examples_of_rarer_mistakes(report, data_of, monkeypatch):
    monkeypatch.setattr("unswayed.report.payload._MOST_BYTES", 500_000)
    frame = pd.DataFrame(
        {"text": [f"word {row} " + "<語 " * 40 for row in range(3000)], "label": ["a", "b", "c"] * 1000}
    )
    wrong = {row: (1, 0.99 - row / 10_000) for row in range(0, 3000, 3)} | {1: (2, 0.6)}
    path = report(list("abc"), np.arange(3000) % 3, wrong, dataset=read_dataset(frame))
    rows = list(entries(data_of(path), "suspects"))
    assert 200 < len(rows) < 1000 and rows == [*range(0, 3 * len(rows) - 3, 3), 1]
    assert data_of(path)["lists"]["suspects"]["total"] == 1001 and 500_000 < path.stat().st_size < 560_000


def test_of_many_classes_the_matrix_shows_the_commonest_mistakes():
    joint = 50 * np.eye(100) + 0.1
    joint[70, 3], joint[20, 99] = 30, 40
    matrix = charts.matrix(joint)
    assert len(matrix) <= 14 and [line[0].given for line in matrix[:4]] == [99, 20, 3, 70]
    assert (matrix[0][1], matrix[2][3]) == (charts.Cell(99, 20, 40, 1), charts.Cell(3, 70, 30, 0.75))


def test_rates_are_per_given_label():
    rates = charts.class_rates(np.array([0, 0, 2, -1, 1]), np.array([0.1, 0.3, 0.9, np.nan, np.nan]))
    assert rates == [{"code": 2, "rows": 1, "rate": 0.9}, {"code": 0, "rows": 2, "rate": pytest.approx(0.2)}]


def test_curves_skip_what_was_not_measured():
    agreement, loss = charts.curves(
        [{"loss": 2, "agreement": 0.5}, {"loss": None}, {"loss": 0.5, "agreement": 0.9}], 0.25
    )
    assert (agreement["points"], agreement["guide"], loss["points"]) == (
        "0.0,50.0 100.0,10.0",
        25,
        "0.0,0.0 100.0,75.0",
    )
    assert charts.curves([{"loss": 1}], None) == []


def test_counts_fit_a_cell():
    counts = [0.6, 999.4, 999.6, 9949, 9960, 999_600]
    assert list(map(charts.compact, counts)) == ["1", "999", "1.0k", "9.9k", "10k", "1.0M"]


def test_inputs_without_signal_give_no_all_clear(command, toy, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    frame.assign(label=toy.labels(300)).to_csv("noise.csv", index=False)
    output, page = command("fit", "noise.csv").stdout, (tmp_path / "unswayed-run" / "report.html").read_text("utf-8")
    assert "cannot judge" in output and "cannot be judged" in page and "look wrong" not in output + page
