"""Hugging Face's and torch's data sets, as data frames."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, Subset

from unswayed.data.cells import listed
from unswayed.data.images import ImageColumn
from unswayed.errors import InputError

LABEL = "label"
_ROWS_AT_ONCE = 256


@dataclass
class Rows:
    """A data set's columns. A cell holds a plain value, an image, or a vector of numbers."""

    cells: pd.DataFrame
    class_names: dict[str, list[Any]] = field(default_factory=dict)
    """For each column of class numbers, their names."""
    images: list[str] = field(default_factory=list)

    def label_column(self, name: str | None = None) -> str | None:
        """The column `name`. The usual name also finds "labels", which the Hugging Face Trainer prefers."""
        names = (LABEL, "labels") if name in (None, LABEL) else (name,)
        return next((name for name in names if name in self.cells), None)

    def table(self, label: str = LABEL) -> pd.DataFrame:
        """As a file would hold them: classes by name, and a column for each number of a vector."""
        cells = self.cells.rename(columns={self.label_column(label): label})
        if names := self.class_names.get(self.label_column(label) or ""):
            cells[label] = cells[label].map(dict(enumerate(names)))
        return _widened(cells)

    def split(self, label: str | None = None) -> tuple[pd.DataFrame | np.ndarray, pd.Series | None]:
        """The inputs, as a matrix if they are one vector per row, and the labels as the data set holds them."""
        column = self.label_column(label)
        if column is None and label is not None:
            raise InputError(f"The data set has no column '{label}'. Found: {listed(list(self.cells))}.")
        inputs, labels = (self.cells, None) if column is None else (self.cells.drop(columns=column), self.cells[column])
        if labels is not None and column in self.class_names and labels.lt(0).any():
            labels = labels.astype("Int64").mask(labels < 0)
        matrix = _matrix(inputs.iloc[:, 0]) if inputs.shape[1] == 1 else None
        return _widened(inputs) if matrix is None else matrix, labels


def is_data_set(source: object) -> bool:
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(source, Dataset) or any(_is_a(source, "datasets", kind) for kind in kinds)


def as_frame(source: Any, label: str = LABEL) -> Any:
    """A data set as a data frame, and anything else as it is."""
    return read_rows(source).table(label) if is_data_set(source) else source


def read_rows(source: Any, shown: Collection[int] | None = None) -> Rows:
    """With `shown`, the rows are only for looking at: vectors are left out, and other rows' images are not read."""
    if isinstance(source, Mapping):
        raise InputError(f"These are several data sets: {listed(list(source))}. Pass one, as in data['train'].")
    if isinstance(source, IterableDataset) or not hasattr(source, "__len__"):
        raise InputError("A streamed data set has no fixed rows to rank. Load it without streaming.")
    if not len(source):
        raise InputError("The data set has no rows.")
    if _is_a(source, "datasets", "Dataset"):
        return _from_arrow(source, shown)
    return _from_files(source) or _from_items(source, shown)


def _is_a(source: object, module: str, name: str) -> bool:
    """A library that was never imported made no object, and importing it to ask would take seconds."""
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _from_arrow(source: Any, shown: Collection[int] | None) -> Rows:
    features, columns = source.features, {}
    images = [name for name, kind in features.items() if _is_a(kind, "datasets", "Image")]
    table: pa.Table = source.with_format("arrow")[:]
    for name in table.column_names:
        column = table[name]
        if name in images and shown is not None:
            cells = [path or None for path in pc.struct_field(column, "path").to_pylist()]
            for row in shown:
                cells[row] = column[int(row)].as_py()
            columns[name] = pd.Series(cells, dtype=object)
        elif shown is None or not pa.types.is_nested(column.type):
            columns[name] = column.to_pandas(integer_object_nulls=True, date_as_object=False)
    class_names = {name: kind.names for name, kind in features.items() if _is_a(kind, "datasets", "ClassLabel")}
    return Rows(pd.DataFrame(columns, index=range(len(source))), class_names, images)


def _unwrapped(source: Any) -> tuple[Any, np.ndarray]:
    """The data set below any subsets, and which of its rows are meant."""
    rows = np.arange(len(source))
    while isinstance(source, Subset):
        source, rows = source.dataset, np.asarray(source.indices)[rows]
    return source, rows


def _from_files(source: Any) -> Rows | None:
    """torchvision's folder of images knows its files, which name the rows and need no decoding here."""
    folder, rows = _unwrapped(source)
    is_folder = _is_a(folder, "torchvision.datasets", "ImageFolder") and folder.target_transform is None
    # A subclass may return anything.
    if not is_folder or type(folder).__name__ != "ImageFolder":
        return None
    cells = pd.DataFrame([folder.samples[row] for row in rows], columns=["image", LABEL])
    return Rows(cells, {LABEL: folder.classes}, ["image"])


def _from_items(source: Any, shown: Collection[int] | None) -> Rows:
    rows = range(len(source)) if shown is None else sorted(map(int, shown))
    records, images = [], set()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = [dict(_cells(source[row], lenient=shown is not None)) for row in rows[start : start + _ROWS_AT_ONCE]]
        # Decoded photos would fill the memory.
        places = [(record, name) for record in part for name in record if isinstance(record[name], Image.Image)]
        packed = ImageColumn.from_cells(record[name] for record, name in places)
        for number, (record, name) in enumerate(places):
            record[name] = packed.read(number)
            images.add(name)
        records += part
    names = getattr(_unwrapped(source)[0], "classes", None)
    cells = pd.DataFrame(records, index=rows).reindex(range(len(source)))
    numbered = isinstance(names, Sequence) and LABEL in cells and cells[LABEL].dropna().isin(range(len(names))).all()
    return Rows(cells, {LABEL: list(names)} if names and numbered else {}, sorted(images))


def _cells(item: Any, *, lenient: bool) -> Iterator[tuple[str, Any]]:
    parts = item if isinstance(item, tuple | list) else (item,)
    if len(parts) > 2 and not lenient:
        raise InputError(f"Each row of the data set has {len(parts)} parts. Return (input, label) or a dictionary.")
    named = dict(parts[0]) if isinstance(parts[0], Mapping) else {None: parts[0]}
    for name, value in (named | ({LABEL: parts[1]} if len(parts) == 2 else {})).items():
        cell = _cell(value, lenient)
        if not (lenient and isinstance(cell, np.ndarray)):
            yield name or ("image" if isinstance(cell, Image.Image) else "input"), cell


def _cell(value: Any, lenient: bool) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    if not isinstance(value, np.ndarray):
        return value
    if value.ndim == 3 and len(value) in (1, 3, 4) and min(value.shape[1:]) > 4:
        return _picture(value.transpose(1, 2, 0), lenient)
    is_colour = value.ndim == 3 and value.shape[2] in (1, 3, 4)
    if is_colour or (value.ndim == 2 and value.dtype == np.uint8):
        return _picture(np.atleast_3d(value), lenient)
    return value.item() if value.size == 1 else value.ravel()


def _picture(pixels: np.ndarray, lenient: bool) -> Image.Image:
    if pixels.dtype != np.uint8:
        low, high = min(0, pixels.min()), max(1, pixels.max())
        if not lenient and not (low > -0.01 and high < 1.01):
            raise InputError(
                f"An image of the data set has values from {low:.3g} to {high:.3g}. Pass images from 0 to 1, or as "
                "uint8, without Normalize: the encoder applies its own."
            )
        pixels = np.rint(255 * (pixels - low) / (high - low)).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _matrix(column: pd.Series) -> np.ndarray | None:
    """The cells as [rows, numbers], if they are vectors of one length."""
    if column.dtype != object or not all(isinstance(cell, np.ndarray | list) for cell in column):
        return None
    if len({len(cell) for cell in column}) > 1 or np.asarray(column.iloc[0]).dtype.kind not in "fiub":
        return None
    # Token ids are no measurements.
    is_tokens = column.name in ("input_ids", "attention_mask", "token_type_ids")
    return None if is_tokens else np.stack(column.to_list()).reshape(len(column), -1)


def _widened(cells: pd.DataFrame) -> pd.DataFrame:
    parts = [
        column if (matrix := _matrix(column)) is None else pd.DataFrame(matrix).add_prefix(f"{name}_")
        for name, column in cells.items()
    ]
    return pd.concat(parts, axis=1) if parts else cells
