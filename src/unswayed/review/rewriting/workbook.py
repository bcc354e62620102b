"""xlsx: one sheet's XML is edited in place.

Saving through a spreadsheet library would lose charts, pictures and the saved value of every formula.
"""

import posixpath
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from html import escape, unescape
from pathlib import Path
from zipfile import ZipFile

from openpyxl.formula.translate import Translator
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import column_index_from_string, get_column_letter

from unswayed.data.tables import RawTable
from unswayed.data.workbooks import sheet_part
from unswayed.review.rewriting import Edits, spliced

_PREFIX = rb"(?:\w+:)?"


def _element(name: bytes) -> re.Pattern[bytes]:
    return re.compile(
        rb"(?s)<(?P<tag>%b%b)(?P<attributes>(?:\s[^>]*?)?)(?:/>|>(?P<content>.*?)</(?P=tag)>)" % (_PREFIX, name)
    )


_ROW, _CELL, _FORMULA, _MERGE = map(_element, (b"row", b"c", b"f", b"mergeCell"))
# What points at rows from a place where it cannot be moved along with them.
_ANCHORED = re.compile(rb"<%b(f|hyperlink|drawing|legacyDrawing|pivotCache)[\s/>]" % _PREFIX)
_RULE = re.compile(rb"<%b(formula\d?|definedName(?![^>]*_xlnm))(\s[^>]*)?>[^<]*[A-Z]\$?\d" % _PREFIX)


def rewrite(table: RawTable, edits: Edits, target: Path) -> list[str]:
    reader = ExcelReader(table.file, read_only=True)
    with reader.archive as archive:
        reader.read_manifest()
        reader.read_workbook()
        sheet = sheet_part(reader, str(table.sheet))
        parts = {name: archive.read(name) for name in archive.namelist()}
        links = get_dependents(archive, get_rels_path(sheet)) if get_rels_path(sheet) in parts else []
        numbers = table.sheet_rows[1:]
        dropped = sorted(numbers[row] for row in edits.dropped)
        copied = {numbers[row]: numbers[model] for row, model in edits.copied.items()}
        has_formulas = any(_FORMULA.search(xml) for name, xml in parts.items() if "worksheets/" in name)
        can_close = bool(dropped) and _rows_can_move(parts, sheet, dropped[0])

        parts[sheet] = _edited(parts[sheet], table.columns.index(edits.column) + 1, copied, set(dropped))
        if can_close:
            for name in [sheet, *(link.target for link in links if link.Type.endswith("/table"))]:
                parts[name] = _closed_up(parts[name], dropped)
        if has_formulas:
            _recalculate_on_opening(parts, reader.parser.workbook_part_name)
        with ZipFile(target, "w") as copy:
            for entry in archive.infolist():
                if entry.filename in parts:
                    copy.writestr(entry, parts[entry.filename])
    if dropped and not can_close:
        return ["Dropped rows were emptied and not removed, since formulas or other content refer to the rows."]
    return []


def _attribute(element: re.Match[bytes], name: bytes) -> bytes | None:
    found = re.search(rb"""\s%b=["']([^"']*)""" % name, element["attributes"])
    return found and found[1]


def _rows(xml: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    number = 0
    for row in _ROW.finditer(xml):
        yield (number := int(_attribute(row, b"r") or number + 1)), row


def _cells(row: re.Match[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    column = 0
    for cell in _CELL.finditer(row.string, *row.span()):
        name = _attribute(cell, b"r")
        yield (column := column_index_from_string(name.decode().rstrip("0123456789")) if name else column + 1), cell


def _edited(xml: bytes, column: int, copied: dict[int, int], dropped: set[int]) -> bytes:
    """Dropped rows are left empty."""
    xml = _unshared(xml)
    wanted = {*copied, *copied.values(), *dropped}
    rows = {number: row for number, row in _rows(xml) if number in wanted}
    changes = [(*rows[number].span(), b'<%b r="%d"/>' % (rows[number]["tag"], number)) for number in dropped]
    for number, model_number in copied.items():
        cells, model = dict(_cells(rows[number])), dict(_cells(rows[model_number]))[column]
        old = cells.get(column)
        kind, style = _attribute(model, b"t"), _attribute(old or model, b"s")
        attributes = {b"r": f"{get_column_letter(column)}{number}".encode(), b"s": style, b"t": kind}
        start = b"".join(b' %b="%b"' % (name, value) for name, value in attributes.items() if value)
        value = _FORMULA.sub(b"", model["content"])
        # A formula that has no value is text that began with `=`.
        content = value if re.search(rb">[^<]", value) else model["content"]
        new = b"<%b%b>%b</%b>" % (model["tag"], start, content, model["tag"])
        if old is not None:
            changes.append((*old.span(), new))
        else:
            place = max(
                (cell.end() for at, cell in cells.items() if at < column), default=rows[number].start("content")
            )
            changes.append((place, place, new))
    return spliced(xml, changes)


def _unshared(xml: bytes) -> bytes:
    """A filled-down formula is stored in its first cell only, which may be about to go."""
    if b'"shared"' not in xml:
        return xml
    firsts: dict[bytes | None, Translator] = {}
    changes = []
    for number, row in _rows(xml):
        for column, cell in _cells(row):
            if (formula := _FORMULA.search(xml, *cell.span())) and _attribute(formula, b"t") == b"shared":
                place, family = f"{get_column_letter(column)}{number}", _attribute(formula, b"si")
                if formula["content"]:
                    firsts[family] = Translator("=" + unescape(formula["content"].decode()), place)
                text = escape(firsts[family].translate_formula(place)[1:], quote=False).encode()
                changes.append((*formula.span(), b"<%b>%b</%b>" % (formula["tag"], text, formula["tag"])))
    return spliced(xml, changes)


def _rows_can_move(parts: dict[str, bytes], sheet: str, first: int) -> bool:
    markup = (xml for name, xml in parts.items() if name.endswith(".xml"))
    if any(_ANCHORED.search(xml) or _RULE.search(xml) for xml in markup):
        return False
    ranges = (_attribute(merge, b"ref") or b"" for merge in _MERGE.finditer(parts[sheet]))
    return all(int(number) < first for merged in ranges for number in re.findall(rb"\d+", merged))


def _closed_up(xml: bytes, dropped: list[int]) -> bytes:
    """Remove the emptied rows, and renumber every row, cell and range below them."""
    gone = set(dropped)
    xml = spliced(xml, [(*row.span(), b"") for number, row in _rows(xml) if number in gone])

    def moved(span: re.Match[bytes]) -> bytes:
        first = int(span[1]) - bisect_left(dropped, int(span[1]))
        if span[3] is None:
            return b"%d" % first
        return b"%d%b%d" % (first, span[2], max(first, int(span[3]) - bisect_right(dropped, int(span[3]))))

    def renumbered(place: re.Match[bytes]) -> bytes:
        return place[1] + re.sub(rb"(\d+)(?:(:[A-Z]+)(\d+))?", moved, place[2])

    return re.sub(rb"""(<[^<>]*?\s(?:r|ref|sqref)=["'])([A-Z\d: ]+)""", renumbered, xml)


def _recalculate_on_opening(parts: dict[str, bytes], book: str) -> None:
    """Saved values may count the old labels. The list of formula cells may name one that is gone."""
    parts[book] = re.sub(rb"""\sfullCalcOnLoad=["']\w+["']""", b"", parts[book])
    parts[book] = re.sub(rb"<%bcalcPr\b" % _PREFIX, rb'\g<0> fullCalcOnLoad="1"', parts[book])
    if parts.pop(posixpath.join(posixpath.dirname(book), "calcChain.xml"), None) is not None:
        for name in "[Content_Types].xml", get_rels_path(book):
            parts[name] = re.sub(rb"<[^<>]*calcChain\.xml[^<>]*/>", b"", parts[name])
