"""Numbers and dates, through the reader that gives each column its table's context."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.data.reading import read_dataset, read_like
from unswayed.errors import InputError


def read(cells, **others):
    return read_dataset(pd.DataFrame({"x": cells, **others}), label=None)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", " -2e3 ", "+4", ".5"], [1.5, -2000, 4, 0.5]),
        (["1,5", "1.234,5", "1.234"], [1.5, 1234.5, 1234]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1\xa0234,5", "1 000", "2'000"], [1234.5, 1000, 2000]),
        (["$5", "-$1,000.50", "(3)", "7 €", "−2", "１２"], [5, -1000.5, -3, 7, -2, 12]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["3 kg", "4.5kg", "n/a"], [3, 4.5, np.nan]),
        (["1", "NA", "?", "#DIV/0!", "", None, "-", "2"], [1, *[np.nan] * 6, 2]),
        (["1", "inf", "NaN"], [1, np.inf, np.nan]),
        (pd.Series([10**400, 2], dtype=object), [np.inf, 2]),
        ([1.234, "2.5", None, 7], [1.234, 2.5, np.nan, 7]),
    ],
)
def test_spellings_of_numbers(cells, values):
    data = read(cells)
    assert (data.kinds, data.notes) == ({"x": "number"}, [])
    np.testing.assert_array_equal(data.cells["x"], values)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_any_amount_in_any_locale(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert read_like(cells, {"x": "number"}).cells["x"].tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ('x,y\n"1,234",1\n', 1234),
        ("x;y\n1,234;1\n", 1.234),
        ("x;y\n1.234;0,5\n", 1234),
        ("x;y\n1.234;0.5\n", 1.234),
        ("x\ty\n1,234\t0.5\n", 1234),
        ("x\ty\n1.234\t1\n", 1.234),
    ],
)
def test_the_table_settles_an_ambiguous_number(write, content, value):
    assert read_like(write(content), {"x": "number"}).cells["x"][0] == value


@pytest.mark.parametrize("content", ["x\ty\n1,234\t1\n", "x;y\n1.234;1\n"])
def test_an_ambiguous_number_is_not_guessed(write, content):
    with pytest.raises(InputError, match=r"'1.234' in column 'x' could have"):
        read_like(write(content), {"x": "number"})


def test_a_slip_among_numbers_is_missing_and_named():
    data = read(["5", "9", "about 7", "2", "8", "30"])
    assert data.cells["x"].isna().tolist() == [False, False, True, False, False, False]
    assert "'about 7' in row 2" in data.notes[0]


def test_mixed_units_are_not_taken_for_one():
    assert read(["3 kg", "4 g", "3 kg", "4 g"]).kinds == {"x": "category"}


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%d-%m-%Y"),
        *("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M"),
    ],
)
def test_spellings_of_dates(form):
    dates = pd.to_datetime(["2024-02-01", "1999-01-31", "2023-05-12"])
    data = read([*dates.strftime(form), None])
    assert (data.kinds, data.notes) == ({"x": "date"}, [])
    assert data.cells["x"].tolist() == [*dates, pd.NaT]


def test_time_zones_meet_in_utc():
    data = read(["2024-01-01T12:00:00+02:00", "2024-07-01 12:00:00-01:00"])
    assert data.cells["x"].tolist() == [pd.Timestamp("2024-01-01 10:00"), pd.Timestamp("2024-07-01 13:00")]


def test_day_and_month_are_settled_by_another_column_or_not_at_all():
    cells = ["01/02/2024", "03/04/2024"]
    assert read(cells, y=["01/31/2024", None]).cells["x"][0] == pd.Timestamp("2024-01-02")
    assert read(cells, y=["31/01/2024", None]).cells["x"][0] == pd.Timestamp("2024-02-01")
    with pytest.raises(InputError, match=r"'01/02/2024' in column 'x'.*year-month-day"):
        read(cells)


@pytest.mark.parametrize(("kind", "cell"), [("number", "red"), ("date", "45292")])
def test_a_column_of_another_kind_is_refused(kind, cell):
    with pytest.raises(InputError, match=f"'x' should hold {kind}s.*'{cell}' in row 0"):
        read_like([cell], {"x": kind})


@pytest.mark.parametrize("kind", ["number", "date", "category", "text"])
@pytest.mark.parametrize("empty", [None, np.nan, ""])
def test_an_empty_column_is_missing_values(kind, empty):
    assert read_like(pd.DataFrame({"x": [empty] * 2}), {"x": kind}).cells["x"].isna().tolist() == [True, True]
