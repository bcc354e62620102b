"""What a user may know of a row besides its label: that it is trusted, its votes, its group."""

import os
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
from unswayed.data.tables import TABLE_SUFFIXES, data_rows, read_table
from unswayed.errors import InputError

Mark = str | os.PathLike | None
"""The name of a column of the data, or the path of a table with a column named as the mark."""

_YES, _NO = ("true", "yes", "y", "x", "1"), ("false", "no", "n", "0", "")


def names_file(place: Mark) -> bool:
    return isinstance(place, os.PathLike) or (isinstance(place, str) and place.lower().endswith(TABLE_SUFFIXES))


def read_annotated(
    source: Any, label: str, kinds: Mapping[str, str] | None, id_column: str | None, marks: Mapping[str, Mark]
) -> tuple[Dataset, dict[str, pd.Series]]:
    """The data set without the columns that serve as marks, and each mark's cells."""
    files, columns = {}, {}
    for mark, place in marks.items():
        if not isinstance(place, str | os.PathLike | None):
            raise InputError(f"{mark} takes the name of a column or of a file, not a {type(place).__name__}.")
        if place and names_file(place):
            files[mark] = Path(place).expanduser()
            if not files[mark].is_file():
                raise InputError(f"There is no file '{place}' for --{mark}. Check the path.")
        elif place:
            if isinstance(source, Path) and source.is_dir():
                raise InputError(
                    f"A folder of images has no column '{place}'. Give --{mark} a table with an id column."
                )
            if match_columns([str(place)], [cell_text(label)]):
                raise InputError(f"'{place}' is the label column, and cannot serve for --{mark} too.")
            columns[mark] = str(place)
    kinds = {**(kinds or {}), **dict.fromkeys(columns.values(), "ignore")}
    dataset = read_dataset(source, label=label, kinds=kinds, id_column=id_column)
    cells = {mark: _from_file(path, mark, dataset) for mark, path in files.items()}
    if columns:
        # Read apart from the inputs, so that a list of votes stays a list.
        expected = [cell_text(name) for name in (label, id_column, *kinds) if name is not None]
        table = data_rows(read_table(source, expected), label)
        found = match_columns(columns.values(), table.columns)
        cells |= {mark: table.cells[found[name]] for mark, name in columns.items()}
        dataset = replace(dataset, ignored=dataset.ignored | {found[columns[mark]]: f"--{mark}" for mark in columns})
    return dataset, cells


def _from_file(path: Path, mark: str, dataset: Dataset) -> pd.Series:
    """Rows are matched by an `id` column where the file has one, and else by position."""
    keys = ["id", *filter(None, [dataset.id_column])]
    table = read_table(path, [mark, *keys])
    found = match_columns([mark, *keys], table.columns)
    key = next((found[name] for name in keys if name in found), None)
    if mark not in found and match_columns(["action"], table.columns):
        # Its ids would vouch for the very labels that the review found wrong.
        raise InputError(f"'{path}' holds decisions. To train with them, run: unswayed refit DIR {path}")
    if mark not in found and not (key and mark == "trusted"):
        raise InputError(f"'{path}' needs a column '{mark}'. Found: {listed(table.columns)}.")
    if key is None:
        if len(table.cells) != len(dataset):
            raise InputError(
                f"'{path}' has {len(table.cells):,} filled rows for {len(dataset):,} rows of data. "
                "Fill every row, or add an id column."
            )
        return table.cells[found[mark]]
    ids = table.cells[key].map(lambda cell: cell_text(cell).strip())
    if strangers := sorted(set(ids) - set(dataset.ids)):
        raise InputError(f"'{path}' has ids that the data lacks: {listed(strangers)}.")
    values = table.cells[found[mark]] if mark in found else pd.Series("true", ids.index)
    by_id: dict[str, Any] = {}
    for name, value in zip(ids, values, strict=True):
        if mark == "votes":  # One line per vote is as good as one line per row.
            by_id.setdefault(name, []).extend(_votes_in(value))
        elif cell_text(by_id.setdefault(name, value)) != cell_text(value):
            raise InputError(f"'{path}' gives the id {listed([name])} different values of '{mark}'. Keep one.")
    return pd.Series([by_id.get(name) for name in dataset.ids], dtype=object)


def _votes_in(cell: object) -> list[object]:
    return list(cell) if isinstance(cell, Iterable) and not isinstance(cell, str) else [*cell_text(cell).split("|")]


def ticks(cells: pd.Series) -> np.ndarray:
    words = cells.map(lambda cell: cell_text(cell).strip().lower())
    if odd := sorted(set(words) - {*_YES, *_NO}):
        raise InputError(f"Mark trusted rows with true or false, not {listed(odd, 3)}.")
    return words.isin(_YES).to_numpy()


def vote_counts(cells: pd.Series, classes: Classes) -> np.ndarray:
    """[rows, classes]. A cell is a list of labels, or text with `|` between them."""
    votes = cells.map(_votes_in).explode()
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
