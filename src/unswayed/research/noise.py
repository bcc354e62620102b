"""Seeded ways to make right labels wrong. A matrix holds P(given label | true class) at [true, given]."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.errors import InputError, unknown_name

# Class ids follow the alphabetical order of the names.
_CIFAR10_TARGETS = (0, 1, 0, 5, 7, 3, 6, 7, 8, 1)
CIFAR100_SUPERCLASSES = (
    (4, 30, 55, 72, 95), (1, 32, 67, 73, 91), (54, 62, 70, 82, 92), (9, 10, 16, 28, 61),
    (0, 51, 53, 57, 83), (22, 39, 40, 86, 87), (5, 20, 25, 84, 94), (6, 7, 14, 18, 24),
    (3, 42, 43, 88, 97), (12, 17, 37, 68, 76), (23, 33, 49, 60, 71), (15, 19, 21, 31, 38),
    (34, 63, 64, 66, 75), (26, 45, 77, 79, 99), (2, 11, 35, 46, 98), (27, 29, 44, 78, 93),
    (36, 50, 65, 74, 80), (47, 52, 56, 59, 96), (8, 13, 48, 58, 90), (41, 69, 81, 85, 89),
)  # fmt: skip
_INSTANCE_DEVIATION = 0.1
# Keeps the draws apart from anything else that a caller seeds with the same number.
_STREAM = 0x6E6F6973


def _next_in_group(groups: Any) -> np.ndarray:
    members = np.asarray(groups)
    return np.roll(members, -1, 1).ravel()[members.ravel().argsort()]


def _mapped(targets: Sequence[int] | np.ndarray, rate: float, classes: int) -> np.ndarray:
    """Class i moves to `targets[i]`. A fixed map has its own size, which `Noise.matrix` checks."""
    identity = np.eye(len(targets))
    return (1 - rate) * identity + rate * identity[np.asarray(targets)]


_MATRICES: dict[str, Callable[[float, int], np.ndarray]] = {
    "none": lambda rate, classes: np.eye(classes),
    "symmetric": lambda rate, classes: np.where(np.eye(classes), 1 - rate, rate / (classes - 1)),
    "symmetric-inclusive": lambda rate, classes: (1 - rate) * np.eye(classes) + rate / classes,
    "pair-flip": lambda rate, classes: _mapped(_next_in_group([range(classes)]), rate, classes),
    "patrini-cifar10": partial(_mapped, _CIFAR10_TARGETS),
    "patrini-cifar100-superclass": partial(_mapped, _next_in_group(CIFAR100_SUPERCLASSES)),
    "patrini-cifar100-block": partial(_mapped, _next_in_group(np.arange(100).reshape(20, 5))),
}
KINDS = (*_MATRICES, "matrix", "instance", "open-set")


@dataclass(frozen=True)
class Corruption:
    labels: np.ndarray
    wrong: np.ndarray
    """Which rows' labels no longer fit their inputs."""
    rate: float
    """The share of the labelled rows that came out wrong."""
    matrix: np.ndarray | None = None
    inputs: np.ndarray | None = None
    """Open-set noise only: the inputs to train on, with outsiders in the wrong rows."""


@dataclass(frozen=True)
class Noise:
    kind: str
    rate: float = 0.0
    file: str = ""
    given_matrix: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def parse(cls, text: str) -> Noise:
        """Read `KIND:RATE` (`symmetric:0.4`, `pair-flip:40%`), `matrix:FILE` or `none`."""
        kind, _, value = (part.strip() for part in text.partition(":"))
        kind = kind.lower().replace("_", "-")
        if kind in ("asymmetric", "asym"):
            raise InputError(
                "'asymmetric' noise is ambiguous. The TCR paper means Patrini's map of similar classes "
                "(patrini-cifar10 or patrini-cifar100-block); the PSDR paper moves every class to the next "
                "(pair-flip). Name one, as in pair-flip:0.4."
            )
        if kind not in KINDS:
            raise unknown_name("noise", kind, KINDS)
        if kind == "matrix":
            return cls(kind, file=value, given_matrix=tuple(map(tuple, _read_matrix(value).tolist())))
        if kind == "none":
            if value:
                raise InputError("The noise 'none' takes no rate.")
            return cls(kind)
        try:
            rate = float(value.removesuffix("%").replace(",", ".")) / (100 if value.endswith("%") else 1)
        except ValueError:
            rate = np.nan
        if not 0 <= rate <= 1:
            raise InputError(f"'{text}' needs a rate from 0 to 1, as in {kind}:0.4 or {kind}:40%.")
        return cls(kind, rate)

    def __str__(self) -> str:
        return self.kind if self.kind == "none" else f"{self.kind}:{self.file or format(self.rate, 'g')}"

    @property
    def needs_inputs(self) -> bool:
        return self.kind in ("instance", "open-set")

    def matrix(self, num_classes: int) -> np.ndarray | None:
        """None where the noise depends on more than the class."""
        if num_classes < 2:
            raise InputError("Label noise needs at least two classes.")
        if self.needs_inputs:
            return None
        matrix = np.array(self.given_matrix or _MATRICES[self.kind](self.rate, num_classes), float)
        if len(matrix) != num_classes:
            raise InputError(
                f"The noise {self} is for {len(matrix)} classes and the data has {num_classes}. "
                "symmetric and pair-flip fit any number."
            )
        return matrix

    def apply(
        self, labels: np.ndarray, num_classes: int, seed: int, inputs: Any = None, outside: np.ndarray | None = None
    ) -> Corruption:
        """Corrupt a copy of `labels`. Negative labels mark unlabelled rows, which stay as they are.

        Instance noise reads `inputs` (an array or a sparse matrix). Open-set noise also draws from `outside`.
        """
        true, matrix = np.asarray(labels), self.matrix(num_classes)
        if true.ndim != 1 or true.dtype.kind not in "iu" or (true >= num_classes).any():
            raise InputError(f"Labels must be a list of whole numbers below {num_classes}.")
        if self.needs_inputs and (inputs is None or inputs.shape[0] != len(true)):
            raise InputError(f"{self.kind} noise needs the inputs, one row for each label.")
        generator = np.random.default_rng([_STREAM, seed % 2**64])
        given, labelled, replaced = true.astype(np.int64), np.flatnonzero(true >= 0), None
        if self.kind == "open-set":
            rows = generator.choice(labelled, round(self.rate * len(labelled)), replace=False)
            replaced = _with_outsiders(inputs, rows, outside, generator)
            wrong = np.isin(np.arange(len(true)), rows)
        else:
            for label, rows in _rows_by_class(true):
                if matrix is not None:
                    given[rows] = generator.choice(num_classes, len(rows), p=matrix[label])
                elif self.rate:
                    given[rows] = _by_instance(inputs[rows], label, num_classes, self.rate, generator)
            wrong = given != true
        return Corruption(given, wrong, int(wrong.sum()) / max(1, len(labelled)), matrix, replaced)


def _rows_by_class(labels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    classes, counts = np.unique(labels, return_counts=True)
    for label, rows in zip(classes, np.split(labels.argsort(kind="stable"), counts.cumsum()), strict=False):
        if label >= 0:
            yield int(label), rows


def _by_instance(inputs: Any, label: int, classes: int, rate: float, generator: np.random.Generator) -> np.ndarray:
    """Xia et al. 2020: a random projection of the input decides where a label goes."""
    from scipy.stats import truncnorm

    count = inputs.shape[0]
    flat = inputs.reshape(count, -1).astype(np.float32)
    bounds = -rate / _INSTANCE_DEVIATION, (1 - rate) / _INSTANCE_DEVIATION
    chances = truncnorm.rvs(*bounds, rate, _INSTANCE_DEVIATION, size=count, random_state=generator)
    scores = np.asarray(flat @ generator.standard_normal((flat.shape[1], classes), np.float32))
    if not np.isfinite(scores).all():
        raise InputError("instance noise needs inputs without missing or infinite values.")
    scores[:, label] = -np.inf
    # The largest score after adding Gumbel noise is a draw from the scores' softmax.
    targets = (scores + generator.gumbel(size=scores.shape)).argmax(1)
    return np.where(generator.random(count) < chances, targets, label)


def _with_outsiders(
    inputs: np.ndarray, rows: np.ndarray, outside: np.ndarray | None, generator: np.random.Generator
) -> np.ndarray:
    if outside is None or len(outside) < len(rows) or outside.shape[1:] != inputs.shape[1:]:
        raise InputError(
            f"open-set noise needs {len(rows):,} inputs of shape {list(inputs.shape[1:])} from outside the "
            "classes. Pass them as `outside` to Noise.apply, or choose another noise."
        )
    replaced = inputs.astype(np.result_type(inputs, outside))
    replaced[rows] = outside[generator.choice(len(outside), len(rows), replace=False)]
    return replaced


def _read_matrix(file: str) -> np.ndarray:
    from unswayed.losses.correction import checked_matrix

    try:
        text = Path(file).expanduser().read_text("utf-8-sig").strip()
        if text.startswith("["):
            values = json.loads(text)
        else:
            # Where semicolons or tabs separate the cells, a comma is a decimal mark.
            text = text.replace(",", "." if re.search(r"[;\t]", text) else " ")
            lines = (re.findall(r'[^;\s"]+', line) for line in text.splitlines())
            values = [[float(cell) for cell in cells] for cells in lines if cells]
    except OSError as error:
        raise InputError(f"Cannot read the noise matrix '{file}': {error.strerror}.") from error
    except ValueError as error:
        raise InputError(
            f"The noise matrix '{file}' must be UTF-8 text that holds only numbers, a line for each true "
            "class. Remove any title and class names."
        ) from error
    matrix = checked_matrix(values).numpy()
    return matrix / matrix.sum(1, keepdims=True)
