"""CSV, TSV and JSON Lines: every byte stays, except those of the changed cells and the dropped lines."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from unswayed.data.delimited import Dialect, read_utf8, rows_with_ends
from unswayed.data.header import count_filled
from unswayed.data.tables import RawTable
from unswayed.review.rewriting import Edits, spliced

_JSON_TOKEN = re.compile(r"[^\s:,]")


@dataclass(frozen=True)
class _Cell:
    """A record, cut around one cell. Where the record lacks the cell, `before` makes room for it."""

    before: str
    text: str
    after: str


def rewrite_delimited(table: RawTable, edits: Edits, target: Path) -> list[str]:
    dialect = table.dialect or Dialect()
    cut = partial(_cut_delimited, position=table.columns.index(edits.column), dialect=dialect)
    return _rewrite(table, edits, target, partial(_delimited_records, dialect=dialect), cut)


def rewrite_jsonl(table: RawTable, edits: Edits, target: Path) -> list[str]:
    cut = partial(_cut_json, key=table.header[table.columns.index(edits.column)])
    return _rewrite(table, edits, target, _json_records, cut)


def _rewrite(
    table: RawTable,
    edits: Edits,
    target: Path,
    records: Callable[[bytes], Iterator[tuple[int, int]]],
    cut: Callable[[str], _Cell],
) -> list[str]:
    data, encoding = read_utf8(table.file)
    wanted = edits.rows
    spans = {row: span for row, span in enumerate(islice(records(data), max(wanted, default=0) + 1)) if row in wanted}
    cells = {row: cut(data[slice(*spans[row])].decode()) for row in {*edits.copied, *edits.copied.values()}}
    changes = [(*spans[row], b"") for row in edits.dropped]
    for row, model in edits.copied.items():
        changes.append((*spans[row], (cells[row].before + cells[model].text + cells[row].after).encode()))
    text = spliced(data, changes).decode()
    if encoding == "utf_16":  # The codec would write this machine's byte order.
        with table.file.open("rb") as file:
            text, encoding = "\ufeff" + text, "utf_16_be" if file.read(2) == codecs.BOM_UTF16_BE else "utf_16_le"
    target.write_bytes(text.encode(encoding))
    return []


def _delimited_records(data: bytes, dialect: Dialect) -> Iterator[tuple[int, int]]:
    rows = rows_with_ends(data, dialect, len(dialect.preamble.encode()))
    _, start = next(rows)
    for row, end in rows:
        if count_filled(row):
            yield start, end
        start = end


def _cut_delimited(record: str, position: int, dialect: Dialect) -> _Cell:
    mark, escaped = re.escape(dialect.delimiter), r"\\.|" if dialect.escape else ""
    quoted = rf'(?:"(?:{escaped}[^"]|"")*+")?' if dialect.quoted else ""
    padding = " *" * dialect.padded
    cells = list(
        islice(re.finditer(rf"(?s)(?:^|{mark}){padding}({quoted}(?:{escaped}[^{mark}\r\n])*+)", record), position + 1)
    )
    last, missing = cells[-1], position + 1 - len(cells)
    if missing:
        return _Cell(
            record[: last.end()] + (dialect.delimiter + " " * dialect.padded) * missing, "", record[last.end() :]
        )
    return _Cell(record[: last.start(1)], last[1], record[last.end() :])


def _json_records(data: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    for line in data.splitlines(keepends=True):
        if line.strip():
            yield start, start + len(line)
        start += len(line)


def _cut_json(record: str, key: str) -> _Cell:
    """Of repeated keys the last counts, as it does in reading."""
    decoder, close = json.JSONDecoder(), record.rindex("}")
    spans, end = [], record.index("{") + 1
    while token := _JSON_TOKEN.search(record, end, close):
        value, end = decoder.raw_decode(record, token.start())
        spans.append((value, token.start(), end))
    for (name, _, _), (_, start, end) in zip(spans[-2::-2], spans[::-2], strict=True):
        if name == key:
            return _Cell(record[:start], record[start:end], record[end:])
    return _Cell(f"{record[:close]}{', ' * bool(spans)}{json.dumps(key)}: ", "", record[close:])
