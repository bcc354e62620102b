"""What a user may know of a row besides its label: that it is trusted, its votes, its group."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unswayed.data.cells import cell_text, listed
from unswayed.data.dataset import Dataset
from unswayed.data.header import match_columns
from unswayed.data.labels import UNSEEN, Classes
from unswayed.data.reading import read_dataset
from unswayed.data.tables import read_table
from unswayed.errors import InputError

_YES, _NO = ("true", "yes", "y", "x", "1"), ("false", "no", "n", "0", "")


def read_annotated(
    source: Any,
    label: str,
    kinds: Mapping[str, str] | None,
    id_column: str | None,
    marks: Mapping[str, str | None],
) -> tuple[Dataset, dict[str, pd.Series]]:
    """The data set, and each mark's cells. A mark names a column, or a table with a column named as the mark."""
    files = {mark: Path(place) for mark, place in marks.items() if place and Path(place).is_file()}
    columns = {mark: str(place) for mark, place in marks.items() if place and mark not in files}
    kinds = {**(kinds or {}), **dict.fromkeys(columns.values(), "category")}
    dataset = read_dataset(source, label=label, kinds=kinds, id_column=id_column)
    found = match_columns(columns.values(), list(dataset.kinds))
    if taken := [name for name in columns.values() if name not in found]:
        raise InputError(f"{listed(taken)} is the label column, and cannot serve for {listed(list(columns))} too.")
    cells = {mark: dataset.cells[found[name]] for mark, name in columns.items()}
    inputs = {name: kind for name, kind in dataset.kinds.items() if name not in found.values()}
    if not inputs:
        raise InputError(f"There is no input column besides {listed(list(found.values()))}. Add one.")
    dataset = replace(dataset, kinds=inputs, cells=dataset.cells.drop(columns=list(found.values())))
    return dataset, cells | {mark: _from_file(path, mark, dataset) for mark, path in files.items()}


def _from_file(path: Path, mark: str, dataset: Dataset) -> pd.Series:
    """Rows are matched by an `id` column where the file has one, and else by position."""
    table = read_table(path, [mark, "id"])
    found = match_columns([mark, "id"], table.columns)
    if "id" in found and (mark in found or mark == "trusted"):
        ids = table.cells[found["id"]].map(cell_text)
        if strangers := sorted(set(ids) - set(dataset.ids)):
            raise InputError(f"'{path}' has ids that the data lacks: {listed(strangers)}.")
        values = table.cells[found[mark]] if mark in found else ["true"] * len(ids)
        return pd.Series(dataset.ids).map(dict(zip(ids, values, strict=True)))
    if mark not in found:
        raise InputError(f"'{path}' needs a column '{mark}'. Found: {listed(table.columns)}.")
    return table.cells[found[mark]]


def ticks(cells: pd.Series) -> np.ndarray:
    words = cells.map(lambda cell: cell_text(cell).strip().lower())
    if odd := sorted(set(words) - {*_YES, *_NO}):
        raise InputError(f"Mark trusted rows with true or false, not {listed(odd, 3)}.")
    return words.isin(_YES).to_numpy()


def vote_counts(cells: pd.Series, classes: Classes) -> np.ndarray:
    """[rows, classes]. A cell is a list of labels, or text with `|` between them."""

    def split(cell: object) -> list[object]:
        return list(cell) if isinstance(cell, Iterable) and not isinstance(cell, str) else [*cell_text(cell).split("|")]

    votes = cells.map(split).explode()
    codes = classes.encode(votes)
    if (codes == UNSEEN).any():
        raise InputError(
            f"Some votes are for classes that no label has: {listed(votes[codes == UNSEEN].unique().tolist())}."
        )
    counts = np.zeros((len(cells), len(classes)), np.float32)
    np.add.at(counts, (votes.index[codes >= 0], codes[codes >= 0]), 1)
    return counts


def group_numbers(cells: pd.Series) -> np.ndarray:
    """A row with an empty cell is a group of its own."""
    codes = pd.factorize(cells.map(lambda cell: cell_text(cell).strip() or None))[0]
    return np.where(codes >= 0, codes, len(cells) + np.arange(len(cells)))
