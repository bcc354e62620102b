import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open

from unswayed import InputError, fit, load, model
from unswayed.encoders.backbone import Backbone


@pytest.fixture(scope="module")
def fitted(toy, tiny, tmp_path_factory):
    """A model of texts and images, whose encoders' own folders are gone."""
    root = tmp_path_factory.mktemp("fitted")
    photos = [str(root / name) for name in toy.folder(root, 30)]
    frame = pd.DataFrame({"text": toy.texts(30), "photo": photos, "label": np.arange(30) % 3 * 10})
    encoders = [shutil.copytree(folder, root / "encoders" / folder.name) for folder in (tiny.vit, tiny.english)]
    run = fit(frame, out=root / "run", backbone=encoders, image_size=32, epochs=3)
    probabilities = run.model.predict_proba(frame)
    shutil.rmtree(root / "encoders")
    return run.out / "model", frame, probabilities


@pytest.fixture
def folder(fitted, tmp_path):
    return shutil.copytree(fitted[0], tmp_path / "moved")


def edit(path, change):
    content = json.loads(path.read_text()) if path.exists() else {}
    change(content)
    path.write_text(json.dumps(content))


def test_a_moved_model_needs_neither_backbone_nor_cache(folder, fitted, cache):
    _, frame, probabilities = fitted
    for config in list(folder.rglob("config.json")):
        config.with_name("._config.json").write_bytes(b"left by macOS")
    assert not any(cache.iterdir())
    moved = load(folder)
    np.testing.assert_allclose(moved.predict_proba(frame), probabilities, atol=1e-6)
    assert moved.predict(frame).dtype == np.int64 and moved.classes_.tolist() == [0, 10, 20]


def test_the_folder_holds_only_json_text_and_safetensors(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {".json", ".safetensors"} <= {path.suffix for path in files} <= {".json", ".safetensors", ".txt"}
    for path in files:
        if path.suffix == ".safetensors":
            assert safe_open(path, "numpy").keys()
        else:
            assert "\0" not in path.read_text("utf-8")


@pytest.mark.parametrize("name", ["model.json", "head.safetensors", "encoders/*/model.safetensors"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_missing_or_cut_file_is_refused(name, damage, folder, refusal, table):
    damage(next(folder.glob(name)))
    line = refusal("predict", folder, table, "--out", "p.csv")
    assert "damaged" in line or "There is no model" in line


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved["classes"]["names"].reverse(), "damaged"),
        (lambda saved: saved.update(train="os.system"), "damaged"),
        (lambda saved: saved.clear(), "damaged"),
        (lambda saved: [saved.clear(), saved.update(format=2)], "needs a newer unswayed"),
    ],
)
def test_a_changed_or_newer_description_is_refused(change, message, folder, refusal, table):
    edit(folder / "model.json", change)
    assert message in refusal("predict", folder, table, "--out", "p.csv")


@pytest.mark.parametrize("through", ["modules.json", "config.json"])
def test_code_named_in_a_model_is_not_run(through, folder, fitted, tmp_path, monkeypatch):
    saved = json.loads((folder / "model.json").read_text())
    entry = saved["learner"]["features"]["pretrained"]["text"]
    encoder = folder / "encoders" / entry["fingerprint"]
    (encoder / "custom_code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    if through == "modules.json":
        edit(encoder / through, lambda modules: modules[0].update(type="custom_code.Module"))
    else:
        classes = {"AutoConfig": "custom_code.Config", "AutoModel": "custom_code.Model"}
        edit(encoder / through, lambda config: config.update(model_type="custom", auto_map=classes))
        trust = {name: {"trust_remote_code": True} for name in ("model_args", "config_args", "tokenizer_args")}
        edit(encoder / "sentence_bert_config.json", lambda config: config.update(trust))
    # Checksums only catch accidents, so they are made to fit.
    entry["fingerprint"] = Backbone("", encoder).fingerprint
    monkeypatch.syspath_prepend(encoder.rename(encoder.with_name(entry["fingerprint"])))
    del saved["checksum"]
    (folder / "model.json").write_text(json.dumps(saved | {"checksum": model._checksum(saved)}))
    with pytest.raises(InputError, match="cannot be loaded"):
        load(folder).predict(fitted[1])
    assert not (tmp_path / "ran").exists() and "custom_code" not in sys.modules
