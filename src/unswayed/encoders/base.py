"""What turns a data set's input columns into the array that a classifier takes."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unswayed.data.dataset import Dataset

_MOST_PIXELS_IN_MEMORY = 2**30


@dataclass
class Encoded:
    array: np.ndarray
    """One entry per row; zero where `failures` has the row."""
    failures: dict[int, str] = field(default_factory=dict)
    """Why each unreadable row could not be read."""
    computed: int = 0
    """How many inputs a pretrained encoder ran on, because the cache did not hold them."""

    @property
    def readable(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.array)), list(self.failures))

    def readable_rows(self) -> np.ndarray:
        if not self.failures:
            return self.array
        rows = np.flatnonzero(self.readable)
        kept = zeros((len(rows), *self.array.shape[1:]), self.array.dtype)
        # Without a mode, numpy would gather the rows in memory first.
        return np.take(self.array, rows, axis=0, out=kept, mode="clip")


class Encoding(Protocol):
    def transform(self, dataset: Dataset) -> Encoded: ...

    def describe(self) -> dict[str, Any]:
        """The choices made, for the run's summary."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any weights below `folder`, and return the rest as JSON."""


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A large array of images is mapped from a temporary file."""
    if len(shape) < 4 or np.prod(shape) <= _MOST_PIXELS_IN_MEMORY:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def texts_of(dataset: Dataset, column: str) -> list[str]:
    return dataset.cells[column].fillna("").tolist()
