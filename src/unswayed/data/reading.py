"""From a folder, a table or a list to a `Dataset`."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

from unswayed.data.cells import as_text, cell_text, listed, name_key
from unswayed.data.columns import Column, Columns
from unswayed.data.dataset import Dataset, Kind, Reading
from unswayed.data.folders import find_splits, read_folder
from unswayed.data.header import match_columns
from unswayed.data.images import IMAGE_SUFFIXES, ImageColumn
from unswayed.data.inference import holds_images, infer_kind, repeats_labels
from unswayed.data.tables import RawTable, data_rows, read_table
from unswayed.errors import InputError, unknown_name

__all__ = ["find_splits", "read_dataset", "read_labels", "read_like", "read_with_table"]

KINDS: tuple[Kind, ...] = get_args(Kind)
REPEATS_LABEL = "repeats the label"


class NoInputs(InputError):
    """No column is left to learn from, or to show."""


def read_dataset(
    source: str | os.PathLike | pd.DataFrame,
    *,
    label: str | None = "label",
    kinds: Mapping[str, str] | None = None,
    id_column: str | None = None,
) -> Dataset:
    """Read training data: a folder of class folders, a table file or a data frame.

    `kinds` overrides the inferred kind of some columns, or says "ignore". `label=None` reads no labels.
    """
    return read_with_table(source, Reading(label, id_column, dict(kinds or {})))[0]


def read_with_table(source: str | os.PathLike | pd.DataFrame, asked: Reading) -> tuple[Dataset, RawTable | None]:
    """Training data, and the table that it came from. A folder has none."""
    label, id_column, kinds = asked.label, asked.id_column, asked.kinds
    location = source if isinstance(source, pd.DataFrame) else _existing(source)
    if isinstance(location, Path) and location.is_dir():
        if id_column or _overrides(kinds, ["image"]) not in ({}, {"image": "image"}):
            raise InputError(f"'{location}' is a folder of images, so --id and --kind do not apply. Leave them out.")
        return read_folder(Path(find_splits(location)[0]), labelled=label is not None), None
    table = _open(location, [label, id_column, *kinds], label)
    label_column, id_column = _find(table, label, "label", "--label"), _find(table, id_column, "id", "--id")
    overrides = _overrides(kinds, table.columns)
    labels = _read_labels(table, label_column)
    inputs, ignored = _Inputs(table), {}
    for name in table.columns:
        if name == label_column:
            continue
        column = inputs.columns[name]
        verdict = overrides.get(name) or ("id column" if name == id_column else _guess(column, labels))
        with suppress(InputError):
            if verdict in KINDS and name in overrides and name != id_column and _guess(column, labels) == verdict:
                del overrides[name]
        if verdict in KINDS:
            inputs.add(name, column, verdict)
        elif not (verdict == "empty" and name.startswith("Unnamed: ")):
            ignored[name] = "as asked" if verdict == "ignore" else verdict
    if not inputs.kinds:
        reasons = ", ".join(f"'{name}' ({reason})" for name, reason in list(ignored.items())[:8])
        advice = f"Left out: {reasons}. To use one, pass --kind COLUMN=KIND." if ignored else "Add one."
        raise NoInputs(f"There is no usable input column in {table.title}. {advice}")
    dataset = inputs.dataset(labels, ignored, id_column)
    return replace(dataset, reading=Reading(label_column, id_column, overrides)), table


def read_labels(path: Path, reading: Reading) -> pd.Series | None:
    table = _open(path, [reading.label, reading.id_column, *reading.kinds], reading.label)
    return _read_labels(table, _find(table, reading.label, "label", "--label"))


def _guess(column: Column, labels: pd.Series | None) -> str:
    verdict = infer_kind(column)
    if verdict in ("number", "category", "text") and labels is not None:
        return REPEATS_LABEL if repeats_labels(column, labels, str(labels.name)) else verdict
    return verdict


def read_like(
    source: object, kinds: Mapping[str, Kind], *, label: str | None = None, usual_id: str | None = None
) -> Dataset:
    """Read test or new data into the columns that a model was trained on. With `label`, labels are required.

    A model with one input column also takes a folder, one image, or a list of paths, images or texts.
    Ids come from the column `usual_id` if the table has it.
    """
    sole_image = next(iter(kinds)) if list(kinds.values()) == ["image"] else None
    if isinstance(source, str | os.PathLike):
        source = _existing(source)
        if source.is_dir():
            if sole_image is None:
                raise InputError(f"'{source}' is a folder. This model needs a table with {listed(list(kinds))}.")
            held_out = find_splits(source)[1] if label is not None else None
            return read_folder(held_out or source, labelled=label is not None, column=sole_image)
    if not isinstance(source, Path | pd.DataFrame) or (sole_image and _is_image_file(source)):
        source = _as_frame(source, kinds)
    table = _open(source, [label, usual_id, *kinds], label)
    label_column = _find(table, label, "label", "--label")
    id_column = match_columns([usual_id], table.columns).get(usual_id) if usual_id else None
    inputs = _Inputs(table)
    candidates = [name for name in table.columns if name != label_column]
    found = match_columns(kinds, candidates)
    if sole_image:
        found = _image_column(sole_image, found, candidates, inputs.columns)
    if missing := [name for name in kinds if name not in found]:
        raise InputError(
            f"The model needs columns that {table.title} lacks: {listed(missing)}. Found: {listed(table.columns, 20)}."
        )
    for name, kind in kinds.items():
        inputs.add(name, inputs.columns[found[name]], kind)
    unused = set(candidates) - set(found.values())
    ignored = {name: _why_unused(inputs.columns[name]) for name in candidates if name in unused}
    return inputs.dataset(_read_labels(table, label_column), ignored, id_column)


class _Inputs:
    """Collects the input columns of one table."""

    def __init__(self, table: RawTable) -> None:
        self.columns = Columns(table)
        self.kinds: dict[str, Kind] = {}
        self._cells: dict[str, np.ndarray | pd.Series] = {}
        self._images: dict[str, ImageColumn] = {}

    def add(self, name: str, column: Column, kind: Kind) -> None:
        self.kinds[name] = kind
        if kind == "image":
            self._images[name] = column.read_images()
        else:
            self._cells[name] = column.read(kind)

    def dataset(self, labels: pd.Series | None, ignored: dict[str, str], id_column: str | None) -> Dataset:
        rows = range(len(self.columns.table.cells))
        paths = next((images.paths for images in self._images.values() if images.paths.any()), None)
        reasons = ["id column"] if paths is not None else ["id column", "saved index"]
        candidates = [name for reason in reasons for name in ignored if ignored[name] == reason]
        id_column = id_column or min(candidates, key=lambda name: name_key(name) != "id", default=None)
        if id_column is not None:
            ids = self.columns[id_column].text.fill_null("").to_pylist()
        elif paths is not None:
            ids = [cell_text(path) or str(row) for row, path in enumerate(paths)]
        else:
            ids = list(map(str, rows))
        cells = pd.DataFrame(self._cells, index=rows, copy=False)
        return Dataset(ids, self.kinds, cells, self._images, labels, ignored, self.columns.notes, id_column)


def _existing(source: str | os.PathLike) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path or a pandas DataFrame, but got {type(source).__name__}.")
    path = Path(source).expanduser()
    if not source or not os.path.exists(path):  # noqa: PTH110 (Path.exists raises for a very long name)
        raise InputError(f"There is no file or folder {os.fspath(source)[:300]!r}. Check the path.")
    return path


def _is_image_file(source: Path | pd.DataFrame) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in IMAGE_SUFFIXES


def _as_frame(source: object, kinds: Mapping[str, Kind]) -> pd.DataFrame:
    items = [source] if isinstance(source, Path | Image.Image | bytes) else source
    if len(kinds) > 1 or not isinstance(items, Iterable) or isinstance(items, Mapping):
        raise InputError(f"This model needs a table or data frame with the columns {listed(list(kinds))}.")
    cells = pd.Series(list(items), dtype=object)
    if cells.empty:
        raise InputError("There is nothing to predict: the list is empty.")
    if isinstance(cells[0], list | tuple | np.ndarray):
        raise InputError("Each item of the list must be one value, such as a text, a path or a PIL image.")
    return pd.DataFrame({next(iter(kinds)): cells})


def _why_unused(column: Column) -> str:
    with suppress(InputError):  # Faults in a column that the model does not need are no reason to stop.
        if (verdict := infer_kind(column)) in ("id column", "saved index"):
            return verdict
    return "not used in training"


def _image_column(name: str, found: dict[str, str], candidates: list[str], columns: Columns) -> dict[str, str]:
    """The column of that name if it holds images, else the table's only image column."""
    if name in found and holds_images(columns[found[name]]):
        return found
    images = [candidate for candidate in candidates if holds_images(columns[candidate])]
    if len(images) != 1:
        return found
    if images[0].lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"The first line of {columns.table.title} is an image path. Add a header above it.")
    return {name: images[0]}


def _open(source: Path | pd.DataFrame, expected: list[str | None], label: str | None) -> RawTable:
    return data_rows(read_table(source, [cell_text(name) for name in expected if name is not None]), label)


def _find(table: RawTable, name: str | None, role: str, option: str) -> str | None:
    if name is None:
        return None
    name = cell_text(name)
    if (column := match_columns([name], table.columns).get(name)) is None:
        raise InputError(
            f"There is no {role} column '{name}' in {table.title}. "
            f"Found: {listed(table.columns, 20)}. Name it with {option}."
        )
    if sum(cell_text(cell).strip() == column for cell in table.header) > 1:
        raise InputError(f"Several columns of {table.title} are named '{column}'. Rename all but one.")
    return column


def _overrides(kinds: Mapping[str, str] | None, columns: list[str]) -> dict[str, str]:
    asked = {cell_text(name): kind.strip().lower() for name, kind in (kinds or {}).items()}
    found = match_columns(asked, columns)
    for name, kind in asked.items():
        if name not in found:
            raise unknown_name("column", name, columns)
        if kind not in (*KINDS, "ignore"):
            raise unknown_name("kind", kind, (*KINDS, "ignore"))
    return {found[name]: kind for name, kind in asked.items()}


def _read_labels(table: RawTable, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    if name in table.embedded:
        raise InputError(f"Column '{name}' holds files, not labels. Name the label column with --label.")
    labels = table.cells[name]
    if name in table.class_names and pd.api.types.infer_dtype(labels) == "integer":
        labels = labels.map(dict(enumerate(table.class_names[name])))  # -1 stands for "no label".
    text: pa.Array = as_text(labels)
    if text.null_count == len(text):
        raise InputError(f"The label column '{name}' of {table.title} is empty. Name another with --label.")
    if table.path and pd.api.types.infer_dtype(labels) == "string":
        return text.to_pandas().rename(name)
    return labels.where(np.asarray(text.is_valid())) if text.null_count else labels
