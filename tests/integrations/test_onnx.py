import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from tokenizers import Tokenizer

from unswayed import InputError, fit
from unswayed.integrations.onnx import export_onnx, onnx_inputs


def exported(data, folder, new=None, tolerance=2e-3, **options):
    """The model and its session, which must agree on `new`."""
    model = fit(data, out=folder / "run", **{"epochs": 2, "precision": "float32"} | options).model
    export_onnx(folder / "run", folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx")
    session, new = onnxruntime.InferenceSession(folder / "model.onnx"), data if new is None else new
    expected = model.predict_proba(new)
    assert expected.std(0).max() > 10 * tolerance
    np.testing.assert_allclose(session.run(None, onnx_inputs(model, new))[0], expected, atol=tolerance)
    return model, session


def awkward_table(rows, classes, seed):
    """A checkerboard, which calls for trees."""
    generator = np.random.default_rng(seed)
    x, y = generator.uniform(-2, 2, (2, rows))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 20_000, rows), "h")
    shades = generator.choice(["pale", "Dark ", None, f"rare {seed}"], rows, p=[0.5, 0.3, 0.199, 0.001])
    frame = pd.DataFrame({"x": x, "shade": shades, "day": days, "y": y, "size": generator.lognormal(0, 3, rows)})
    frame = frame.mask(generator.random(frame.shape) < 0.05)
    return frame.assign(label=(np.floor(x) + np.floor(y)).astype(int) % classes)


@pytest.mark.parametrize(("classes", "method"), [(2, "auto"), (3, "auto"), (3, "tcr")])
def test_a_table(classes, method, tmp_path, capfd):
    new = awkward_table(300, classes, 1)
    new.loc[:2, "size"], new.loc[3, "shade"] = [1e30, -np.inf, -1e9], "unseen"
    model, _ = exported(awkward_table(600, classes, 0), tmp_path, new, 1e-5, method=method)
    assert method != "auto" or model.learner.classifier.scorer.trees
    assert not capfd.readouterr().err


def test_images_prepared_as_described(toy, backbones, tmp_path):
    names = toy.folder(tmp_path / "photos", 30)
    model, session = exported(tmp_path / "photos", tmp_path, image_size=32)
    description = json.loads((tmp_path / "model.onnx.json").read_text())
    assert description == json.loads(session.get_modelmeta().custom_metadata_map["unswayed"])
    assert description["classes"] == toy.classes and description["inputs"][0]["shape"] == ["batch", 3, 32, 32]
    photo = tmp_path / "photos" / names[1]
    pixels = np.asarray(Image.open(photo).resize((32, 32), Image.Resampling.BICUBIC)).transpose(2, 0, 1)
    assert session.run(None, {"image": pixels[None]})[0] == pytest.approx(model.predict_proba([photo]), abs=2e-3)


def test_text_prepared_as_described(toy, backbones, tmp_path):
    model, session = exported(pd.DataFrame({"text": toy.texts(), "label": toy.labels(60)}), tmp_path)
    tokenizer = Tokenizer.from_str(session.get_modelmeta().custom_metadata_map["tokens.tokenizer"])
    texts = ["river water " * 99, "money"]
    long, short = (encoding.ids for encoding in tokenizer.encode_batch(texts))
    tokens = np.array([long, short + [-1] * (len(long) - len(short))])
    assert session.run(None, {"tokens": tokens})[0] == pytest.approx(model.predict_proba(texts), abs=2e-3)


def test_a_table_with_foreign_text_and_some_images(toy, backbones, tmp_path):
    frame = toy.table(30).assign(text=toy.texts(30, foreign=True), photo=[None, *toy.pictures(30)[1:]])
    _, session = exported(frame, tmp_path, image_size=32, backbone=str(backbones.convolutional))
    names = [entry.name for entry in session.get_inputs()]
    assert names == ["numbers", "categories", "tokens", "image", "present", "ngrams"]


@pytest.mark.parametrize("train", ["scratch", "finetune"])
def test_a_whole_network_on_images(train, toy, backbones, tmp_path):
    backbone = str(backbones.transformers) if train == "finetune" else None
    frame = pd.DataFrame({"photo": toy.pictures(30), "label": toy.labels(30)})
    exported(frame, tmp_path, tolerance=1e-4, train=train, image_size=16, backbone=backbone)


def test_a_finetuned_text_encoder(toy, backbones, tmp_path):
    exported(pd.DataFrame({"text": toy.texts(30), "label": toy.labels(30)}), tmp_path, tolerance=1e-4, train="finetune")


def test_the_command_replaces_nothing_unasked(command, refusal, table, tmp_path):
    command("fit", table, "--out", "run", "--epochs", 1)
    assert "model.onnx.json" in command("export", "run", "--onnx", "model.onnx").output
    assert "--overwrite" in refusal("export", "run", "--onnx", "model.onnx")
    assert "ends in .onnx" in refusal("export", "run", "--onnx", table, "--overwrite")
    assert "no model" in refusal("export", "nowhere", "--onnx", "other.onnx")
    command("export", "run", "--onnx", "model.onnx", "--overwrite")


def test_a_network_that_cannot_be_exported_is_refused(toy, backbones, tmp_path):
    frame = pd.DataFrame({"photo": toy.pictures(12), "label": toy.labels(12)})
    options = {"backbone": str(backbones.unexportable), "image_size": 32, "epochs": 1, "precision": "float32"}
    with pytest.raises(InputError, match="cannot be exported"):
        export_onnx(fit(frame, out=tmp_path / "run", **options).model, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_file_that_disagrees_with_the_model_is_not_kept(table, tmp_path, monkeypatch):
    model = fit(table, out=tmp_path / "run", epochs=1).model
    monkeypatch.setattr(model.learner.classifier, "predict_proba", lambda rows: np.full((len(rows), 3), 1 / 3))
    with pytest.raises(InputError, match="nothing was written"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.glob("*onnx*"))
