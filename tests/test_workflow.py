import json
import shutil

import numpy as np
import pandas as pd
import pytest

from unswayed import InputError, fit, load, workflow

WRONG = (4, 50)
QUICK = {"epochs": 3, "image_size": 32}


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def write_rows(kind, toy, root, rows, wrong=(), seed=0):
    names = toy.folder(root / "photos", rows, wrong, seed)
    columns = {
        "numbers": toy.table(rows, wrong, seed),
        "text": {"text": toy.texts(rows, seed)},
        "foreign": {"text": toy.texts(rows, seed, foreign=True)},
        "paths": {"photo": [f"photos/{name}" for name in names]},
        "embedded": {"image": [{"bytes": (root / "photos" / name).read_bytes(), "path": None} for name in names]},
    }
    columns["mixed"] = {**columns["numbers"], **columns["text"], **columns["paths"]}
    frame = pd.DataFrame(columns[kind]).assign(label=toy.labels(rows, wrong))
    if kind == "embedded":
        frame.to_parquet(root / "rows.parquet")
        return root / "rows.parquet"
    frame.to_csv(root / "rows.csv", index=False)
    return root / "rows.csv"


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("numbers", ["number", "number", "category"]),
        ("text", ["text"]),
        ("foreign", ["text"]),
        ("paths", ["image"]),
        ("embedded", ["image"]),
        ("mixed", ["number", "number", "category", "text", "image"]),
    ],
)
def test_each_kind_of_table_is_learned_ranked_and_reloaded(kind, inputs, toy, backbones, tmp_path):
    train, test = write_rows(kind, toy, tmp_path / "a", 60, WRONG), write_rows(kind, toy, tmp_path / "b", 15, seed=1)
    run = fit(train, test=test, out=tmp_path / "run", image_size=32)
    assert list(run.summary["columns"].values()) == inputs
    assert set(run.labels["row"][:2]) == set(WRONG)
    assert run.summary["test_accuracy"] == 1
    np.testing.assert_allclose(load(run.out).predict_proba(test), run.model.predict_proba(test), atol=1e-6)
    if "text" in inputs:
        encoder = run.summary["encoders"]["text"]
        assert encoder["ngrams"] == (kind == "foreign")
        assert encoder["backbone"] == str(backbones.multilingual if kind == "foreign" else backbones.english)


def test_trees_are_saved_with_the_model(tmp_path):
    points = np.random.default_rng(0).uniform(-1, 1, (700, 2))
    frame = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "label": np.prod(points + 0.2, axis=1) > 0})
    run = fit(frame[:600], test=frame[600:], out=tmp_path / "run")
    assert run.summary["training"]["trees"] and run.summary["test_accuracy"] > 0.9
    np.testing.assert_allclose(load(run.out).predict_proba(frame), run.model.predict_proba(frame), atol=1e-6)
    assert load(run.out).predict(frame).dtype == bool


def test_a_folder_with_train_and_test(toy, backbones, tmp_path):
    names = toy.folder(tmp_path / "photos" / "train", wrong=WRONG)
    held_out = toy.folder(tmp_path / "photos" / "test", 9, seed=1)
    run = fit(tmp_path / "photos", out=tmp_path / "run")
    assert set(run.labels["id"][run.labels["flagged"]]) == {names[row] for row in WRONG}
    assert (run.summary["test_rows"], run.summary["test_accuracy"]) == (9, 1)
    assert run.summary["encoders"]["image"]["size"] == 112
    assert load(run.out).predict([tmp_path / "photos/test" / name for name in held_out]).tolist() == toy.labels(9)


@pytest.mark.parametrize(("train", "kind"), [("scratch", "paths"), ("finetune", "paths"), ("finetune", "text")])
def test_whole_networks_learn_and_reload(train, kind, toy, backbones, tmp_path):
    data = write_rows(kind, toy, tmp_path / "a", 60)
    run = fit(data, test=data, out=tmp_path / "run", train=train, epochs=12, image_size=16)
    assert run.summary["test_accuracy"] > 0.9
    np.testing.assert_allclose(load(run.out).predict_proba(data), run.model.predict_proba(data), atol=1e-5)


def test_the_outputs_have_the_documented_shape(toy, tmp_path):
    frame = toy.table(wrong=WRONG)
    frame.loc[[7, 8], "label"] = None
    run = fit(frame, test=toy.table(9, seed=1), out=tmp_path / "run")
    assert {path.name for path in run.out.iterdir()} == {"model", "labels.csv", "report.html", "summary.json"}
    labels = pd.read_csv(run.out / "labels.csv", dtype=str, keep_default_na=False)
    assert list(labels) == list(run.labels) == ["row", "id", "given", "suggested", "p_wrong", "flagged"]
    assert sorted(map(int, labels["row"])) == list(range(90)) and labels["id"].equals(labels["row"])
    assert labels["flagged"].tolist() == ["true"] * 2 + ["false"] * 88
    assert labels[-2:].to_numpy().tolist() == [["7", "7", "", "bee", "", "false"], ["8", "8", "", "cow", "", "false"]]
    p_wrong = labels["p_wrong"][:-2].astype(float)
    assert p_wrong.is_monotonic_decreasing and p_wrong.between(0, 1).all()
    summary = strict_json(run.out / "summary.json")
    assert summary == run.summary
    assert {name: type(value).__name__ for name, value in summary.items()} == {
        **dict.fromkeys(["data", "reliability", "caution", "device"], "str"),
        **dict.fromkeys(["rows", "unlabelled_rows", "flagged", "test_rows", "newly_encoded"], "int"),
        **dict.fromkeys(["conflicting_copies", "test_rows_copied_from_training"], "int"),
        **dict.fromkeys(["estimated_noise_rate", "expected_precision", "test_accuracy"], "float"),
        **dict.fromkeys(["classes", "skipped", "test_skipped", "notes"], "list"),
        **dict.fromkeys(["columns", "ignored_columns", "settings", "encoders", "training"], "dict"),
        **dict.fromkeys(["versions", "timings", "arguments"], "dict"),
    }
    assert (summary["rows"], summary["unlabelled_rows"], summary["flagged"]) == (90, 2, 2)
    assert summary["estimated_noise_rate"] == pytest.approx(p_wrong.mean(), abs=1e-5)


def test_numbers_that_json_lacks_become_null_and_numpy_numbers_stay_numbers(table, tmp_path, monkeypatch):
    odd = {"loss": float("nan"), "rates": np.array([np.inf, 0.5]), "share": np.float32(0.25), "count": np.int64(3)}
    monkeypatch.setattr("unswayed.encoders.features.Features.describe", lambda self: odd)
    summary = strict_json(fit(table, out=tmp_path / "run", seed=np.int64(2), epochs=2.0).out / "summary.json")
    assert summary["encoders"] == {"loss": None, "rates": [None, 0.5], "share": 0.25, "count": 3}
    assert (summary["settings"]["seed"], summary["settings"]["epochs"]) == (2, 2)


@pytest.mark.parametrize("setting", [{"seed": None}, {"seed": "1"}, {"epochs": 0}, {"epochs": 1.5}, {"train": "all"}])
def test_bad_settings_are_refused(setting, table, tmp_path):
    with pytest.raises(InputError, match=next(iter(setting))):
        fit(table, out=tmp_path / "run", **setting)


@pytest.mark.parametrize("train", ["head", "scratch"])
def test_unreadable_images_are_named_and_the_rest_keep_their_rows(train, toy, backbones, tmp_path):
    data = write_rows("paths", toy, tmp_path, 60, WRONG)
    photos = pd.read_csv(data)["photo"]
    (tmp_path / photos[0]).unlink()
    (tmp_path / photos[2]).write_bytes(b"")
    (tmp_path / photos[30]).write_bytes((tmp_path / photos[30]).read_bytes()[:90])
    run = fit(data, test=data, out=tmp_path / "run", train=train, **(QUICK if train == "scratch" else {}))
    assert [(entry["row"], entry["reason"]) for entry in run.summary["skipped"]] == [
        (0, f"{photos[0]}: file not found"),
        (2, f"{photos[2]}: empty file"),
        (30, f"{photos[30]}: truncated or damaged"),
    ]
    assert run.labels["id"].tolist() == photos[run.labels["row"]].tolist()
    assert run.labels["row"][run.labels["p_wrong"].isna()].tolist() == [0, 2, 30]
    assert np.flatnonzero(load(run.out).predict_table(data)["prediction"].isna()).tolist() == [0, 2, 30]
    assert (run.out / "report.html").read_text().count(f"{photos[2]}: empty file") == 2
    if train == "head":
        assert set(run.labels["row"][:2]) == set(WRONG)
        assert run.summary["test_accuracy"] == pytest.approx(55 / 60)


def test_rows_without_any_input_are_counted_and_unlabelled_ones_are_not_labels(toy, command, tmp_path):
    table = toy.table(90)
    table.loc[[3, 4], table.columns != "label"], table.loc[5, "width"], table.loc[[7, 8, 9], "label"] = None, None, None
    table.to_csv(tmp_path / "rows.csv", index=False)
    result = command("fit", tmp_path / "rows.csv", "--out", tmp_path / "run")
    assert "Rows whose inputs are all empty: 2." in result.output and " of 87 labels" in result.output


def test_an_unseen_test_class_is_named_and_counted_as_errors(toy, table, tmp_path):
    test = toy.table(10, seed=1)
    test.loc[[0, 1], "label"], test.loc[[2, 3], "label"] = "yak", None
    summary = fit(table, test=test, out=tmp_path / "run").summary
    assert summary["test_accuracy"] == 6 / 8 and summary["classes"] == toy.classes
    assert any("test rows (2)" in note and "'yak'" in note for note in summary["notes"])


def test_the_seed_settles_the_files_and_test_rows_change_nothing(toy, table, snapshot, tmp_path, on_cpu):
    far = toy.table(30, wrong=range(30), seed=1).assign(width=1e6, shade="new")
    options = [{}, {}, {"test": far}, {"seed": 1}]
    runs = [snapshot(fit(table, out=tmp_path / str(n), **each).out) for n, each in enumerate(options)]
    first, again, tested, reseeded = ({path.name: data for path, data in run.items()} for run in runs)
    assert {name for name in first if first[name] != again[name]} <= {"summary.json"}
    assert {name for name in first if first[name] != tested[name]} == {"summary.json", "report.html"}
    assert first["head.safetensors"] != reseeded["head.safetensors"]


def test_corrected_labels_and_second_runs_encode_nothing_again(toy, backbones, tmp_path):
    photos = tmp_path / "photos"
    names = toy.folder(photos, 30, wrong=[4])

    def run():
        return fit(photos, out=tmp_path / "run", overwrite=True, **QUICK)

    first, second = run(), run()
    assert (first.summary["newly_encoded"], second.summary["newly_encoded"]) == (30, 0)
    pd.testing.assert_frame_equal(first.labels, second.labels)
    shutil.move(photos / names[4], photos / "bee")
    assert run().summary["newly_encoded"] == 0
    toy.pictures(1, seed=9)[0].save(photos / names[0])
    assert run().summary["newly_encoded"] == 1


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_failure_while_writing_leaves_things_as_they_were(failure, overwrite, table, snapshot, tmp_path, monkeypatch):
    if overwrite:
        fit(table, out=tmp_path / "run", epochs=1)
    before = snapshot(tmp_path)

    def fail(findings, path):
        assert (path.parent / "labels.csv").exists()
        raise failure

    monkeypatch.setattr(workflow, "write_report", fail)
    with pytest.raises(failure):
        fit(table, out=tmp_path / "run", overwrite=overwrite, seed=1, epochs=1)
    assert snapshot(tmp_path) == before


def test_a_folder_taken_during_training_is_left_alone(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    label_table, taken = workflow._label_table, iter(["run", "unswayed-run"])

    def take_folder(*arguments):
        (folder := tmp_path / next(taken)).mkdir()
        (folder / "notes.txt").write_text("mine")
        return label_table(*arguments)

    monkeypatch.setattr(workflow, "_label_table", take_folder)
    with pytest.raises(InputError, match="not a run's"):
        fit(table, out="run", overwrite=True, epochs=1)
    assert fit(table, epochs=1).out.name == "unswayed-run-2"
    assert [path.read_text() for path in tmp_path.glob("*/notes.txt")] == ["mine", "mine"]
