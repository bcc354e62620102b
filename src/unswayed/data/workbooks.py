"""xlsx files: from a workbook to the filled rows of the sheet that holds the data."""

import re
import warnings
from collections.abc import Collection, Iterator
from html import unescape
from itertools import islice
from pathlib import Path
from typing import Any

from unswayed.data.header import TOP_ROWS, check_cells, count_expected, count_filled
from unswayed.data.limits import MAX_WORKBOOK_BYTES
from unswayed.errors import InputError

# Programs that write workbooks without calculating them leave out a formula's value.
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f[^>]*>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>')
_REFERENCE = re.compile(r"\b[A-Z]{1,3}\$?\d+\b")


def read_sheet(path: Path, expected: Collection[str]) -> tuple[str, dict[int, list]]:
    """The sheet's title, and its filled rows by their 1-based numbers."""
    from openpyxl.reader.excel import ExcelReader

    try:
        reader = ExcelReader(path, read_only=True, data_only=True)
        # The warnings are about styles and extensions, which are not read.
        with reader.archive as archive, warnings.catch_warnings(action="ignore"):
            if (size := sum(entry.file_size for entry in archive.infolist())) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"'{path}' unpacks to {size:,} bytes; the limit is {MAX_WORKBOOK_BYTES:,}. Save it as CSV."
                )
            reader.read()
            sheets = [sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=lambda sheet: _promise(sheet, expected))
            rows = dict(_filled_rows(sheet))
            _restore_formulas(rows, archive.read(sheet_part(reader, sheet.title)), path)
    except OSError, MemoryError, InputError:
        raise
    except Exception as error:  # The zip and XML layers report damage through many exception types.
        raise InputError(f"'{path}' is damaged, locked or not an xlsx workbook. Save it again as xlsx.") from error
    return sheet.title, dict(sorted(rows.items()))


def sheet_part(reader: Any, title: str) -> str:
    """The name of a sheet's XML within the archive."""
    return next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == title)


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list]]:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    filled = widest = 0
    for number, row in enumerate(sheet.values, 1):
        if count_filled(row):
            cells = list(row)
            while cells[-1] is None:  # Formatting alone can stretch a row to the sheet's edge.
                cells.pop()
            filled, widest = filled + 1, max(widest, len(cells))
            check_cells(filled, widest)
            yield number, cells


def _promise(sheet: Any, expected: Collection[str]) -> tuple[int, bool]:
    """How much a sheet looks like the one with the data."""
    top = [row for _, row in islice(_filled_rows(sheet), TOP_ROWS)]
    wide = [row for row in top if count_filled(row) > 1]
    return max((count_expected(row, expected) for row in wide or top), default=-1), len(wide) > 1


def _restore_formulas(rows: dict[int, list], xml: bytes, path: Path) -> None:
    """Without a value and without references, a formula is text that began with `=`."""
    from openpyxl.utils import coordinate_to_tuple

    for place, formula in _UNCALCULATED.findall(xml) if b"</f>" in xml else ():
        if _REFERENCE.search(text := "=" + unescape(formula.decode())):
            raise InputError(
                f"Cell {place.decode()} of '{path}' holds a formula that was never calculated. "
                "Open the file in a spreadsheet and save it."
            )
        number, column = coordinate_to_tuple(place.decode())
        row = rows.setdefault(number, [])
        row += [None] * (column - len(row))
        row[column - 1] = text
