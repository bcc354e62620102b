"""The benchmark cases: features, given labels, and the true labels that only scoring sees.

The data folder holds one sub-folder per set, as docs/benchmarks.md describes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from unswayed.data.reading import read_dataset, read_like
from unswayed.encoders.features import Features
from unswayed.encoders.text import MULTILINGUAL_BACKBONE
from unswayed.research.noise import Noise
from unswayed.settings import Settings


@dataclass(frozen=True)
class Case:
    features: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    test_features: np.ndarray
    test_labels: np.ndarray
    tabular: bool = False
    injected: bool = False
    votes: list[list[int]] | None = None

    @property
    def wrong(self) -> np.ndarray:
        return self.labels != self.truth

    def rows(self, rows: np.ndarray) -> Case:
        return replace(self, features=self.features[rows], labels=self.labels[rows], truth=self.truth[rows])

    def sample(self, count: int) -> Case:
        return self.rows(np.random.default_rng(count).choice(len(self.labels), count, replace=False))

    def corrupted(self, noise: str) -> Case:
        labels = Noise.parse(noise).apply(self.truth, self.truth.max() + 1, 0, self.features).labels
        return replace(self, labels=labels, injected=True)


def _encoded(train: Path, test: Path, backbone: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    dataset = read_dataset(train)
    encoder = Features.fit(dataset, Settings(backbone=backbone))
    return encoder.transform(dataset).array, encoder.transform(read_like(test, dataset.kinds)).array


@cache
def _cifar(folder: Path) -> Case:
    files = folder / "train.parquet", folder / "test.parquet"
    columns = [pd.read_parquet(file, columns=["label"])["label"].to_numpy() for file in files]
    truth, test_labels = (np.searchsorted(np.unique(columns[0]), column) for column in columns)
    features, test_features = _encoded(*files)
    return Case(features, truth, truth, test_features, test_labels)


def cifar10(data: Path, labels: str) -> Case:
    given = np.unique(pd.read_csv(data / "cifar10" / "noisy_labels.csv")[labels], return_inverse=True)[1]
    return replace(_cifar(data / "cifar10"), labels=given, injected="sym" in labels)


def cifar100(data: Path) -> Case:
    return _cifar(data / "cifar100")


@cache
def table_set(data: Path, name: str) -> Case:
    folder, tabular = data / name, name in ("music", "adult")
    train, test = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    columns = train.pop("label"), pd.read_csv(folder / "truth.csv")["true_label"], test.pop("label")
    names = np.unique(np.concatenate(columns))
    labels, truth, test_labels = (np.searchsorted(names, column.to_numpy()) for column in columns)
    if tabular:
        cells = pd.get_dummies(pd.concat([train, test])).to_numpy(np.float32)
        features, test_features = np.split(StandardScaler().fit(cells[: len(train)]).transform(cells), [len(train)])
    else:
        backbone = MULTILINGUAL_BACKBONE if name == "yoruba" else None
        features, test_features = _encoded(folder / "train.csv", folder / "test.csv", backbone)
    votes = None
    if (folder / "votes.csv").exists():
        votes = [np.searchsorted(names, row.split("|")).tolist() for row in pd.read_csv(folder / "votes.csv")["votes"]]
    return Case(features, labels, truth, test_features, test_labels, tabular, name in ("adult", "banking77"), votes)


def _one_worker(case: Case) -> Case:
    generator = np.random.default_rng(0)
    return replace(case, labels=np.array([generator.choice(votes) for votes in case.votes]))


def _long_tailed(case: Case) -> Case:
    """The last class has a tenth of the first one's rows, in the test set too."""

    def kept(labels: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).random(len(labels)) < 0.1 ** (labels / labels.max())

    test = kept(case.test_labels)
    return replace(
        case.rows(kept(case.truth)), test_features=case.test_features[test], test_labels=case.test_labels[test]
    )


def plain_table(cells: np.ndarray, labels: np.ndarray) -> Case:
    train, test, truth, test_labels = train_test_split(cells, labels, test_size=0.35, random_state=0, stratify=labels)
    scaler = StandardScaler().fit(train)
    return Case(scaler.transform(train), truth, truth, scaler.transform(test), test_labels, tabular=True)


def _checkerboard() -> tuple[np.ndarray, np.ndarray]:
    """Three classes on a 3 x 3 board, with six columns that mean nothing."""
    cells = np.random.default_rng(0).random((8000, 8))
    return cells, (3 * cells[:, :2]).astype(int).sum(1) % 3


def _bundled(name: str) -> Case:
    return plain_table(*getattr(datasets, f"load_{name}")(return_X_y=True))


Builders = dict[str, Callable[[Path], Case]]

MAIN: Builders = {
    "cifar10 aggregate": lambda data: cifar10(data, "aggregate"),
    "cifar10 worst": lambda data: cifar10(data, "worst"),
    "cifar10 asym40": lambda data: cifar10(data, "asym40"),
    **{
        name: lambda data, name=name: table_set(data, name)
        for name in ("labelme", "agnews", "trec", "yoruba", "banking77", "music", "adult")
    },
}

FURTHER: Builders = {
    "cifar10 random1": lambda data: cifar10(data, "random1"),
    "cifar100, 5,000 rows, symmetric 40%": lambda data: cifar100(data).sample(5000).corrupted("symmetric:0.4"),
    "cifar10 worst, 300 rows": lambda data: cifar10(data, "worst").sample(300),
    "cifar10 random1, 3,000 rows": lambda data: cifar10(data, "random1").sample(3000),
    "agnews, 1,000 rows": lambda data: table_set(data, "agnews").sample(1000),
    "cifar10, 5,000 rows, pair flip 30%": lambda data: _cifar(data / "cifar10").sample(5000).corrupted("pair-flip:0.3"),
    "cifar10, long tail, symmetric 20%": lambda data: _long_tailed(_cifar(data / "cifar10").sample(12_000)).corrupted(
        "symmetric:0.2"
    ),
    "trec, pair flip 20%": lambda data: table_set(data, "trec").corrupted("pair-flip:0.2"),
    "labelme, one worker": lambda data: _one_worker(table_set(data, "labelme")),
    "music, one worker": lambda data: _one_worker(table_set(data, "music")),
    "digits, symmetric 30%": lambda data: _bundled("digits").corrupted("symmetric:0.3"),
    "breast cancer, symmetric 20%": lambda data: _bundled("breast_cancer").corrupted("symmetric:0.2"),
    "wine, symmetric 20%": lambda data: _bundled("wine").corrupted("symmetric:0.2"),
    "moons, symmetric 25%": lambda data: plain_table(*datasets.make_moons(4000, noise=0.2, random_state=0)).corrupted(
        "symmetric:0.25"
    ),
    "checkerboard, symmetric 20%": lambda data: plain_table(*_checkerboard()).corrupted("symmetric:0.2"),
}

CLEAN: Builders = {"cifar10": lambda data: _cifar(data / "cifar10"), "digits": lambda data: _bundled("digits")}
