"""Numbers as people type them: `1,234.5`, `1.234,5`, `1 234`, `$5`, `(5)`, `12%`, `3 kg`, `n/a`."""

import re
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unswayed.data.cells import matches, sample_columns
from unswayed.errors import InputError

MISSING = r"n\.?/?a\.?|na[nt]|<na>|null|none|nil|missing|unknown|\\n|[-–—?.]+|#[a-z/0]+[!?]?"

_TIDYING = (
    (r"^\((.*)\)$", r"-\1"),
    (r"^([-+−]?)\p{Sc} ?|\s?\p{Sc}$", r"\1"),
    ("−", "-"),
    (r"^\+", ""),
    (r"[ '’](\d{3})", r"\1"),
)
_CLEAR_POINT = re.compile(r"^-?0?\.|\.(?!\d{3}$)")
_WITH_UNIT = r"^(?P<number>.*\d) ?(?P<unit>[\pL%°][\pL%°/]{0,7})$"


def _form(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})"
    return rf"-?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)"


_GROUP_MARK = {".": ",", ",": "."}
_FORMS = {decimal: _form(decimal, group) for decimal, group in _GROUP_MARK.items()}


def are_numbers(text: pa.Array) -> np.ndarray:
    """Which cells are numbers under either decimal mark."""
    return matches(_tidy(text), "|".join(_FORMS.values()))


class NumberReader:
    """Reads the columns of one table. Where a column leaves `1,234` open, the rest of the table decides."""

    def __init__(self, table: pd.DataFrame, delimiter: str | None) -> None:
        self._table = table
        self._delimiter = delimiter

    def read(self, name: str, text: pa.Array) -> np.ndarray:
        """The cells as float64, with NaN for those that are no numbers."""
        with suppress(pa.ArrowInvalid):
            values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if _shows_decimal_point(text) or self._decimal_mark(name, text) == ".":
                return values
        text = _tidy(text)
        mark = self._decimal_mark(name, text)
        text = pc.if_else(matches(text, _FORMS[mark]), text, None)
        text = pc.replace_substring(pc.replace_substring(text, _GROUP_MARK[mark], ""), mark, ".")
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _decimal_mark(self, name: str, text: pa.Array) -> str:
        if not (marked := text.filter(matches(text, r"-?\d*[.,][\d.,]*\d(e[-+]?\d+)?"))):
            return "."
        if lead := _point_lead(marked) or self._point_lead_of_table:
            return "." if lead > 0 else ","
        example = marked[0].as_py()
        if self._delimiter == "," or ("." in example and self._delimiter != ";"):
            return "."
        if "," in example and self._delimiter == ";":
            return ","
        raise InputError(
            f"'{example}' in column '{name}' could have a decimal mark or a thousands separator. "
            "Save the table as a comma-separated file with decimal points."
        )

    @cached_property
    def _point_lead_of_table(self) -> int:
        columns = [text for text in sample_columns(self._table) if 2 * are_numbers(text).sum() > len(text)]
        return sum(_point_lead(_tidy(text)) for text in columns)


def _shows_decimal_point(text: pa.Array) -> bool:
    """A quick look at the first cells for a point that cannot separate thousands."""
    return any(cell and _CLEAR_POINT.search(cell) for cell in text[:50].to_pylist())


def _point_lead(text: pa.Array) -> int:
    """How many more cells are numbers with a decimal point than with a decimal comma."""
    return int(matches(text, _FORMS["."]).sum()) - int(matches(text, _FORMS[","]).sum())


def _tidy(text: pa.Array) -> pa.Array:
    """Drop what surrounds the digits. A unit goes only when the column has no second one."""
    if matches(text, r"[-\d.,]*").sum() + matches(text, MISSING).sum() >= len(text) - text.null_count:
        return text
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _TIDYING:
        text = pc.replace_substring_regex(text, pattern, replacement)
    parts = pc.extract_regex(text, _WITH_UNIT)
    if pc.count_distinct(pc.struct_field(parts, "unit")).as_py() == 1:
        return pc.coalesce(pc.struct_field(parts, "number"), text)
    return text
