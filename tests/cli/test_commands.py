import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from unswayed import fit
from unswayed.methods.registry import METHODS


def summary(run="run"):
    return json.loads(Path(run, "summary.json").read_text())


def test_help_imports_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "unswayed", "fit", "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--backbone" in result.stdout and "click" in imported
    assert not imported & {"torch", "pandas", "numpy", "sklearn"}


def test_predict_in_a_new_process_gives_the_summarys_accuracy(command, toy, backbones, tmp_path):
    toy.folder(tmp_path / "train", 30)
    toy.folder(tmp_path / "test", 12, wrong=[1, 5, 6], seed=1)
    assert "Test accuracy: 75.00%" in command("fit", "train", "--test", "test", "--image-size", 32).stdout
    subprocess.run([sys.executable, "-m", "unswayed", "predict", "unswayed-run", "test", "--out", "p.csv"], check=True)
    predictions = pd.read_csv("p.csv")
    assert list(predictions) == ["row", "id", "prediction", "confidence"]
    assert predictions["row"].tolist() == list(range(12)) and predictions["confidence"].between(1 / 3, 1).all()
    assert (predictions["id"].str[:3] == predictions["prediction"]).mean() == summary("unswayed-run")["test_accuracy"]


def test_options_reach_the_run(command, toy):
    frame = toy.table(wrong=(4, 50)).assign(name=[f"item {row}" for row in range(90)], checked=lambda f: f.index == 4)
    frame.assign(batch=frame.index // 2, answers=frame["label"]).rename(columns={"label": "y"}).to_csv("d.csv")
    options = "--label y --id name --kind shade=ignore --trusted checked --votes answers --group batch"
    command("fit", "d.csv", "--out", "run", *options.split(), "--method", "tcr+psdr", "--option", "beta=0.25")
    assert summary()["columns"] == {"width": "number", "height": "number"}
    assert summary()["settings"]["options"]["beta"] == 0.25 and summary()["settings"]["trusted"] == "checked"
    labels = pd.read_csv("run/labels.csv", index_col="id")
    assert labels.index[0] == "item 50" and labels.loc["item 4", "p_wrong"] == 0
    frame.loc[0, "width"] = None
    frame[frame.columns[::-1]].drop(columns="label").to_csv("new.csv", index=False)
    command("predict", "run", "new.csv", "--out", "p.csv")
    predictions = pd.read_csv("p.csv")
    assert predictions["id"].equals(frame["name"]) and predictions["prediction"].tolist() == toy.labels(90)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, "", "There is no file or folder 'bad.csv'"),
        ("", "", "is empty"),
        ("size,kind\n1,a\n2,b\n", "", "Found: 'size', 'kind'"),
        ("size,label\n1.5,a\n2.5,a\n0.5,a\n", "", "only one class"),
        (None, "--method tcrr", "Did you mean 'tcr'"),
        (None, "--method tcr --option betta=1", "Did you mean 'beta'"),
        (None, "--epochs 0", "epochs must be"),
    ],
)
def test_bad_input_is_refused(content, options, message, refusal):
    if content is not None:
        Path("bad.csv").write_text(content)
    assert message in refusal("fit", "bad.csv", "--out", "new/run", *options.split())


def test_encoders_that_cannot_be_had_or_used_are_refused(refusal, toy, tiny, tmp_path):
    toy.folder(tmp_path / "photos", 9)
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / "model.safetensors").touch()
    (tmp_path / "damaged" / "config.json").write_text("{")
    line = partial(refusal, "fit", "photos", "--backbone")
    assert "could not be downloaded" in line("nobody/nothing")
    assert "needs a config.json" in line("photos")
    assert "is damaged" in line("damaged")
    assert "encodes text columns" in line(tiny.english)
    assert "Two encoders" in line(tiny.vit, "--backbone", tiny.convolutional)


def test_unreadable_images_are_named_on_the_terminal(command, refusal, toy, tmp_path):
    names = toy.folder(tmp_path / "photos", 9)
    (tmp_path / "photos" / names[0]).write_text("no picture")
    options = ["--train", "scratch", "--epochs", 1]
    assert f"row 0, {names[0]}: not an image" in command("fit", "photos", "--out", "run", *options).stderr
    assert names[0] in command("predict", "run", "photos", "--out", "p.csv").stderr
    assert Path("p.csv").read_text().splitlines()[1] == f"0,{names[0]},,"
    assert names[0] in command("compare", "photos", "--methods", "ce", "--seeds", 1, *options).stderr
    for name in names:
        (tmp_path / "photos" / name).write_text("no picture")
    assert "Too few images" in refusal("fit", "photos", *options)
    assert "No image" in refusal("predict", "run", "photos", "--out", "p.csv")


def test_a_run_is_replaced_only_on_request(command, refusal, table):
    command("fit", table, "--out", "run", "--epochs", 1)
    assert "--overwrite" in refusal("fit", table, "--out", "run")
    command("fit", table, "--out", "run", "--epochs", 2, "--overwrite")
    assert summary()["settings"]["epochs"] == 2
    assert "overlaps" in refusal("fit", "run/labels.csv", "--label", "given", "--out", "run", "--overwrite")
    assert "overlaps" in refusal("fit", table, "--trusted", "run/labels.csv", "--out", "run", "--overwrite")
    Path("run/notes.txt").write_text("mine")
    assert "not a run's" in refusal("fit", table, "--out", "run", "--overwrite")


@pytest.mark.parametrize("start", ["fit photos --overwrite", "compare photos --methods ce"])
@pytest.mark.parametrize("out", ["photos", "photos/run", "link/run", ".", "data.csv", "data.csv/run"])
def test_an_output_cannot_touch_other_files(start, out, refusal, toy, table, tmp_path):
    toy.folder(tmp_path / "photos", 6)
    (tmp_path / "link").symlink_to("photos")
    assert "--out" in refusal(*start.split(), "--out", out)


def test_the_current_folder_is_never_swapped_away(refusal, table, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir("empty")
    for start in (["fit", table], ["compare", table, "--methods", "ce"], ["demo"]):
        assert "folder of its own" in refusal(*start, "--out", ".")


def test_predict_replaces_only_earlier_predictions(command, refusal, table, toy):
    fit(table, out="run", epochs=1)
    Path("link.csv").symlink_to(table)
    for out in (table, "link.csv", "run/labels.csv", "run/model/model.json", "run", "p.xlsx"):
        assert "--out" in refusal("predict", "run", table, "--out", out)
    toy.table().drop(columns="height").to_csv("narrow.csv")
    toy.table(6).to_csv("short.csv")
    command("predict", "run", table, "--out", "p.csv")
    assert "lacks: 'height'" in refusal("predict", "run", "narrow.csv", "--out", "p.csv")
    command("predict", "run", "short.csv", "--out", "p.csv")
    assert len(pd.read_csv("p.csv")) == 6


def test_what_reading_noticed_in_new_rows_is_said(command, table, toy):
    frame = toy.table().astype({"width": object})
    frame.loc[3, "width"] = "wide"
    frame.to_csv("new.csv", index=False)
    assert "'wide'" in command("fit", table, "--test", "new.csv", "--out", "run", "--epochs", 1).stderr
    assert "'wide'" in command("predict", "run", "new.csv", "--out", "p.csv").stderr


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("CUDA out of memory. Tried to allocate")])
def test_running_out_of_memory_is_one_line(error, refusal, table, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("unswayed.job.Job.prepare", fail)
    assert "Out of memory" in refusal("fit", table)


def test_methods_lists_every_method_with_its_options(command):
    output = command("methods").stdout
    assert set(METHODS) <= {line.partition(" ")[0] for line in output.splitlines()}
    assert "beta=0.1" in output and "psdr_alpha=1.0" in output
