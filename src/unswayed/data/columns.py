"""One column of a raw table, read as a given kind."""

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from unswayed.data.cells import as_text, listed, map_distinct, matches, sample_rows, sample_text
from unswayed.data.dataset import Kind
from unswayed.data.dates import DateReader, as_timestamps
from unswayed.data.images import IMAGE_SUFFIXES, ImageColumn
from unswayed.data.numbers import MISSING, NumberReader
from unswayed.data.tables import RawTable
from unswayed.errors import InputError

IMAGE_PATH = f".*({'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")
_DATE_TYPES = ("datetime64", "datetime", "date")


class Columns:
    """Hands out the columns of one table, which share its way of writing numbers and dates."""

    def __init__(self, table: RawTable) -> None:
        self.table = table
        self.numbers = NumberReader(table.cells, table.dialect.delimiter if table.dialect else None)
        self.dates = DateReader(table.cells)
        self.notes = list(table.notes)

    def __getitem__(self, name: str) -> Column:
        return Column(name, self)


class Column:
    """Keeps what it has parsed, so that inferring the kind and reading the values share the work."""

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self._columns = columns
        self.table = table = columns.table
        self.cells = pd.Series(table.embedded[name].paths) if name in table.embedded else table.cells[name]
        if self.cells.dtype.kind == "m":
            self.cells = self.cells.dt.total_seconds()
        stored_as = pd.api.types.infer_dtype(self.cells)
        self.holds_numbers = stored_as in _NUMBER_TYPES
        self.holds_dates = stored_as in _DATE_TYPES

    @cached_property
    def text(self) -> pa.Array:
        return as_text(self.cells)

    @cached_property
    def sample(self) -> pa.Array:
        return sample_text(self.text)

    @cached_property
    def first_object(self) -> object:
        """The first filled cell of a column of Python objects."""
        filled = self.cells.dropna() if self.cells.dtype == object else ()
        return next(iter(filled), None)

    @property
    def holds_files(self) -> bool:
        """Whether cells are the content of files, rather than their paths."""
        cell = self.first_object
        embedded = isinstance(cell, bytes | Image.Image) or (isinstance(cell, Mapping) and "bytes" in cell)
        return embedded or self.name in self.table.embedded

    @cached_property
    def numbers(self) -> np.ndarray:
        if self.holds_numbers:
            with suppress(OverflowError):  # Read as text, an integer beyond float64 becomes infinity.
                return self.cells.to_numpy(dtype=np.float64, na_value=np.nan)
        if pd.api.types.is_bool_dtype(self.cells):
            return self.cells.astype("Float64").to_numpy(dtype=np.float64, na_value=np.nan)
        return self._columns.numbers.read(self.name, self.text)

    @cached_property
    def images(self) -> ImageColumn:
        if self.name in self.table.embedded:
            return self.table.embedded[self.name]
        as_they_are = self.holds_files or isinstance(self.first_object, os.PathLike | Mapping)
        return ImageColumn.from_cells(self.cells if as_they_are else self.text.to_pylist(), self.table.folder)

    @property
    def leads_nowhere(self) -> bool:
        """Whether there are image paths, but a sample finds none of their files."""
        named = np.flatnonzero(self.images.paths != "")
        return len(named) > 0 and not any(self.images.exists(row) for row in named[sample_rows(len(named))])

    def read_images(self) -> ImageColumn:
        if self.leads_nowhere:
            example = listed([next(filter(None, self.images.paths))])
            raise InputError(
                f"The images in column '{self.name}', such as {example}, were not found in "
                f"'{self.images.folder}'. Correct the paths, or pass --kind {self.name}=ignore."
            )
        return self.images

    def read(self, kind: Kind) -> np.ndarray | pd.Series:
        if kind == "number":
            return self.numbers if self.holds_numbers else self._checked(self.numbers, kind)
        if kind == "date" and self.holds_dates:
            return as_timestamps(self.cells)
        if kind == "date":
            return self._checked(self._columns.dates.read(self.name, self.text), kind)
        return map_distinct(self.text, _tidy_category if kind == "category" else _tidy_text).to_pandas()

    def _checked(self, values: np.ndarray, kind: Kind) -> np.ndarray:
        """Tell the user of cells that could not be read, and refuse a column of mostly such cells."""
        unread = np.flatnonzero(pd.isna(values))
        if len(unread) == self.text.null_count:
            return values
        text = self.text.take(unread)
        strays = unread[np.asarray(text.is_valid()) & ~matches(text, MISSING)]
        if len(strays):
            example = f"{listed([self.text[strays[0]].as_py()])} in row {strays[0]}"
            if len(strays) > len(values) - len(unread):
                raise InputError(f"Column '{self.name}' should hold {kind}s, but holds cells such as {example}.")
            self._columns.notes.append(
                f"Cells of '{self.name}' that are not {kind}s count as missing: {len(strays):,}, such as {example}."
            )
        return values


def _tidy_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\xa0", " "))


def _tidy_category(text: str) -> str:
    return text.lower() if text.lower() in ("true", "false") else _tidy_text(text)
