"""Tiny random encoders and toy data. No test downloads anything or touches the user's cache."""

import os
import string
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

os.environ["HF_HUB_OFFLINE"] = "1"

CLASSES = ["ant", "bee", "cow"]
TOPICS = [
    ["river", "water", "bridge", "stream", "island"],
    ["market", "money", "price", "trade", "profit"],
    ["player", "match", "score", "league", "coach"],
]


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("session-cache")
    (folder / "networks").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNSWAYED_CACHE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def cache(session_cache, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("UNSWAYED_CACHE", str(folder))
    return folder


def _save_timm(folder, name, **arguments):
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    save_for_hf(timm.create_model(name, **arguments), folder, model_args=arguments, safe_serialization=True)
    return folder


def _save_sentence_model(folder, seed):
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *np.ravel(TOPICS).tolist(), *string.ascii_lowercase]
    # The spare words make the table long enough to be kept out of the quantiser.
    words[5:5] = [f"spare{number}" for number in range(1000)]
    words += [f"##{letter}" for letter in string.ascii_lowercase]
    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), max_position_embeddings=64, **sizes)).save_pretrained(folder)
    BertTokenizer({word: number for number, word in enumerate(words)}, model_max_length=64).save_pretrained(folder)
    SentenceTransformer(str(folder), device="cpu").save(str(folder / "saved"), create_model_card=False)
    return folder / "saved"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of encoders with random weights."""
    import torch
    from transformers import ViTConfig, ViTModel

    root = tmp_path_factory.mktemp("encoders")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    ViTModel(ViTConfig(image_size=32, patch_size=8, **sizes)).save_pretrained(root / "transformers")
    return SimpleNamespace(
        vit=_save_timm(root / "vit", "test_vit", depth=2, patch_size=8, dynamic_img_size=False),
        unexportable=_save_timm(root / "unexportable", "test_vit", depth=2, patch_size=8, dynamic_img_size=True),
        convolutional=_save_timm(root / "convolutional", "test_resnet"),
        transformers=root / "transformers",
        english=_save_sentence_model(root / "english", 0),
        multilingual=_save_sentence_model(root / "multilingual", 1),
    )


@pytest.fixture
def backbones(tiny, cache, session_cache, monkeypatch):
    """Makes the tiny encoders the defaults. Their 8-bit conversions are shared by all tests; features are not."""
    monkeypatch.setattr("unswayed.encoders.image.DEFAULT_IMAGE_BACKBONE", str(tiny.vit))
    monkeypatch.setattr("unswayed.encoders.text.ENGLISH_BACKBONE", str(tiny.english))
    monkeypatch.setattr("unswayed.encoders.text.MULTILINGUAL_BACKBONE", str(tiny.multilingual))
    (cache / "networks").symlink_to(session_cache / "networks")
    return tiny


@pytest.fixture
def on_cpu(monkeypatch):
    import torch

    monkeypatch.setattr("unswayed.hardware.best_device", lambda: torch.device("cpu"))


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `unswayed` in the test's folder, and expects success."""
    from unswayed.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def snapshot():
    """Everything below a folder, hidden files too, with the contents."""
    return lambda root: {path.relative_to(root): path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.fixture
def refusal(command, snapshot, tmp_path):
    """Runs a command that must end in one line of error and change nothing. Returns that line."""

    def run(*arguments):
        before = snapshot(tmp_path)
        *_, last = lines = command(*arguments, status=1).stderr.splitlines()
        assert [line for line in lines if line.startswith("Error: ")] == [last]
        assert snapshot(tmp_path) == before
        return last

    return run


class Toy:
    """Row n is of class n % 3, which each kind of input shows plainly."""

    classes = CLASSES

    def labels(self, rows, wrong=()):
        return [CLASSES[(row + (row in wrong)) % 3] for row in range(rows)]

    def table(self, rows=90, wrong=(), seed=0):
        noise, true = np.random.default_rng(seed).normal(0, 0.3, (2, rows)), np.arange(rows) % 3
        columns = {"width": 4 * (true == 1) + noise[0], "height": 4 * (true == 2) + noise[1]}
        shades = [["pale", "dark"][row % 2] for row in range(rows)]
        return pd.DataFrame(columns | {"shade": shades, "label": self.labels(rows, wrong)}).round(4)

    def texts(self, rows=60, seed=0, foreign=False):
        generator = np.random.default_rng(seed)
        texts = [" ".join(generator.choice(TOPICS[row % 3], generator.integers(6, 12))) for row in range(rows)]
        return [text[::-1] for text in texts] if foreign else texts

    def pictures(self, rows=60, seed=0):
        speckles = np.random.default_rng(seed).integers(0, 90, (rows, 16, 16, 3))
        pixels = speckles + 160 * np.eye(3)[np.arange(rows) % 3, None, None]
        return [Image.fromarray(picture) for picture in pixels.astype(np.uint8)]

    def folder(self, root, rows=60, wrong=(), seed=0):
        """Writes class folders, and returns each row's path within `root`."""
        names = [f"{label}/{row:03}.png" for row, label in enumerate(self.labels(rows, wrong))]
        for name, picture in zip(names, self.pictures(rows, seed), strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            picture.save(root / name)
        return names


@pytest.fixture(scope="session")
def toy():
    return Toy()


@pytest.fixture
def table(toy, tmp_path):
    """A CSV file whose rows 4 and 50 have wrong labels."""
    toy.table(wrong=(4, 50)).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"
