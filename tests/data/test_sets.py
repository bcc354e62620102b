"""Hugging Face's and torch's data sets as inputs."""

import datasets
import numpy as np
import pytest
import torch
from torch.utils.data import ChainDataset, Dataset, Subset, TensorDataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

from unswayed import InputError, UnswayedClassifier, fit
from unswayed.data.images import open_image
from unswayed.data.sets import read_rows

TRUTH = np.arange(90) % 3
FEATURES = (6 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(90, 3))).astype(np.float32)
LABELS = np.where(np.arange(90) == 4, 2, TRUTH)
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 5, 3), np.uint8)


class Listed(Dataset):
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.items[row]


def quick(**options):
    return UnswayedClassifier(epochs=10, **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda: TensorDataset(torch.tensor(FEATURES), torch.tensor(LABELS)),
        lambda: Listed({"x": row, "labels": label} for row, label in zip(FEATURES, LABELS, strict=True)),
        lambda: datasets.Dataset.from_dict({"embedding": FEATURES, "label": LABELS}).with_format("torch"),
    ],
)
def test_vectors_give_the_result_of_their_matrix(build):
    model, expected = quick().fit(build()), quick().fit(FEATURES, LABELS)
    assert model.label_issues_.equals(expected.label_issues_)
    assert (model.predict_proba(build()) == expected.predict_proba(FEATURES)).all()
    assert model.score(build()) == pytest.approx(89 / 90)


def test_a_hugging_face_table_keeps_its_labels_type_and_its_selection(toy, backbones):
    columns = toy.table().drop(columns="label").assign(text=toy.texts(90), topic=LABELS)
    columns.loc[5, "topic"] = -1
    rows = datasets.Dataset.from_pandas(columns).cast_column("topic", datasets.ClassLabel(names=toy.classes))
    model = quick().fit(rows.select(range(3, 90)), "topic")
    assert model.label_issues_["p_wrong"].idxmax() == 1
    assert model.label_issues_.loc[2].tolist()[:2] == [None, 2]
    assert model.predict(rows).tolist() == model.predict(rows.remove_columns("topic")).tolist() == TRUTH.tolist()
    assert read_rows(rows).table("topic")["topic"].fillna("").tolist()[3:6] == ["ant", "cow", ""]


def test_images_come_from_every_kind_of_data_set(toy, backbones, tmp_path):
    pictures, labels = toy.pictures(30), TRUTH[:30].tolist()
    toy.folder(tmp_path / "photos", 30)
    hub = datasets.Dataset.from_dict({"image": pictures, "label": labels})
    tensors = Listed(zip(map(transforms.ToTensor(), pictures), labels, strict=True))
    files = Subset(ImageFolder(tmp_path / "photos", transforms.Normalize(0, 1)), range(29, 0, -1))
    model = quick().fit(hub)
    assert model.score(hub) == model.score(tensors) == model.score(files) == 1
    assert (model.predict_proba(hub) == model.predict_proba(tensors)).all()
    saved = fit(tmp_path / "photos", out=tmp_path / "run", epochs=10).model
    assert saved.predict(hub).tolist() == toy.labels(30)


@pytest.mark.parametrize(
    "form", [PIXELS, PIXELS / 255, torch.tensor(PIXELS).permute(2, 0, 1), torch.tensor(PIXELS / 255).permute(2, 0, 1)]
)
def test_each_layout_of_pixels_is_the_same_picture(form):
    assert (np.asarray(open_image(read_rows(Listed([(form, 0)])).cells["image"][0])) == PIXELS).all()


@pytest.mark.parametrize(
    ("data", "y", "message"),
    [
        (Listed([(torch.randn(3, 8, 8), 0)]), None, "without Normalize"),
        (Listed([(1, 2, 3)]), None, "3 parts"),
        (Listed([]), None, "no rows"),
        (Listed(FEATURES), None, "requires y"),
        (ChainDataset([]), None, "streamed"),
        (datasets.Dataset.from_dict({"a": [1]}).to_iterable_dataset(), None, "streamed"),
        (datasets.DatasetDict(train=datasets.Dataset.from_dict({"a": [1]})), None, r"data\['train'\]"),
        (datasets.Dataset.from_dict({"a": [1]}), "topic", "no column 'topic'"),
    ],
)
def test_unusable_data_sets_are_named(data, y, message):
    with pytest.raises(InputError, match=message):
        quick().fit(data, y)
