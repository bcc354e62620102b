import csv
import io
import json
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.data.reading import read_dataset
from unswayed.data.tables import read_table
from unswayed.errors import InputError

HEADER = ["size", "city", "label"]
ROWS = [
    [1.5, "Zürich", "café"],
    [20.25, "Rome, Lazio", "007"],
    [None, 'the "Big" Apple', "NA"],
    [3, "Zürich", None],
]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return stream.getvalue()


def assert_is_the_clean_table(path):
    data = read_dataset(path, kinds={"city": "category"})
    assert [(name.lower(), kind) for name, kind in data.kinds.items()] == [
        ("size", "number"),
        ("city", "category"),
    ]
    assert data.cells.iloc[:, 0].fillna(-1).tolist() == [1.5, 20.25, -1, 3]
    assert data.cells.iloc[:, 1].tolist() == [row[1] for row in ROWS]
    assert data.labels.fillna("").tolist() == ["café", "007", "NA", ""]
    assert (data.ids, data.ignored) == (["0", "1", "2", "3"], {})


CLEAN = as_csv()
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": as_csv(delimiter=";"),
    "decimal commas": as_csv(delimiter=";").replace(".", ","),
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "backslash escapes": CLEAN.replace('""', '\\"'),
    "windows line ends": as_csv(lineterminator="\r\n"),
    "old mac line ends": as_csv(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Survey of 2024, first wave\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "details above": "Exported,today\nLabel,survey\n" + CLEAN,
    "declared separator": "sep=;\n" + as_csv(delimiter=";"),
    "header case": CLEAN.replace("size,city,label", "SIZE,City ,Label"),
    "spaces after commas": CLEAN.replace(",", ", ").replace(",  Lazio", ", Lazio"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header only": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "last empty cell left off": CLEAN.replace("Zürich,\n", "Zürich\n"),
    "totals": CLEAN + "Total,24.75,\n",
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_ways_to_save_a_csv_file(write, way):
    assert_is_the_clean_table(write(SAVED_AS[way]))


@pytest.mark.parametrize("encoding", ["utf_8", "utf_8_sig", "utf_16", "cp1252"])
def test_encodings(write, encoding):
    path = write(CLEAN, "DATA.CSV", encoding)
    assert_is_the_clean_table(path)
    assert read_table(path).encoding == encoding


@pytest.mark.parametrize("last", ["Total,5,b\n", "Total,4,\nTotal,5,\n"])
def test_a_row_that_merely_says_total_is_data(write, last):
    assert read_dataset(write("brand,size,label\nShell,1,a\n" + last)).cells["size"].iloc[-1] == 5


def test_json_lines(write):
    records = ({key: cell for key, cell in zip(HEADER, row, strict=True) if cell} for row in ROWS)
    assert_is_the_clean_table(write("\r\n\r\n".join(map(json.dumps, records)), "data.jsonl", "utf_8_sig"))


def test_parquet(tmp_path):
    pd.DataFrame(ROWS, columns=HEADER).to_parquet(tmp_path / "data.parquet")
    assert_is_the_clean_table(tmp_path / "data.parquet")


def test_a_workbook_with_a_cover_sheet_a_title_and_gaps(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in (["Survey"], [], HEADER, ROWS[0], [], *ROWS[1:]):
        sheet.append([None, *row])
    book.save(tmp_path / "data.xlsx")
    assert_is_the_clean_table(tmp_path / "data.xlsx")
    table = read_table(tmp_path / "data.xlsx", ["label"])
    assert (table.sheet, table.sheet_rows) == ("Data", [3, 4, 6, 7, 8])


def test_the_raw_table_keeps_what_it_takes_to_write_it_back(write):
    table = read_table(write("Title\r\n\r\n;Label \r\n1,50; a \r\n"), ["label"])
    assert (table.header, table.cells.to_numpy().tolist()) == (["", "Label "], [["1,50", " a "]])
    assert (table.dialect.delimiter, table.dialect.newline, table.dialect.preamble) == (
        ";",
        "\r\n",
        "Title\r\n\r\n",
    )


def test_the_sniffer_finds_the_delimiter_without_expected_names(write):
    table = read_table(write("height, in m;weight\n1,5;60\n2;70,5\n3;80\n"))
    assert table.header == ["height, in m", "weight"]


def test_a_stray_quotation_mark_in_a_tsv_file_swallows_no_rows(write):
    table = read_table(write('text\tlabel\n"Go, he said\ta\nfine\tb\n"No" it is\ta\n', "data.tsv"), ["label"])
    assert table.cells["text"].tolist() == ['"Go, he said', "fine", '"No" it is']


def test_lines_of_a_single_column_are_not_split(write):
    table = read_table(write('text\nwell, yes; no\n"a, b"\none, two\n'), ["text"])
    assert table.cells["text"].tolist() == ["well, yes; no", "a, b", "one, two"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.lists(st.text('ab1 ,;\t|"\n\\é好', max_size=6), min_size=2, max_size=2), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, delimiter):
    rows = [[*row, "x"] for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        path.write_bytes(as_csv([HEADER, *rows], delimiter=delimiter).encode())
        assert read_table(path, ["label"]).cells.to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\ufeff\n \n", "is empty"),
        ("a.jsonl", "\n", "is empty"),
        ("a.csv", "size,label\n\n", "only a header"),
        ("a.csv", "size,label", "only a header"),
        ("a.csv", "size;kind\n1;a\n", "no label column 'label'.*Found: 'size', 'kind'.*--label"),
        ("a.csv", "size,label,label\n1,a,b\n", "Several columns"),
        ("a.csv", "size,label\n1,\n2,\n", "label column 'label'.* is empty"),
        ("a.csv", "size,label\n1,a\n2,5,b\n", "Line 3 .* 3 cells, but the header has 2"),
        ("a.csv", 'text,label\nx,a\n"open,b\ny,a\n', "Line 3 .* quotation mark"),
        ("a.csv", "text,label\nПривет как дела,хорошо\n".encode("cp1251"), "Save it as UTF-8"),
        ("a.csv", "size,label\n1,a\n".encode("utf_16_le"), "Save it as UTF-8|no label column"),
        ("a.jsonl", '{"label": 1}\n[1]\n', "Line 2 .* not a JSON object"),
        ("a.xlsx", "size,label\n", "not an xlsx workbook"),
        ("a.parquet", "size,label\n", "not a Parquet file"),
        ("a.pdf", "%PDF", "not a supported file type"),
        pytest.param("a.csv", f"text,label\n{'x' * 1_000_001},a\ny,b\n", "1,000,000", id="long cell"),
        pytest.param(
            "a.csv", "text,label\n" + "y,b\n" * 60 + "x" * 1_000_001 + ",a", "1,000,000", id="long cell later"
        ),
        pytest.param("a.csv", "x," * 20_000 + "label\n", "limit is 20,000", id="many columns"),
    ],
)
def test_refusals_are_one_line_that_names_the_cause(write, name, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_dataset(write(content, name))
    assert "\n" not in str(refusal.value)


def test_a_missing_path(tmp_path):
    with pytest.raises(InputError, match=r"no file or folder .*gone\.csv"):
        read_dataset(tmp_path / "gone.csv")
