"""Tables as their files hold them: a header, untouched cells, and what it takes to write them back."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unswayed.data.cells import as_strings, as_text, cell_text, listed, matches
from unswayed.data.dates import are_dates
from unswayed.data.delimited import Dialect, parse_delimited, read_utf8
from unswayed.data.header import (
    TOP_ROWS,
    check_cells,
    check_width,
    column_names,
    find_header,
    match_columns,
)
from unswayed.data.images import ImageColumn
from unswayed.data.numbers import MISSING, are_numbers
from unswayed.data.workbooks import read_sheet
from unswayed.errors import InputError


@dataclass(frozen=True, eq=False)
class RawTable:
    """The data rows of a table, indexed by position. Empty rows of a CSV file or a sheet are no data rows."""

    format: Literal["delimited", "jsonl", "parquet", "xlsx", "frame"]
    header: list[Any]  # as typed
    cells: pd.DataFrame  # under `column_names(header)`, without the columns in `embedded`
    path: Path | None = None
    embedded: dict[str, ImageColumn] = field(default_factory=dict)  # Parquet's binary columns
    class_names: dict[str, list[str]] = field(default_factory=dict)  # Hugging Face's ClassLabel columns
    encoding: str | None = None
    dialect: Dialect | None = None
    sheet: str | None = None
    sheet_rows: list[int] = field(default_factory=list)  # 1-based: the header's row, then each data row's
    notes: list[str] = field(default_factory=list)
    units_rows: int = 0  # rows between the header and `cells` that are no data

    @property
    def columns(self) -> list[str]:
        return column_names(self.header)

    @property
    def file(self) -> Path:
        if self.path is None:
            raise ValueError("A data frame has no file.")
        return self.path

    @property
    def folder(self) -> Path:
        """What image paths are relative to."""
        return self.path.parent if self.path else Path()

    @property
    def title(self) -> str:
        return f"'{self.path}'" if self.path else "the table"


def read_table(source: Path | pd.DataFrame, expected: Collection[str] = ()) -> RawTable:
    """Read a table. Column names that are `expected` help to find its sheet, delimiter and header."""
    if isinstance(source, pd.DataFrame):
        header = list(source.columns)
        table = RawTable("frame", header, source.set_axis(column_names(header), axis=1).reset_index(drop=True))
    elif (reader := _READERS.get(source.suffix.lower())) is None:
        raise InputError(
            f"'{source}' is not a supported file type. Save a table as CSV, TSV, JSON Lines, Parquet or xlsx, "
            "or put images in one folder per class."
        )
    else:
        try:
            if source.stat().st_size == 0:
                raise _empty(source)
            table = reader(source, expected)
        except OSError as error:
            raise InputError(f"Cannot read '{source}': {error.strerror or 'it is damaged'}.") from error
    if len(table.cells) == 0:
        raise InputError(f"There are no data rows in {table.title}, only a header.")
    if table.encoding == "cp1252":
        table.notes.append(f"{table.title} was read as Windows-1252. If letters look wrong, save it as UTF-8.")
    return table


def data_rows(table: RawTable, label: str | None) -> RawTable:
    """Without the lines that people put above and below the data of a sheet."""
    if table.format not in ("delimited", "xlsx") or len(table.cells) < 2 or table.cells.shape[1] < 2:
        return table
    return _without_units(_without_footer(table, label), label)


def _without_units(table: RawTable, label: str | None) -> RawTable:
    """Leave out a first line that holds nothing but words above columns of numbers or dates."""
    first = {name: text for name, cell in table.cells.iloc[0].items() if (text := cell_text(cell).strip())}
    words = pa.array(first.values(), pa.large_string())
    are_values = matches(words, r"[-+(]?\p{Sc}?\.?\d.*") | are_dates(words)
    if are_values.any() or matches(words, MISSING).all() or match_columns([label or ""], list(first)):
        return table
    for name in first:
        below = as_text(table.cells[name].iloc[1:TOP_ROWS]).drop_null()
        if not len(below) or not (are_numbers(below) | are_dates(below) | matches(below, MISSING)).all():
            return table
    note = (
        f"The first line of {table.title} gives units, such as {listed(list(first.values()), 3)}. It is not a data row."
    )
    return replace(table, cells=table.cells.iloc[1:].reset_index(drop=True), notes=[*table.notes, note], units_rows=1)


def _without_footer(table: RawTable, label: str | None) -> RawTable:
    """Leave out a last line that is no data: a spreadsheet's totals, or the end of a pasted code block."""
    last = {name: text for name, cell in table.cells.iloc[-1].items() if (text := cell_text(cell).strip())}
    name, word = next(iter(last.items()))
    if word.lower().rstrip(":") not in ("total", "totals", "grand total", "sum", "```"):
        return table
    is_labelled = label is not None and match_columns([label], list(last)).get(label, name) != name
    if is_labelled or (table.cells[name] == table.cells[name].iloc[-1]).sum() > 1:
        return table
    note = f"The last line of {table.title}, '{word}', is not a data row."
    return replace(table, cells=table.cells.iloc[:-1], notes=[*table.notes, note])


def _empty(path: Path) -> InputError:
    return InputError(f"'{path}' is empty. It needs a header and at least one data row.")


def _read_delimited(path: Path, expected: Collection[str]) -> RawTable:
    data, encoding = read_utf8(path)
    if not data or data.isspace():
        raise _empty(path)
    header, body, dialect = parse_delimited(data, expected, path)
    cells = body.rename_columns(column_names(header)).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    empty = np.arange(len(cells))
    for _, column in cells.items():
        if len(empty):
            empty = empty[np.asarray(pc.equal(pc.utf8_trim_whitespace(as_strings(column.iloc[empty])), ""))]
    if len(empty):
        cells = cells.drop(index=empty).reset_index(drop=True)
    return RawTable("delimited", header, cells, path, encoding=encoding, dialect=dialect)


def _read_jsonl(path: Path, expected: Collection[str]) -> RawTable:
    data, encoding = read_utf8(path)
    records, keys = [], {}
    for number, line in enumerate(data.splitlines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line.decode())
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"Line {number} of '{path}' is not a JSON object. Write one object per line.")
        records.append(record)
        keys.update(record)
        check_cells(len(records), len(keys))
    if not keys:
        raise _empty(path)
    header = list(keys)
    names = column_names(header)
    cells = pd.DataFrame(records, columns=header, dtype=object).set_axis(names, axis=1)
    return RawTable("jsonl", header, cells, path, encoding=encoding)


def _read_xlsx(path: Path, expected: Collection[str]) -> RawTable:
    title, rows = read_sheet(path, expected)
    if not rows:
        raise _empty(path)
    numbers = list(rows)
    numbers = numbers[find_header([rows[number] for number in numbers[:TOP_ROWS]], expected) :]
    width = max(len(rows[number]) for number in numbers)
    header, *body = ([*rows[number], *[None] * (width - len(rows[number]))] for number in numbers)
    cells = pd.DataFrame(body, columns=column_names(header), dtype=object)
    return RawTable("xlsx", header, cells, path, sheet=title, sheet_rows=numbers)


def open_parquet(path: Path) -> Any:
    from pyarrow.parquet import ParquetFile

    # Without a buffer, Arrow loads a whole row group's images at once.
    return ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


def _read_parquet(path: Path, expected: Collection[str]) -> RawTable:
    try:
        with open_parquet(path) as file:
            schema = file.schema_arrow
            check_width(len(schema))
            names = dict(zip(schema.names, column_names(schema.names), strict=True))
            binary = [column.name for column in schema if _holds_bytes(column.type)]
            plain = file.read([name for name in names if name not in binary])
            embedded = {names[name]: ImageColumn.from_cells(_stream(file, name), path.parent) for name in binary}
            cells = plain.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
            cells = cells.set_axis([names[name] for name in plain.column_names], axis=1)
            cells = cells if plain.num_columns else pd.DataFrame(index=range(file.metadata.num_rows))
    except pa.ArrowException as error:
        raise InputError(f"'{path}' is damaged or not a Parquet file. Export it again.") from error
    return RawTable("parquet", schema.names, cells, path, embedded, _class_names(schema))


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _stream(file: Any, column: str) -> Iterator[object]:
    for batch in file.iter_batches(batch_size=64, columns=[column], use_threads=False):
        yield from batch.column(0).to_pylist()


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if "names" in kind}
    except TypeError, KeyError, ValueError, AttributeError:
        return {}


_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), _read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_jsonl),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_xlsx),
}
TABLE_SUFFIXES = tuple(_READERS)
