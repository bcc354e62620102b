import hashlib
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from unswayed.data.reading import read_dataset

ROWS = 120
RANDOM = np.random.default_rng(0)
LABELS = ["a"] * 60 + ["b"] * 60
SPARSE = RANDOM.choice(10**6, ROWS, replace=False)


def cycle(*values):
    return [values[row % len(values)] for row in range(ROWS)]


CASES = [
    ("age", RANDOM.integers(18, 90, ROWS), "number"),
    ("price", SPARSE, "number"),
    ("price", np.sort(SPARSE), "number"),
    ("paid", SPARSE, "number"),
    ("time", np.arange(ROWS) / 7, "number"),
    ("index", RANDOM.normal(size=ROWS), "number"),
    ("pipe ID", cycle(0.5, 0.75, 1.25), "number"),
    ("age", np.sort(RANDOM.integers(18, 60, ROWS)), "number"),
    ("room number", cycle(1, 2, 3), "number"),
    ("flag", cycle(1, None), "number"),
    ("colour", cycle("red", "dark green", None), "category"),
    ("member", cycle(True, False), "category"),
    ("children", cycle("1", "2", "3", "4", "5+"), "category"),
    ("answer", cycle("I do not agree at all", "I agree for the most part"), "category"),
    ("version", cycle("1.2.10", "1.3.11"), "category"),
    ("store_id", cycle(12, 13, 90), "category"),
    ("joined", pd.date_range("2020-01-01", periods=ROWS), "date"),
    ("review", [f"the {row}th visit was fine" for row in range(ROWS)], "text"),
    ("review", [f"the {row // 3}th visit was fine" for row in range(ROWS)], "text"),
    ("review", [f"这部电影很好看我看了{row // 3}遍" for row in range(ROWS)], "text"),
    ("surname", [f"Mc{chr(97 + row % 26)}{chr(97 + row // 26)}" for row in range(ROWS)], "text"),
    ("id", SPARSE, "id column"),
    ("ID", np.arange(ROWS) // 3, "id column"),
    ("PassengerId", SPARSE, "id column"),
    ("order_id", np.repeat(SPARSE[:40], 3), "id column"),
    ("Invoice No.", SPARSE, "id column"),
    ("n", np.arange(ROWS) + 1000, "id column"),
    ("n", RANDOM.permutation(2 * ROWS)[:ROWS], "id column"),
    ("sample", [f"S-{row:04}" for row in range(ROWS)], "id column"),
    ("digest", [hashlib.sha1(bytes(row)).hexdigest() for row in range(ROWS)], "id column"),
    ("", SPARSE, "saved index"),
    ("Unnamed: 0", np.arange(ROWS) % 60, "saved index"),
    ("__index_level_0__", SPARSE, "saved index"),
    ("country", cycle("NZ"), "constant"),
    ("year", cycle(2024), "constant"),
    ("remark", cycle(None), "empty"),
    ("label_text", ["first"] * 60 + ["second"] * 60, "repeats the label"),
    ("class", [0] * 60 + [1] * 60, "repeats the label"),
    ("copy", LABELS, "repeats the label"),
    ("cabin class", cycle("first", "second"), "category"),
    ("colour", ["red"] * 60 + ["blue"] * 60, "category"),
]


@pytest.mark.parametrize("through_csv", [False, True])
@pytest.mark.parametrize(("name", "cells", "verdict"), CASES, ids=[f"{case[0]}-{case[2]}" for case in CASES])
def test_kinds(write, name, cells, verdict, through_csv):
    frame = pd.DataFrame({name: cells, "other": cycle(0.5, 1.5, 4), "label": LABELS})
    data = read_dataset(write(frame.to_csv(index=False)) if through_csv else frame)
    assert (data.kinds | data.ignored) == {name or "Unnamed: 0": verdict, "other": "number"}
    assert list(data.cells) == list(data.kinds)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ([1, 2], "nested values"),
        ({"a": 1}, "nested values"),
        ({"bytes": b"RIFF", "path": "a.wav"}, "binary data"),
    ],
)
def test_cells_that_cannot_be_learned_from(tmp_path, cell, reason):
    frame = pd.DataFrame({"x": [cell] * 2, "size": [1, 5], "label": ["a", "b"]})
    frame.to_parquet(tmp_path / "data.parquet")
    assert read_dataset(frame).ignored == read_dataset(tmp_path / "data.parquet").ignored == {"x": reason}


def test_a_data_frames_own_types():
    steps = np.array(cycle(3, 1, 7))
    frame = pd.DataFrame(
        {
            "coded": pd.Categorical(steps),
            "nullable": pd.array(cycle(1, None, 4), dtype="Int8"),
            "arrow": pd.array(steps, dtype="float32[pyarrow]"),
            "sparse": pd.arrays.SparseArray(steps / 2),
            "decimal": cycle(Decimal("1.5"), None),
            "wait": pd.to_timedelta(steps, unit="h"),
            "zoned": pd.to_datetime(steps, unit="D", utc=True),
            "day": cycle(date(2024, 1, 2), date(2024, 2, 1), None),
        }
    )
    data = read_dataset(frame, label=None)
    assert list(data.kinds.values()) == ["category", *["number"] * 5, "date", "date"]
    first = ["3", 1, 3, 1.5, 1.5, 3 * 3600, pd.Timestamp("1970-01-04"), pd.Timestamp("2024-01-02")]
    assert data.cells.iloc[0].tolist() == first
