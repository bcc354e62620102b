"""What every reader returns: ids, inputs and given labels, row for row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from unswayed.data.images import ImageColumn

Kind = Literal["number", "category", "date", "text", "image"]


@dataclass(frozen=True)
class Reading:
    """The options under which `read_dataset` gives the same rows again."""

    label: str | None = "label"
    id_column: str | None = None
    kinds: dict[str, str] = field(default_factory=dict)  # only where inference says otherwise


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows in input order. `cells` and `labels` are indexed by position."""

    ids: list[str]  # the id column, else the image path, else the row number
    kinds: dict[str, Kind]  # the input columns, in order
    cells: pd.DataFrame  # the input columns other than images, parsed
    images: dict[str, ImageColumn]
    labels: pd.Series | None  # as typed, with missing values for unlabelled rows
    ignored: dict[str, str] = field(default_factory=dict)  # column -> why it is not learned from
    notes: list[str] = field(default_factory=list)  # one line each, for the user
    id_column: str | None = None  # the column that `ids` came from
    reading: Reading | None = None  # for a folder or table that was read as training data
    is_folder: bool = False  # then `ids` are paths, and change with the label

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int] | np.ndarray) -> Self:
        """The rows at these positions, or where this mask is true."""
        index = np.asarray(rows)
        index = np.flatnonzero(index) if index.dtype == bool else index.astype(np.intp)
        return replace(
            self,
            ids=[self.ids[row] for row in index.tolist()],
            cells=self.cells.iloc[index].reset_index(drop=True),
            images={name: column.take(index) for name, column in self.images.items()},
            labels=None if self.labels is None else self.labels.iloc[index].reset_index(drop=True),
        )
