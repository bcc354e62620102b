"""Habits of spreadsheets, and tables that are larger than their files."""

import openpyxl
import pandas as pd
import pytest

from unswayed import InputError
from unswayed.data.reading import read_dataset, read_like

ROWS = "".join(f"{row * row}.5,2024-01-1{row},{'ab'[row % 2]}\n" for row in range(6))


def test_a_row_of_units_is_not_data(write):
    path = write(f"size,day,label\n$,-,\n{ROWS}")
    for dataset in read_dataset(path), read_like(path, {"size": "number"}):
        assert dataset.cells["size"].tolist()[:2] == [0.5, 1.5] and len(dataset) == 6 and "units" in dataset.notes[0]


@pytest.mark.parametrize("first", ["3,,", "n/a,?,", "lost,,a", "$3 or so,,", ",31 Jan 2024,", ',"Jan 31, 2024",'])
def test_a_sparse_first_row_is_data(first, write):
    assert len(read_dataset(write(f"size,day,label\n{first}\n{ROWS}"))) == 7


def test_text_among_a_sheets_numbers_settles_the_decimal_mark(tmp_path):
    cells = {"price": ["1,910.89", 12.5, 3, 8], "count": ["1,228", 7, 90, 4], "label": list("abab")}
    pd.DataFrame(cells).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_dataset(tmp_path / "a.xlsx").cells.iloc[0].tolist() == [1910.89, 1228]


def test_a_formula_that_was_never_calculated_is_named(tmp_path):
    pd.DataFrame({"x": [1, "=A2*2"], "label": ["a", "b"]}).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(InputError, match=r"Cell A3 .* never calculated"):
        read_dataset(tmp_path / "a.xlsx")


def test_a_stray_cell_counts_toward_the_limit_and_stray_formatting_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.data.header.MAX_CELLS", 1000)
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for row in [["x", "label"], [1.5, "a"], [7, "b"]]:
        book.active.append(row)
    book.active["XFD2"].number_format = "0.00"
    book.save(path)
    assert read_dataset(path).kinds == {"x": "number"}
    book.active["XFD2"] = "stray"
    book.save(path)
    with pytest.raises(InputError, match="over 1,000 cells in its 16,384 columns"):
        read_dataset(path)
    monkeypatch.setattr("unswayed.data.workbooks.MAX_WORKBOOK_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="unpacks to"):
        read_dataset(path)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_small_file_of_a_vast_table_is_refused(name, write):
    uneven = "label" + "".join(f",c{column}" for column in range(15_000)) + "\na,1" * 7000
    keyed = "".join(f'{{"label": "a", "key {row}": 1}}\n' for row in range(15_000))
    with pytest.raises(InputError, match="over 100,000,000 cells"):
        read_dataset(write(uneven if name == "a.csv" else keyed, name))
