"""What rows look like: their pictures, texts and other cells."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from unswayed.data.dataset import Dataset
from unswayed.data.display import picture_uri, shortened, shown_cell
from unswayed.data.images import UnreadableImage

Preview = dict[str, list[str]]

_THREADS = 4
_MOST_COLUMNS = {"pictures": 4, "texts": 4, "cells": 24}
_LARGE, _SMALL = {"pictures": 288, "texts": 2000, "cells": 80}, {"pictures": 104, "texts": 240, "cells": 80}


class Previews:
    def __init__(self, dataset: Dataset | None) -> None:
        self._dataset = dataset
        parts = (
            {name: {"image": "pictures", "text": "texts"}.get(kind, "cells") for name, kind in dataset.kinds.items()}
            if dataset
            else {}
        )
        self._columns = {
            part: [name for name in parts if parts[name] == part][:most] for part, most in _MOST_COLUMNS.items()
        }
        self._hidden = len(parts) - sum(map(len, self._columns.values()))

    def describe(self) -> dict[str, Any]:
        present = [part for part, names in self._columns.items() if names]
        names = {part: [shortened(name, 60) for name in names] for part, names in self._columns.items()}
        return {
            "layout": "mixed" if len(present) > 1 else [*present, "ids"][0],
            "columns": names,
            "hiddenColumns": self._hidden,
        }

    def of(self, rows: list[int], *, large: bool) -> dict[int, Preview]:
        """A row under review is shown large, and the evidence beside it small."""
        previews: dict[int, Preview] = {row: {} for row in rows}
        for part, names in self._columns.items():
            columns = [self._column(name, rows, (_LARGE if large else _SMALL)[part]) for name in names]
            for row, cells in zip(rows, zip(*columns, strict=True), strict=bool(names)):
                previews[row][part] = list(cells)
        return previews

    def _column(self, name: str, rows: list[int], size: int) -> list[str]:
        assert self._dataset is not None
        images = self._dataset.images.get(name)
        if images is None:
            return [shortened(shown_cell(cell), size) for cell in self._dataset.cells[name].iloc[rows].tolist()]

        def picture(row: int) -> str:
            try:
                return picture_uri(images.read(row), size)
            except UnreadableImage:
                return ""

        # A task per picture would cost more than a small picture does.
        with ThreadPoolExecutor(_THREADS) as threads:
            shares = threads.map(lambda share: list(map(picture, share)), np.array_split(rows, _THREADS))
            return [uri for share in shares for uri in share]
