"""What turns a data set's input columns into the array that a classifier takes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from unswayed.data.dataset import Dataset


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
        return self.array[self.readable] if self.failures else self.array


class Encoding(Protocol):
    def transform(self, dataset: Dataset) -> Encoded: ...

    def describe(self) -> dict[str, Any]:
        """The choices made, for the run's summary."""

    def save(self, folder: Path) -> dict[str, Any]:
        """Write any weights below `folder`, and return the rest as JSON."""


def texts_of(dataset: Dataset, column: str) -> list[str]:
    return dataset.cells[column].fillna("").tolist()
