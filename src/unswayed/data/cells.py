"""Cells as text: the one form in which cells from every file format are compared."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unswayed.data.limits import MAX_CELL_LENGTH, MAX_COLUMNS
from unswayed.errors import InputError

SAMPLE_SIZE = 1000
_HALF_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")


def cell_text(cell: object) -> str:
    """One cell as a CSV file would hold it: `true`, `3` for 3.0, and nothing for a missing value."""
    if isinstance(cell, str):
        try:
            return cell.encode().decode()
        except UnicodeEncodeError:
            # Arrow refuses surrogates. Those in a file's name stand for bytes, which tell it from other names.
            return _HALF_PAIR.sub("?", cell).encode(errors="surrogateescape").decode(errors="backslashreplace")
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if pd.isna(cell) is True:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def as_strings(column: pd.Series) -> pa.Array:
    """A column of any type as Arrow strings. Missing cells are null or empty."""
    if pd.api.types.infer_dtype(column) in ("string", "integer", "boolean"):
        try:
            strings = pa.array(column, from_pandas=True).cast(pa.large_string())
            return strings.combine_chunks() if isinstance(strings, pa.ChunkedArray) else strings
        except pa.ArrowException, OverflowError, UnicodeError:
            pass
    return pa.array([cell_text(cell) for cell in column.astype(object).tolist()], pa.large_string())


def as_text(column: pd.Series) -> pa.Array:
    """A column of any type as trimmed Arrow strings, with null for empty cells."""
    text = pc.utf8_trim_whitespace(as_strings(column))
    lengths = pc.utf8_length(text)
    if (longest := pc.max(lengths).as_py() or 0) > MAX_CELL_LENGTH:
        raise InputError(
            f"Row {pc.index(lengths, longest)} of column '{column.name}' holds {longest:,} characters; "
            f"the limit is {MAX_CELL_LENGTH:,}. Shorten the cell."
        )
    return pc.if_else(pc.equal(lengths, 0), None, text) if pc.min(lengths).as_py() == 0 else text


def sample_rows(rows: int, size: int = SAMPLE_SIZE) -> np.ndarray:
    """Positions spread over the whole column, in order, and the same on every call."""
    if rows <= size:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def sample_text(text: pa.Array) -> pa.Array:
    """A sample of the filled cells."""
    filled = text.drop_null()
    return filled.take(sample_rows(len(filled)))


def sample_columns(table: pd.DataFrame) -> list[pa.Array]:
    """A sample of each column's cells that are text. A sheet's column may hold numbers beside them."""
    columns = [
        column
        for _, column in table.iloc[sample_rows(len(table))].items()
        if pd.api.types.is_string_dtype(column.dtype)
    ]
    return [as_text(column[[isinstance(cell, str) for cell in column.tolist()]]) for column in columns]


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match as a whole, in any letter case."""
    found = pc.match_substring_regex(text, f"(?is)^(?:{pattern})$")
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def map_distinct(text: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply a Python function once to each distinct cell."""
    coded = text.dictionary_encode()
    return pa.array(map(change, coded.dictionary.to_pylist()), pa.large_string()).take(coded.indices)


def spelling_key(text: str) -> str:
    """What the spellings of one label or category share: `Setosa` and `setosa `, or `1` and `1.0`."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    if len(text) <= 2 and len(set(text.lower())) == 1:
        return text  # In the letters `a` and `A`, or the genotypes `Aa` and `aa`, the case is the meaning.
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text).lower())


@lru_cache(maxsize=MAX_COLUMNS)
def name_key(name: str) -> str:
    """What the spellings of one column name share: `Hours per week` and `hours_per_week`."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def listed(names: list, most: int = 8) -> str:
    """Names for a one-line message."""
    shown = ", ".join(repr(name[:60] if isinstance(name, str) else name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
