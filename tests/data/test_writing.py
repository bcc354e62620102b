import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.data.writing import write_csv
from unswayed.errors import InputError


def written(frame):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(frame, Path(folder) / "out.csv")
        with (Path(folder) / "out.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))


def test_types():
    frame = pd.DataFrame(
        {
            "flagged": [True, False],
            "given": pd.Series([True, None], dtype=object),
            "mixed": pd.Series([-1, "é"], dtype=object),
            "count": pd.Series([None, 2], dtype="Int64"),
            "p": np.array([0.1, np.nan], dtype=np.float32),
            "class": pd.Categorical(["a", None]),
        }
    )
    rows = [["true", "true", "-1", "", "0.1", "a"], ["false", "", "é", "2", "", ""]]
    assert written(frame) == [list(frame), *rows]
    assert written(frame[:0]) == [list(frame)]


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1\n+A1", '=HYPERLINK("x")'])
def test_formulas_stay_text(cell):
    assert written(pd.DataFrame({cell: [cell]})) == [[f"'{cell}"], [f"'{cell}"]]


@pytest.mark.parametrize("cell", ["-1", "+1", "<=50K", "-0.5", "-1e-3", "-", "+", "007", "a=b", "<script>", ""])
def test_ordinary_labels_stay_as_typed(cell):
    assert written(pd.DataFrame({"label": [cell]})) == [["label"], [cell]]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.text('a ,;"\r\n\té'), min_size=2, max_size=2), max_size=5))
def test_the_csv_module_reads_it_back(rows):
    assert written(pd.DataFrame(rows, columns=["a", "b"])) == [["a", "b"], *rows]


def test_a_failure_leaves_the_old_file_alone(write, tmp_path):
    class Unprintable:
        def __str__(self):
            raise KeyboardInterrupt

    path = write("old")
    with pytest.raises(KeyboardInterrupt):
        write_csv(pd.DataFrame({"a": [Unprintable()]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_unwritable_path_is_named(write):
    with pytest.raises(InputError, match=r"Cannot write .*out\.csv"):
        write_csv(pd.DataFrame({"a": [1]}), write("a file") / "out.csv")
