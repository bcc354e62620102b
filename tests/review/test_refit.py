import json

import pandas as pd
import pytest

from unswayed import InputError, fit, load
from unswayed.review.applying import apply
from unswayed.workflow import refit


def test_the_original_and_the_corrected_copy_give_one_model(toy, decide, tmp_path, monkeypatch, on_cpu):
    monkeypatch.chdir(tmp_path)
    frame = toy.table(wrong=(4, 50, 70, 80)).rename(columns={"label": "kind"})
    frame.assign(kind_text=frame["kind"].str.upper(), sure=frame.index == 80).to_csv("data.csv", index=False)
    options = {"label": "kind", "trusted": "sure", "method": "tcr", "options": {"beta": 0.2}, "epochs": 9, "seed": 3}
    first = fit("data.csv", out="run", **options)
    decisions = decide("data.csv", {1: "drop", 4: "bee", 50: "keep"}, label="kind", kinds={"sure": "ignore"})
    copy = apply("data.csv", decisions, tmp_path / "copy.csv").out
    monkeypatch.chdir(tmp_path / "run")
    runs = refit(".", decisions), refit(".", decisions, data=copy)

    assert [run.out.name for run in runs] == ["run-reviewed", "run-reviewed-2"]
    assert len({(run.out / "model/head.safetensors").read_bytes() for run in runs}) == 1
    for run in runs:
        assert (
            run.summary["settings"] == first.summary["settings"] and run.summary["columns"] == first.summary["columns"]
        )
        before = {"estimated_noise_rate": first.summary["estimated_noise_rate"], "flagged": first.summary["flagged"]}
        assert run.summary["review"] == {"kept": 1, "relabelled": 1, "dropped": 1, "before": before}
    whole, shorter = (run.labels.set_index("row").sort_index() for run in runs)
    assert whole.index[whole["flagged"]].tolist() == [70] and shorter.index[shorter["flagged"]].tolist() == [69]
    assert whole.loc[[4, 50, 80], ["given", "p_wrong"]].to_numpy().tolist() == [["bee", 0], ["ant", 0], ["ant", 0]]
    assert whole.loc[1].isna()[["given", "suggested", "p_wrong"]].tolist() == [False, True, True]
    assert (runs[0].summary["rows"], runs[1].summary["rows"], runs[0].summary["skipped"]) == (90, 89, [])


@pytest.mark.parametrize("corrected", [False, True])
def test_a_folder_is_refitted_from_the_cache(corrected, toy, backbones, decide, command, tmp_path):
    names = sorted(toy.folder(tmp_path / "photos/train", 30, wrong=[4]))
    toy.folder(tmp_path / "photos/test", 6, wrong=[0], seed=1)
    (tmp_path / "photos/train" / names[2]).write_bytes(b"")
    command("fit", "photos", "--out", "run", "--image-size", 32)
    decisions = decide("photos", {0: "drop", names.index("cow/004.png"): "bee"})
    command("apply", "photos", decisions, "--out", "copy")
    output = command("refit", "run", decisions, *["--data", "copy"] * corrected).stdout
    assert "0 kept, 1 relabelled, 1 dropped. Inputs encoded anew: 0." in output
    assert "Rows flagged 1 0 Test accuracy 83.33% 83.33%" in " ".join(output.split())
    [skipped] = json.loads((tmp_path / "run-reviewed/summary.json").read_text())["skipped"]
    assert (skipped["row"], skipped["id"]) == (2 - corrected, names[2])


def test_both_accuracies_are_for_the_same_test_rows_when_a_class_goes(toy, decide, tmp_path):
    frame, test = toy.table(), toy.table(12, seed=1)
    first = fit(frame, out=tmp_path / "run")
    decisions = decide(frame, dict.fromkeys(range(0, 90, 3), "drop"))
    with pytest.raises(InputError, match="made from a data frame"):
        refit(first.out, decisions)
    run = refit(first.out, decisions, data=frame, test=test)
    assert (run.summary["review"]["before"]["test_accuracy"], run.summary["test_accuracy"]) == (1, 8 / 12)
    assert load(run.out).classes_.tolist() == ["bee", "cow"] and run.summary["unlabelled_rows"] == 0


def test_refusals(toy, table, decide, command, refusal, tmp_path):
    pd.DataFrame({"id": [30]}).to_csv("sure.csv", index=False)
    command("fit", table, "--out", "run", "--trusted", "sure.csv", "--epochs", 1)
    decisions = decide(table, {0: "drop", 4: "bee"})
    toy.table(seed=1).to_csv("other.csv", index=False)
    command("apply", table, decisions, "--out", "copy.csv")
    assert "different data" in refusal("refit", "run", decisions, "--data", "other.csv")
    assert "numbers the rows of the original" in refusal("refit", "run", decisions, "--data", "copy.csv")
    assert "overlaps" in refusal("refit", "run", decisions, "--out", "run", "--overwrite")
    assert "no run in" in refusal("refit", "run/model", decisions)
    assert "no file of decisions" in refusal("refit", "run", "lost.csv")
    assert "unswayed refit" in refusal("fit", table, "--trusted", decisions)
    table.unlink()
    assert "--data" in refusal("refit", "run", decisions)
    (tmp_path / "run/summary.json").write_text("{")
    assert "damaged" in refusal("refit", "run", decisions)
