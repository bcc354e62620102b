"""Which files of decisions are accepted for which data."""

import pandas as pd
import pytest

from unswayed import InputError
from unswayed.data.reading import read_dataset
from unswayed.review.applying import apply
from unswayed.review.decisions import Decisions
from unswayed.review.matching import match
from unswayed.review.runs import Run

CHOICES = {1: "010", 2: "drop", 4: "keep"}
CORRECTED = ["007", "010", "010", "007", "010"]


@pytest.fixture
def frame():
    columns = {"size": [0.1, -0.0, 1234.5, None, 1e-7, 3], "kind": ["a", None, "b", "a", "b", "b"]}
    days = pd.to_datetime(["2024-01-31", None, "2024-02-13", "2024-03-01", "2024-04-01", "2024-05-02"])
    return pd.DataFrame(columns | {"day": days, "label": ["007", "007", "007", "010", "007", "010"]})


def labels_after(decisions, data, run=None):
    return match(Decisions.read(decisions), read_dataset(data), run).corrected().labels.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "row,id,action,label\n1,1,relabel,010\n2,2,drop,\n4,4,keep,\n",
        "Row;ID;Action;Label\r\n4;;Keep;7\r\n;;;\r\n0;0;;\r\n2;2; DROP ;007\r\n1;1;relabel;10\r\n",
        "id,action,label\n1,relabel,010\n2,drop\n2,drop\n",
    ],
)
def test_files_written_by_hand(text, frame, tmp_path):
    (tmp_path / "mine.csv").write_text(text)
    assert labels_after(tmp_path / "mine.csv", frame) == CORRECTED


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("pattern", "saved"), [("00{}", "{}"), ("1234567890123456{}", "1.23457E+16"), ("3-{}", "{}-Mar"), ("=x{}", "'=x{}")]
)
def test_a_file_that_a_spreadsheet_saved_again(pattern, saved, suffix, frame, decide, tmp_path):
    frame["id"] = [pattern.format(row) for row in range(6)]
    sheet = pd.read_csv(decide(frame, CHOICES)).iloc[::-1]
    sheet["id"] = sheet["row"].map(saved.format)
    path = tmp_path / f"saved.{suffix}"
    sheet.to_excel(path, index=False) if suffix == "xlsx" else sheet.to_csv(
        path, sep=";", index=False, encoding="utf-16"
    )
    assert labels_after(path, frame) == CORRECTED


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "jsonl"])
def test_decisions_on_a_data_frame_fit_its_file_in_any_format(suffix, frame, decide, tmp_path):
    path, turned = tmp_path / f"data.{suffix}", frame.iloc[:, ::-1]
    {
        "csv": lambda: turned.to_csv(path, sep=";", decimal=",", index=False),
        "xlsx": lambda: turned.to_excel(path, index=False),
        "parquet": lambda: turned.to_parquet(path),
        "jsonl": lambda: turned.to_json(path, orient="records", lines=True, date_format="iso"),
    }[suffix]()
    assert (
        read_dataset(apply(path, decide(frame, CHOICES), tmp_path / f"new.{suffix}").out).labels.tolist() == CORRECTED
    )


def test_the_file_says_how_the_data_was_read(frame, decide, tmp_path):
    frame.rename(columns={"label": "species"}).assign(tag=list("uvwxyz")).to_csv(
        data := tmp_path / "a.csv", index=False
    )
    decisions = decide(data, CHOICES, label="species", id_column="tag", kinds={"size": "category", "kind": "category"})
    assert Decisions.read(decisions).reading.kinds == {"size": "category"}
    assert pd.read_csv(apply(data, decisions, tmp_path / "b.csv").out, dtype=str)["species"].tolist() == CORRECTED


@pytest.mark.parametrize("run", [None, Run(None, {"rows": 6})])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda frame: frame.iloc[[0, 2, 1, 3, 4, 5]], "inputs of row 1"),
        (lambda frame: frame.assign(size=frame["size"] * 1.001), "inputs of row 2"),
        (lambda frame: frame.assign(kind=frame["kind"].replace("b", "c")), "inputs of row 2"),
        (lambda frame: frame.assign(day=frame["day"] + pd.Timedelta("1h")), "inputs of row 2"),
        (lambda frame: frame.assign(label=frame["label"].shift(1)), "row 4 should have the label '007'"),
        (lambda frame: frame.iloc[[0, 0, 1, 2, 3, 4, 5]], "had 6 rows, and this has 7"),
        (lambda frame: frame.iloc[1:], "had 6 rows|inputs of row 1"),
    ],
)
def test_other_data_is_refused_though_its_ids_are_row_numbers(change, reason, run, frame, decide):
    with pytest.raises(InputError, match=f"made on different data: .*({reason})"):
        labels_after(decide(frame, CHOICES), change(frame), run)


def test_an_image_changed_under_its_name_is_refused(toy, decide, tmp_path):
    names = toy.folder(tmp_path / "photos", 6)
    decisions = decide(tmp_path / "photos", {0: "bee"})
    toy.pictures(1, seed=1)[0].save(tmp_path / "photos" / names[0])
    with pytest.raises(InputError, match="inputs of row 0"):
        labels_after(decisions, tmp_path / "photos")


@pytest.mark.parametrize("columns", [None, ["row", "id", "action", "label"], ["id", "action", "label"]])
@pytest.mark.parametrize("kind", ["numbered", "named", "folder"])
def test_decisions_find_their_rows_in_the_corrected_copy(kind, columns, toy, decide, tmp_path):
    data = tmp_path / ("photos" if kind == "folder" else "data.csv")
    if kind == "folder":
        for row, picture in enumerate(toy.pictures(9)):
            (data / toy.classes[row // 3]).mkdir(parents=True, exist_ok=True)
            picture.save(data / toy.classes[row // 3] / f"{row % 3}.png")
    else:
        toy.table(9).assign(**({"id": list("abcdefghi")} if kind == "named" else {})).to_csv(data, index=False)
    lines = pd.read_csv(decide(data, {0: "drop", 1: "cow", 2: "drop", 4: "keep", 8: "ant"}), dtype=str)
    lines = lines[columns] if columns else lines
    copy = read_dataset(apply(data, lines, tmp_path / f"new{data.suffix}").out)
    old = read_dataset(data)
    ranking = {"row": range(9), "id": old.ids, "given": old.labels, "suggested": "", "p_wrong": 0, "flagged": False}
    pd.DataFrame(ranking).to_csv(tmp_path / "labels.csv", index=False)
    review = match(Decisions.read(lines), copy, Run(tmp_path, {"rows": 9}))
    assert not review.dropped and not review.relabelled
    assert sorted(review.first_labels().dropna()) == sorted(old.labels[[1, 4, 8]])
    # The next round's file is for the copy, and still knows what the labels were at first.
    assert match(Decisions.read(review.table()), copy).first_labels().equals(review.first_labels())
    moved = {
        "folder": ["ant/2-from-cow.png", "bee/1.png", "cow/1-from-ant.png"],
        "named": list("bei"),
        "numbered": list("026"),
    }
    assert [copy.ids[row] for row in sorted(review.settled)] == moved[kind]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("row,id,given,suggested\n0,a,ant,bee", "need the column action"),
        ("row,id,action,label\n0,a,,", "holds no decisions"),
        ("row,id,action,label\n0,a,fix,bee", "Write keep, relabel or drop"),
        ("row,id,action,label\n0,a,,bee", "Write keep, relabel or drop"),
        ("row,id,action,label\n0,a,relabel,", "gives no label"),
        ("row,id,action,label\n0,a,relabel,../bea", "which no row of the data has"),
        ("row,id,action,label\n0,a,keep,bee", "Write relabel, or empty the label"),
        ("row,id,action,label\n0,a,keep,\n,a,drop,", "different decisions"),
        ("row,id,action,label\n-1,a,drop,", "not a row number"),
        ("row,id,action,label\n,,drop,", "neither a row nor an id"),
        ("row,id,action,label\n6,,drop,", "no row 6"),
        ("row,id,action,label\n1,a,drop,", "had the id 'a', and here it is 'b'"),
        ("row,id,action,label\n1,1,drop,", "had the id '1'"),
        ("row,id,action,label\n,z,drop,", "id 'z' is not found"),
        ("row,id,action,label\n,e,drop,", "Several rows have the id"),
        ("row,action\n" + "".join(f"{row},drop\n" for row in range(6)), "drops every row"),
        ("row,action,source\n0,drop,[6]", "was changed"),
        ('row,action,source\n0,drop,{"rows":6}\n1,drop,{"rows":7}', "mixes decisions"),
    ],
)
def test_faulty_decisions_are_refused(text, message, refusal, toy, tmp_path):
    toy.table(6).assign(id=list("abcdee")).to_csv("data.csv", index=False)
    (tmp_path / "mine.csv").write_text(text)
    assert message in refusal("apply", "data.csv", "mine.csv", "--out", "new.csv")
