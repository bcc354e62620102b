"""Dates as people type them: `2024-01-31`, `31.01.2024`, `1/31/24 5:00 PM`, `31 Jan 2024`."""

import warnings
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from unswayed.data.cells import matches, sample_columns
from unswayed.errors import InputError

_TIME = r"(,?[ T]+\d\d?:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m)? ?(z|utc|gmt)?([-+]\d\d:?(\d\d)?)?)?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|(19|20)\d\d-(0\d|1[012])"
# With points and a short year, only padded days and months count: `1.2.10` is a version.
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
_NAMED = rf"([a-z]{{3,9}},? )?({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ]\d\d(\d\d)?"
_PARTS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)"


def are_dates(text: pa.Array) -> np.ndarray:
    return matches(text, f"({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}){_TIME}")


def as_timestamps(dates: pd.Series, form: str | None = None) -> pd.Series:
    """Timestamps without a time zone. Those that had one are moved to UTC."""
    stamps = pd.to_datetime(dates, format=form, utc=True, errors="coerce")
    return stamps.dt.tz_localize(None).dt.as_unit("us")


class DateReader:
    """Reads the columns of one table. Where a column leaves `01/02/2024` open, the other columns decide."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def read(self, name: str, text: pa.Array) -> np.ndarray:
        """The cells as datetime64, with NaT for those that are no dates."""
        text = pc.if_else(are_dates(text), text, None)
        if matches(text, f"({_YEAR_LAST}){_TIME}").any():
            order = r"\3-\2-\1" if self._day_first(name, text) else r"\3-\1-\2"
            text = pc.replace_substring_regex(text, _PARTS, order)
            text = pc.replace_substring_regex(text, r"^([0-6]\d-\d)", r"20\1")
            text = pc.replace_substring_regex(text, r"^([7-9]\d-\d)", r"19\1")
        cells = text.to_pandas()
        stamps = as_timestamps(cells, "ISO8601")
        with warnings.catch_warnings(action="ignore"):
            left = cells[stamps.isna()].dropna()
            # One guessed format reads most columns at speed; "mixed" reads the rest cell by cell.
            for form in (guess_datetime_format(left.iloc[0]), "mixed") if len(left) else ():
                stamps = stamps.fillna(as_timestamps(cells[stamps.isna()].dropna(), form or "mixed"))
        return stamps.to_numpy()

    def _day_first(self, name: str, text: pa.Array) -> bool:
        if lead := _day_first_lead(text) or self._day_first_lead_of_table:
            return lead > 0
        for cell in text.filter(matches(text, r"\d\d?[-/]\d\d?[-/].*")).unique().to_pylist():
            first, second, *_ = cell.replace("/", "-").split("-")
            if int(first) != int(second):
                raise InputError(
                    f"'{cell}' in column '{name}' could have the day or the month first. "
                    "Write the dates as year-month-day, such as 2024-01-31."
                )
        return True  # Dates written with points have the day first everywhere.

    @cached_property
    def _day_first_lead_of_table(self) -> int:
        return sum(_day_first_lead(text) for text in sample_columns(self._table))


def _day_first_lead(text: pa.Array) -> int:
    """How many more dates can only have the day first than can only have the month first."""
    day, month = "(1[3-9]|2[0-9]|3[01])", "(0?[1-9]|1[012])"
    first, second = (
        int(matches(text, rf"{a}[-/.]{b}[-/.]\d\d(\d\d)?{_TIME}").sum()) for a, b in ((day, month), (month, day))
    )
    return first - second
