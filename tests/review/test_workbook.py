import datetime
import re
from zipfile import ZipFile

import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

from unswayed.data.reading import read_dataset
from unswayed.review.applying import apply

DAY = datetime.datetime(2024, 1, 31)
ROWS = [
    ["Pets"],
    [],
    ["x", "label", "day"],
    [1.5, "cat", DAY],
    [2, "cat", DAY],
    [7, 5, DAY],
    [4, None, DAY],
    [9, 5, DAY],
    [3, "=A1", DAY],
]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["See the next sheet"])
    sheet = book.create_sheet("Pets & co")
    for row in ROWS:
        sheet.append(row)
    sheet["B4"].font, sheet["B9"].data_type = Font(bold=True), "s"
    sheet.merge_cells("A1:C1")
    return book


def values(path):
    return [list(row) for row in openpyxl.load_workbook(path, data_only=True).worksheets[1].values]


def edit_parts(path, change):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    change(parts)
    with ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)


def test_rows_close_up_and_types_styles_and_ranges_follow(book, decide, tmp_path):
    book.worksheets[1].add_table(Table(displayName="pets", ref="A3:C9"))
    book.worksheets[1].add_data_validation(DataValidation("list", '"cat,5"', sqref="B5:B9"))
    book.save(data := tmp_path / "a.xlsx")
    applied = apply(data, decide(data, {0: "5", 1: "drop", 3: "=A1", 4: "drop"}), tmp_path / "b.xlsx")
    assert values(applied.out)[2:] == [ROWS[2], [1.5, 5, DAY], ROWS[5], [4, "=A1", DAY], ROWS[8]] and not applied.notes
    cover, sheet = openpyxl.load_workbook(applied.out).worksheets
    assert sheet["B4"].font.bold and sheet["B6"].data_type == "s" and cover["A1"].value == "See the next sheet"
    assert (sheet.tables["pets"].ref, str(sheet.data_validations.dataValidation[0].sqref)) == ("A3:C7", "B5:B7")


def test_formulas_keep_their_saved_values_and_their_rows(book, decide, tmp_path):
    sheet, chart = book.worksheets[1], BarChart()
    for number, cell in enumerate(["twice", *["=0"] * 6], 3):
        sheet.cell(number, 4, cell)
    chart.add_data(Reference(sheet, 1, 4, 1, 9))
    sheet.add_chart(chart)
    book.save(data := tmp_path / "a.xlsx")

    def as_excel_saves_it(parts):
        def filled_down(cell):
            formula = '<f t="shared" ref="D4:D9" si="0">A4*2</f>' if cell[1] == "4" else '<f t="shared" si="0"/>'
            return f'<c r="D{cell[1]}">{formula}<v>{2 * ROWS[int(cell[1]) - 1][0]}</v></c>'

        name = "xl/worksheets/sheet2.xml"
        parts[name] = re.sub(r'<c r="D([4-9])".*?</c>', filled_down, parts[name])
        parts["xl/calcChain.xml"] = '<calcChain><c r="D4" i="2"/></calcChain>'
        entry = '<Override PartName="/xl/calcChain.xml" ContentType="application/xml"/></Types>'
        parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", entry)

    edit_parts(data, as_excel_saves_it)
    applied = apply(data, decide(data, {0: "drop", 1: "5"}), tmp_path / "b.xlsx")
    assert values(applied.out)[3:5] == [[None] * 4, [2, 5, DAY, 4]] and "emptied" in applied.notes[0]
    assert openpyxl.load_workbook(applied.out).worksheets[1]["D6"].value == "=A6*2"
    assert read_dataset(applied.out).cells["twice"].tolist() == [4, 14, 8, 18, 6]
    with ZipFile(data) as old, ZipFile(applied.out) as new:
        assert new.read("xl/charts/chart1.xml") == old.read("xl/charts/chart1.xml")
        assert "calcChain" not in str(new.namelist()) + new.read("[Content_Types].xml").decode()


def test_a_sheet_with_prefixed_tags_and_cells_without_addresses(book, decide, tmp_path):
    book.worksheets[1]["B7"] = "cat"
    book.save(data := tmp_path / "a.xlsx")

    def as_other_programs_save_it(parts):
        xml = re.sub(r'<c r="\w+"', "<c", parts["xl/worksheets/sheet2.xml"]).replace("xmlns=", "xmlns:x=")
        parts["xl/worksheets/sheet2.xml"] = re.sub(r"<(/?)(?=\w)", r"<\1x:", xml)

    edit_parts(data, as_other_programs_save_it)
    assert values(apply(data, decide(data, {0: "drop", 1: "5"}), tmp_path / "b.xlsx").out)[3:5] == [
        [2, 5, DAY],
        ROWS[5],
    ]


def test_text_that_a_library_saved_as_a_formula_stays_that_text(decide, tmp_path):
    pd.DataFrame({"x": [1.5, 2, 7, 4], "label": ["cat", "=1+1", "cat", "=1+1"]}).to_excel(data := tmp_path / "a.xlsx")
    out = apply(data, decide(data, {0: "=1+1", 3: "cat"}), tmp_path / "b.xlsx").out
    assert read_dataset(out).labels.tolist() == ["=1+1", "=1+1", "cat", "cat"]
