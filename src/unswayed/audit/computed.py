"""Tables of a number per row and class that are too large to hold, and so are worked out as they are read."""

from collections.abc import Callable
from typing import Any

import numpy as np

# A fit holds about a dozen tables at once.
MOST_CELLS_HELD = 60_000_000
CELLS_PER_READ = 20_000_000


def too_large(rows: int, classes: int) -> bool:
    return rows * classes > MOST_CELLS_HELD


class Computed:
    """Indexed by an array of row numbers. The last read is kept, since one table often feeds several."""

    def __init__(self, read: Callable[[np.ndarray], np.ndarray]) -> None:
        self._read, self._rows = read, np.array([-1])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if not np.array_equal(rows, self._rows):
            self._rows, self._values = rows, self._read(rows)
        return self._values


type Table = Any
"""An array [rows, classes], or a `Computed` that stands for one."""


def rowwise(function: Callable[..., np.ndarray], *tables: Table) -> Table:
    """`function(*tables)`, which must treat each row by itself. It is put off if any table is computed."""
    if any(isinstance(table, Computed) for table in tables):
        return Computed(lambda rows: function(*(table[rows] for table in tables)))
    return function(*tables)


def in_reads(rows: int, classes: int) -> list[np.ndarray]:
    return np.array_split(np.arange(rows), rows * classes // CELLS_PER_READ + 1)
