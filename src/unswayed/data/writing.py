"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unswayed.data.cells import as_strings, matches
from unswayed.errors import InputError
from unswayed.files import staged

_FORMULA = r"\s*[-+=@＝＋－＠].*"
_HARMLESS = r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?%?|[-+]+|[=@]|-inf"
_ROWS_AT_ONCE = 100_000


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` without its index, all at once or not at all. A would-be formula gets a leading `'`."""
    path = Path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write '{path}': it is not a file. Give a file name, such as out.csv.")
    try:
        with staged(path) as draft, draft.open("wb") as file:
            file.write(_lines(pd.DataFrame([list(frame.columns)], dtype=object)))
            for start in range(0, len(frame), _ROWS_AT_ONCE):
                file.write(_lines(frame.iloc[start : start + _ROWS_AT_ONCE]))
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror}.") from error


def _lines(frame: pd.DataFrame) -> bytes:
    return "\n".join([*csv_lines(frame, alone=frame.shape[1] == 1), ""]).encode()


def csv_lines(frame: pd.DataFrame, *, alone: bool = False) -> list[str]:
    """Each row as `write_csv` writes it, without the line's end."""
    return pc.binary_join_element_wise(*(_fields(column, alone) for _, column in frame.items()), ",").to_pylist()


def unguarded(cell: str) -> str:
    """A cell that `write_csv` wrote, without the `'` that kept it from being a formula."""
    return cell[1:] if re.fullmatch(f"(?s)'{_FORMULA}", cell) else cell


def _fields(column: pd.Series, alone: bool) -> pa.Array:
    if pd.api.types.is_float_dtype(column):
        text = pa.array(column, from_pandas=True).cast(pa.string()).fill_null("")
    else:
        text = as_strings(column).cast(pa.string()).fill_null("")
    if (formulas := matches(text, _FORMULA)).any():
        text = pc.if_else(formulas & ~matches(text, _HARMLESS), pc.binary_join_element_wise("'", text, ""), text)
    # Other separators are quoted too, for spreadsheets that split on them. An empty line would be no row.
    if (special := matches(text, r'.*[",;\t\r\n].*' + "|" * alone)).any():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text
