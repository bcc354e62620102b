"""What a column holds, and whether a model may learn from it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unswayed.data.cells import as_text, matches, name_key, sample_rows
from unswayed.data.columns import IMAGE_PATH, Column
from unswayed.data.dataset import Kind
from unswayed.data.dates import are_dates
from unswayed.data.images import UnreadableImage, image_size
from unswayed.data.numbers import MISSING, are_numbers

Unusable = Literal["id column", "saved index", "empty", "constant", "nested values", "binary data"]

_INDEX_NAME = re.compile(r"unnamed: \d+(\.\d+)?|index( level \d+)?|level \d+|idx|#|row( ?(names?|num|number|no))?")
_ID_NAME = re.compile(r"(.* )?(id|uid|uuid|guid|identifier)|id .*")
_SERIAL_NAME = re.compile(r"(.* )?(key|no\.?|nr\.?|number|serial|file|filename|file name)")
_LABEL_NAME = re.compile("label|class|target|categor")
_FEW = 20  # Up to this many distinct values are taken for a fixed set of choices.


def infer_kind(column: Column) -> Kind | Unusable:
    if holds_images(column):
        # Beside embedded images, a column of paths often just records where they once were.
        return "id column" if column.table.embedded and column.leads_nowhere else "image"
    if column.holds_files:
        return "binary data"
    if isinstance(column.first_object, Mapping | list | tuple | set | np.ndarray):
        return "nested values"
    is_typed = column.holds_numbers or column.holds_dates
    if not (column.cells.notna().any() if is_typed else len(column.sample)):
        return "empty"
    if role := _named_role(column):
        return role
    if _is_constant(column):
        return "constant"
    kind = _kind_of_values(column)
    if kind == "number" and _counts_rows(column.numbers):
        return "id column"
    if kind in ("number", "text") and _ID_NAME.fullmatch(_words(column.name)) and _could_be_ids(column):
        return "category"  # A store's id names the store: 12 is no closer to 13 than to 90.
    return "id column" if kind == "text" and _are_codes(column) else kind


def holds_images(column: Column) -> bool:
    if column.holds_numbers or column.holds_dates:
        return False
    if not column.holds_files:
        return 2 * matches(column.sample, IMAGE_PATH).sum() > len(column.sample)
    for row in sample_rows(len(column.images)):
        with suppress(UnreadableImage):
            return bool(image_size(column.images.read(row)))
    return False


def _named_role(column: Column) -> Unusable | None:
    """Recognise an id or a saved index by its name, unless the values speak against it."""
    name = _words(column.name)
    is_index, is_id = _INDEX_NAME.fullmatch(name), _ID_NAME.fullmatch(name)
    if not (is_index or is_id or _SERIAL_NAME.fullmatch(name)) or column.holds_files or column.holds_dates:
        return None
    if name == "id":
        return "id column"
    if not _could_be_ids(column):
        return None
    rows, distinct = len(column.text), pc.count_distinct(column.text).as_py()
    # Ids repeat where tables were stacked or rows were copied.
    if distinct == rows or ((is_index or is_id) and distinct > max(_FEW, rows / 5)):
        return "saved index" if is_index else "id column"
    return None


def repeats_labels(column: Column, labels: pd.Series, label_name: str) -> bool:
    """Whether a column is the label again, as `label_text` is. It would vouch for every wrong label."""
    named_alike = bool(_LABEL_NAME.search(_words(column.name))) or _words(label_name) in _words(column.name).split()
    if column.holds_numbers and not named_alike:
        return False

    def mirrors(rows: np.ndarray | slice) -> bool:
        pairs = pa.table([as_text(column.cells.iloc[rows]), as_text(labels.iloc[rows])], ["cell", "label"])
        pairs = pairs.drop_null()
        if not named_alike:
            return len(pairs) > 0 and pairs["cell"].equals(pairs["label"])
        distinct = len(pairs.group_by(["cell", "label"]).aggregate([]))
        return len(pairs) > distinct == len(pairs["cell"].unique()) == len(pairs["label"].unique())

    return mirrors(sample_rows(len(labels))) and mirrors(slice(None))


def _could_be_ids(column: Column) -> bool:
    """Fractions and sentences are not ids, whatever the column is called."""
    return not matches(column.sample, r"-?\d*[.,]\d*[1-9]\d*|(\S+ +){4}.+").any()


def _words(name: str) -> str:
    return name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _is_constant(column: Column) -> bool:
    """One value beside empty cells is not constant: it is a flag."""
    if column.holds_numbers or column.holds_dates:
        values = column.numbers if column.holds_numbers else column.cells.to_numpy()
        return bool((values == values[0]).all())
    return len(column.sample.unique()) == 1 == len(column.text.unique())


def _kind_of_values(column: Column) -> Kind:
    if column.holds_numbers or column.holds_dates:
        return "number" if column.holds_numbers else "date"
    if isinstance(column.cells.dtype, pd.CategoricalDtype):
        return "text" if _is_free_text(column.sample) and not are_numbers(column.sample).all() else "category"
    with suppress(pa.ArrowInvalid):  # The usual case, and much quicker to see.
        column.sample.cast(pa.float64())
        return "number"
    sample = column.sample.filter(~matches(column.sample, MISSING))
    if _mostly(sample, are_numbers(sample)):
        return "number"
    if _mostly(sample, are_dates(sample)):
        return "date"
    return "text" if _is_free_text(column.sample) else "category"


def _mostly(sample: pa.Array, fits: np.ndarray) -> bool:
    """Whether the other cells look like slips and placeholders, unlike `5+` beside 1, 2, 3 and 4."""
    strays = sample.filter(~fits)
    if len(strays) <= (len(sample) > 5):
        return bool(fits.any())
    few_strays = fits.mean() >= 0.9 or (fits.mean() >= 0.7 and len(strays.unique()) <= 3)
    return few_strays and len(sample.filter(fits).unique()) > _FEW


def _is_free_text(sample: pa.Array) -> bool:
    """The longer the cells, the more they may repeat and still be text."""
    distinct = len(sample.unique())
    words = 1 + pc.mean(pc.count_substring(sample, " ")).as_py()
    is_long = words >= 3 or pc.mean(pc.binary_length(sample)).as_py() >= 30  # Chinese has no spaces.
    if distinct > len(sample) / 2:
        return is_long or distinct > _FEW
    return words >= 8 or distinct > (max(_FEW, len(sample) / 20) if is_long else max(100, len(sample) / 4))


def _counts_rows(values: np.ndarray) -> bool:
    """Whether these are whole numbers that never repeat, packed too tightly for that to be chance."""
    head = values[:100]
    if len(values) < 5 or not (head == np.floor(head)).all() or not np.isfinite(values).all():
        return False
    if len(values) < _FEW:
        return bool((np.diff(values) == 1).all())
    repeats_by_chance = len(values) ** 2 / 2 / (np.ptp(values) + 1)
    return repeats_by_chance >= 10 and (values % 1 == 0).all() and len(pd.unique(values)) == len(values)


def _are_codes(column: Column) -> bool:
    """Whether cells are distinct codes such as `A-1042` or hashes, whose letters mean nothing."""
    coded = matches(column.sample, r"[\w.:/\\#{}-]*\d[\w.:/\\#{}-]*") & ~matches(column.sample, "https?:.*")
    return coded.mean() >= 0.9 and len(column.sample.unique()) >= 0.9 * len(column.sample)
