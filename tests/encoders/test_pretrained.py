import io
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch

from unswayed import InputError, fit, hardware, load
from unswayed.encoders import base, engines, pretrained
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.image import ImageEncoder
from unswayed.encoders.text import TextEncoder

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture
def inputs(toy):
    def png(picture):
        picture.save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()

    texts = [text.encode() for text in [*toy.texts(9), "", "river", "money " * 500]]
    pictures = [png(picture) for picture in toy.pictures(12)]
    return {"english": texts, "vit": pictures, "convolutional": pictures, "transformers": pictures}


@pytest.fixture
def encoder(backbones):
    def make(name, precision="auto"):
        backbone = Backbone.find(str(getattr(backbones, name)))
        return TextEncoder(backbone, precision) if name == "english" else ImageEncoder(backbone, 32, precision)

    return make


def encode(encoder, contents):
    return encoder.encode(contents.__getitem__, len(contents), "")


def one_at_a_time(encoder, contents):
    network = encoder.network()
    with torch.no_grad():
        outputs = [network(torch.from_numpy(encoder.prepare(content)[None])) for content in contents]
    return torch.nn.functional.normalize(torch.cat(outputs)).numpy()


def assert_close(found, exact, share):
    """The error is small beside the differences between rows, which are what a classifier reads."""
    assert np.linalg.norm(found - exact) < share * np.linalg.norm(exact - exact.mean(0))


@pytest.mark.parametrize("name", ["vit", "transformers", "english"])
def test_8_bit_features_are_close_and_ignore_their_neighbours(name, encoder, inputs, cache, on_cpu):
    fast, contents = encoder(name), inputs[name]
    together = encode(fast, contents).array
    assert isinstance(fast.engine, engines.Int8Engine)
    assert_close(together, one_at_a_time(fast, contents), 0.1)
    shutil.rmtree(cache / "features")
    alone = encode(fast, contents[5:6])
    assert alone.computed == 1 and np.array_equal(alone.array[0], together[5])


def test_padded_batches_equal_the_librarys_own_encoding(encoder, inputs, backbones):
    from sentence_transformers import SentenceTransformer

    texts, model = inputs["english"], SentenceTransformer(str(backbones.english), device="cpu")
    expected = model.encode([text.decode() for text in texts], batch_size=1, normalize_embeddings=True)
    np.testing.assert_allclose(encode(encoder("english", "float32"), texts).array, expected, atol=5e-4)


def test_a_convolutional_network_stays_in_torch(encoder, inputs, on_cpu, monkeypatch):
    monkeypatch.setattr(hardware, "fast_dtype", lambda device: torch.float32)
    found, contents = encoder("convolutional"), inputs["convolutional"]
    assert isinstance(found.engine, engines.TorchEngine)
    np.testing.assert_allclose(encode(found, contents).array, one_at_a_time(found, contents), atol=1e-3)


@pytest.mark.parametrize("name", ["convolutional", "vit", "transformers", "english"])
def test_bfloat16_is_close_and_cached_apart(name, encoder, inputs, on_cpu, cache, monkeypatch):
    (cache / "networks").unlink()
    monkeypatch.setattr(engines, "_convert", lambda *arguments: False)
    monkeypatch.setattr(hardware, "fast_dtype", lambda device: torch.bfloat16)
    exact, found = (encode(encoder(name, precision), inputs[name]) for precision in ("float32", "auto"))
    assert found.computed == 12 and not np.array_equal(found.array, exact.array)
    assert_close(found.array, exact.array, 0.1)


def test_a_conversion_that_changes_the_outputs_is_dropped(encoder, cache, on_cpu, monkeypatch):
    (cache / "networks").unlink()
    monkeypatch.setattr(engines, "_LEAST_COSINE_TO_FLOAT32", 1.1)
    assert isinstance(encoder("vit").engine, engines.TorchEngine)
    assert [path.suffix for path in (cache / "networks").iterdir()] == [".unsuited"]


def test_a_network_that_cannot_be_exported_falls_back_quietly(encoder, on_cpu, capfd):
    assert isinstance(encoder("unexportable").engine, engines.TorchEngine)
    assert capfd.readouterr() == ("", "")


def test_taking_the_vocabulary_out_for_conversion_changes_no_feature(encoder, inputs, cache, on_cpu, monkeypatch):
    assert engines._shorten_tables(encoder("english").network())
    shortened = encode(encoder("english"), inputs["english"])
    (cache / "networks").unlink()
    shutil.rmtree(cache / "features")
    monkeypatch.setattr(engines, "_shorten_tables", lambda network: {})
    assert np.array_equal(encode(encoder("english"), inputs["english"]).array, shortened.array)


def test_an_interrupted_run_keeps_its_finished_chunks(encoder, inputs, monkeypatch):
    monkeypatch.setattr(pretrained, "_CHUNK_ROWS", 5)

    def read(row):
        if row == 11:
            raise KeyboardInterrupt
        return inputs["vit"][row]

    with pytest.raises(KeyboardInterrupt):
        encoder("vit").encode(read, 12, "")
    assert encode(encoder("vit"), inputs["vit"] * 2).computed == 2


def test_damage_in_the_cache_is_repaired(encoder, inputs, cache, on_cpu):
    (cache / "networks").unlink()
    first = encode(encoder("english"), inputs["english"])
    (path,) = (cache / "features").iterdir()
    with closing(sqlite3.connect(path)) as database, database:
        for row, damage in enumerate(["zeroblob(128)", "NULL", "'text'"], 1):
            database.execute(f"UPDATE features SET vector = {damage} WHERE rowid = {row}")
    for file in (cache / "networks").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    again = encode(encoder("english"), inputs["english"])
    assert again.computed == 3 and np.array_equal(again.array, first.array)
    path.write_bytes(b"no database" * 100)
    with pytest.raises(InputError, match="Delete it"):
        encode(encoder("english"), inputs["english"])


def test_the_key_follows_the_weights_and_not_the_folder(encoder, inputs, backbones, tmp_path):
    contents, copy = inputs["convolutional"], shutil.copytree(backbones.convolutional, tmp_path / "copy")
    encode(encoder("convolutional"), contents)
    assert encode(ImageEncoder(Backbone.find(str(copy)), 32), contents).computed == 0
    assert encode(ImageEncoder(Backbone.find(str(copy)), 48), contents).computed == 12
    weights = (copy / "model.safetensors").read_bytes()
    (copy / "model.safetensors").write_bytes(weights[:-4] + bytes([weights[-4] ^ 1]) + weights[-3:])
    assert encode(ImageEncoder(Backbone.find(str(copy)), 32), contents).computed == 12


def test_a_downloaded_encoder_needs_no_network_again(tiny, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: asked.append(name) or str(tiny.vit))
    for name in ["resnet18.a1_in1k", "all-MiniLM-L6-v2", "hf-hub:someone/model"] * 2:
        assert Backbone.find(name).folder == tiny.vit
    assert asked == ["timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2", "someone/model"]


def test_large_pixel_arrays_stay_on_disk_when_rows_are_skipped(monkeypatch):
    monkeypatch.setattr(base, "_MOST_PIXELS_IN_MEMORY", 10)
    pixels = base.zeros((4, 3, 2, 2), np.uint8)
    pixels[:, 0, 0, 0] = range(4)
    kept = base.Encoded(pixels, {1: "empty file"}).readable_rows()
    assert kept._mmap is not None and kept[:, 0, 0, 0].tolist() == [0, 2, 3]


@needs_cuda
@pytest.mark.parametrize("name", ["convolutional", "vit", "english"])
def test_cuda_features_are_close_to_the_processors(name, encoder, inputs):
    found = encoder(name)
    assert_close(encode(found, inputs[name]).array, one_at_a_time(found, inputs[name]), 0.1)
    assert next(found.engine._network.parameters()).is_cuda


@needs_cuda
@pytest.mark.parametrize("train", ["head", "finetune", "scratch"])
def test_a_model_trained_on_cuda_predicts_without_it(train, toy, backbones, tmp_path, monkeypatch):
    toy.folder(photos := tmp_path / "photos")
    run = fit(photos, out=tmp_path / "run", train=train, epochs=12, image_size=16)
    assert run.summary["device"].startswith("cuda")
    expected = run.model.predict(photos)
    monkeypatch.setattr(hardware, "best_device", lambda: torch.device("cpu"))
    assert (load(run.out).predict(photos) == expected).mean() > 0.9
