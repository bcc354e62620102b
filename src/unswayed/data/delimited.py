"""CSV and TSV files: from bytes to a header and cells, with the dialect that was found."""

import codecs
import csv
import io
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from unswayed.data.header import TOP_ROWS, check_cells, check_width, count_expected, count_filled, find_header
from unswayed.data.limits import MAX_CELL_LENGTH
from unswayed.errors import InputError

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\x1f"  # A delimiter that text does not hold, so that every line is one cell.
# In order of trust. Given more code pages to choose from, the detector misreads ordinary Western text.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GIBBERISH = 0.5
_SNIFFED_CHARACTERS = 20_000


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    padded: bool = False  # a space follows each delimiter
    quoted: bool = True  # False where quotation marks are ordinary characters
    escape: str | None = None  # a backslash, where inner quotation marks are not doubled
    newline: str = "\n"
    preamble: str = ""  # everything above the header, as it stands

    def reader(self, lines: Iterator[str]) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=self.padded,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            escapechar=self.escape,
        )


def read_utf8(path: Path) -> tuple[bytes, str]:
    """A text file as UTF-8 without a byte-order mark, and the codec that would write it as it was."""
    from charset_normalizer import from_bytes

    data = path.read_bytes()
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    match = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _GIBBERISH):
        raise InputError(f"'{path}' is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if match.encoding == "utf_8":
        return data.removeprefix(codecs.BOM_UTF8), "utf_8_sig" if match.bom else "utf_8"
    return str(match).encode(), match.encoding


def parse_delimited(data: bytes, expected: Collection[str], path: Path) -> tuple[list[str], pa.Table, Dialect]:
    """The header, every cell below it as a string, and the dialect."""
    try:
        dialect = Dialect(_find_delimiter(data, expected), padded=True)
        rows, ends = _top_rows(data, dialect)
        at = find_header(rows, expected)
        header, start, body = rows[at], ends[at - 1] if at else 0, ends[at]
        check_width(len(header))
        line = data[start:body].decode()
        dialect = replace(
            dialect,
            padded=line.count(dialect.delimiter + " ") >= max(1, len(header) - 1),
            newline=line[len(line.rstrip("\r\n")) :] or "\n",
            preamble=data[:start].decode(),
        )
        dialect = _with_quoting(data, start, dialect, path)
        return header, _read_body(data, body, len(header), dialect, path), dialect
    except csv.Error as error:
        raise InputError(
            f"'{path}' has a cell of over {MAX_CELL_LENGTH:,} characters, which is the limit. "
            "Shorten it, or close its quotation mark."
        ) from error


def _lines(data: bytes, start: int = 0) -> io.TextIOWrapper:
    stream = io.BytesIO(data)
    stream.seek(start)
    return io.TextIOWrapper(stream, encoding="utf-8", newline="")


def _line_number(data: bytes, offset: int) -> int:
    return 1 + (data.count(b"\n", 0, offset) or data.count(b"\r", 0, offset))


def rows_with_ends(data: bytes, dialect: Dialect, start: int = 0) -> Iterator[tuple[list[str], int]]:
    """Each row from the offset `start` on, and the offset at which it ends."""
    offset = start

    def counted_lines() -> Iterator[str]:
        nonlocal offset
        for line in _lines(data, start):
            offset += len(line.encode())
            yield line

    for row in dialect.reader(counted_lines()):
        yield row, offset


def _top_rows(data: bytes, dialect: Dialect) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the offset at which each one ends."""
    rows, ends = [], []
    with suppress(csv.Error):  # An overlong cell is refused when the whole file is read.
        for row, end in islice(rows_with_ends(data, dialect), TOP_ROWS):
            rows.append(row)
            ends.append(end)
    return rows or [[]], ends or [0]


def _find_delimiter(data: bytes, expected: Collection[str]) -> str:
    """The delimiter under which the expected names appear. The sniffer decides what that leaves open."""
    first_line = _lines(data).readline(_SNIFFED_CHARACTERS)
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?\s*', first_line):
        return declared[1]
    scores = {}
    for delimiter in _DELIMITERS:
        rows, _ = _top_rows(data, Dialect(delimiter, padded=True))
        header = rows[find_header(rows, expected)]
        scores[delimiter] = (count_expected(header, expected), len(header) > 1)
    named, split = best = max(scores.values())
    if named and not split:
        return _ONE_COLUMN
    candidates = [delimiter for delimiter, score in scores.items() if score == best]
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Detector

    sniffed = Detector().detect(_lines(data).read(_SNIFFED_CHARACTERS), delimiters=candidates)
    return sniffed.delimiter if sniffed and sniffed.delimiter in candidates else candidates[0]


def _with_quoting(data: bytes, start: int, dialect: Dialect, path: Path) -> Dialect:
    """Check the quotation marks first, since a parser would let a stray one swallow the rows after it."""
    if data.find(b'"', start) < 0:
        return dialect
    mark = re.escape(dialect.delimiter)
    at_start = rf"(?<![^{mark}\r\n])" + (rf"|(?<={mark} )|(?<=  )" if dialect.padded else "")
    stops = []
    for escape, inside in ((None, '[^"]++|""'), ("\\", r'[^"\\]++|\\.')):
        well_quoted = rf'(?s)(?:[^"]++|(?:{at_start})"(?:{inside})*+" *+(?![^{mark}\r\n])|(?!{at_start})")*+'
        match = re.compile(well_quoted.encode()).match(data, start)
        stops.append(match.end() if match else start)
        if stops[-1] == len(data):
            return replace(dialect, escape=escape)
    if dialect.delimiter in ("\t", _ONE_COLUMN):
        return replace(dialect, quoted=False)
    raise InputError(
        f"Line {_line_number(data, max(stops))} of '{path}' has a quotation mark that does not enclose a "
        "whole cell. Put the cell in quotation marks and double those inside it."
    )


def _read_body(data: bytes, start: int, width: int, dialect: Dialect, path: Path) -> pa.Table:
    names = [str(position) for position in range(width)]
    if not dialect.padded:
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(data)[start:]),
                pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char='"' if dialect.quoted else False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
    # Arrow is many times faster, but reads neither padded cells nor rows of uneven length.
    check_cells(_line_number(data, len(data)), width)
    schema = pa.schema(dict.fromkeys(names, pa.large_string()))
    rows = _even_rows(data, start, width, dialect, path)
    batches = iter(lambda: list(islice(rows, 10_000)), [])
    return pa.Table.from_batches((pa.record_batch(list(zip(*b, strict=True)), schema) for b in batches), schema)


def _even_rows(data: bytes, start: int, width: int, dialect: Dialect, path: Path) -> Iterator[list[str]]:
    reader = dialect.reader(_lines(data, start))
    for row in reader:
        if len(row) > width and count_filled(row[width:]):
            line = _line_number(data, start) + reader.line_num - 1  # type: ignore[attr-defined]
            raise InputError(
                f"Line {line} of '{path}' has {len(row)} cells, but the header has {width}. "
                f"Put cells that hold {dialect.delimiter!r} in quotation marks."
            )
        yield row if len(row) == width else (row + [""] * width)[:width]
