"""The classes of a data set: from labels as typed to the codes 0, 1, ... and back."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any, Self

import numpy as np
import pandas as pd

from unswayed.data.cells import cell_text, listed, spelling_key
from unswayed.data.limits import MAX_CLASSES
from unswayed.errors import InputError

UNLABELLED = -1
UNSEEN = -2

Label = str | int | float | bool


@dataclass
class Classes:
    """A class's code is its position in `names`."""

    names: list[Label]
    dtype: str = "object"  # of decoded labels
    notes: list[str] = field(default_factory=list, compare=False)

    @classmethod
    def infer(cls, labels: pd.Series) -> Self:
        """Find the classes. Of several spellings of one class, the most common becomes its name."""
        labels = pd.Series(labels)
        codes, values = _distinct(labels)
        spellings: dict[str, Counter[Label]] = defaultdict(Counter)
        for value, count in zip(values, np.bincount(codes[codes >= 0]).tolist(), strict=True):
            if key := _key(value):
                spellings[key][value] = count
        groups = {_usual_spelling(group): group for group in spellings.values()}
        sizes = {name: group.total() for name, group in groups.items()}
        _check_are_classes(sizes)
        names = sorted(groups, key=lambda name: (isinstance(name, str), name))
        notes = []
        if merged := [name for name in names if len(groups[name]) > 1]:
            examples = "; ".join(listed(sorted(groups[name], key=str), 4) for name in merged[:3])
            more = f"; and likewise in {len(merged) - 3:,} more classes" if len(merged) > 3 else ""
            notes.append(f"Spellings taken as one class: {examples}{more}.")
        if tiny := [name for name in names if sizes[name] <= 2]:
            notes.append(f"Classes with only one or two rows can hardly be learned or checked: {listed(tiny)}.")
        return cls(names, _dtype(labels, names), notes)

    def __len__(self) -> int:
        return len(self.names)

    def encode(self, labels: pd.Series) -> np.ndarray:
        """Codes as int64, with UNLABELLED for missing labels and UNSEEN for unknown ones."""
        codes, values = _distinct(pd.Series(labels))
        known = {_key(name): code for code, name in enumerate(self.names)} | {"": UNLABELLED}
        # Another format may have turned `007` into 7. That is forgiven unless it tells classes apart here.
        loose = {loose_key(name): code for code, name in enumerate(self.names)}
        loose = loose if len(loose) == len(self) else {}
        table = [known.get(_key(value), loose.get(loose_key(value), UNSEEN)) for value in values]
        return np.array([*table, UNLABELLED], dtype=np.int64)[codes]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Labels of the input's type. If there are negative codes, an object array with None for those."""
        codes = np.asarray(codes, dtype=np.int64)
        if (codes < 0).any():
            return np.array([*self.names, None], dtype=object)[np.maximum(codes, -1)]
        return np.array(self.names, dtype=self.dtype)[codes]

    @property
    def texts(self) -> list[str]:
        return [cell_text(name) for name in self.names]

    def to_json(self) -> dict[str, Any]:
        return {"names": list(self.names), "dtype": self.dtype}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(list(saved["names"]), saved["dtype"])


def _distinct(labels: pd.Series) -> tuple[np.ndarray, list[Label]]:
    """The distinct labels as Python values, and each row's position among them (-1 where missing)."""
    try:
        codes, values = pd.factorize(labels)
    except (TypeError, NotImplementedError) as error:
        raise InputError("Some labels are lists or objects. Give each row a single class.") from error
    plain = (value.item() if isinstance(value, np.generic) else value for value in values.tolist())
    return codes, [value if isinstance(value, Label) else cell_text(value) for value in plain]


def _key(label: Label) -> str:
    return spelling_key(cell_text(label))


def loose_key(label: Label) -> Decimal | str:
    """What survives a change of format, or a spreadsheet: `007` and `7`, or `TRUE` and `1`, share it."""
    key = _key(label).lower()
    number = _as_number({"true": "1", "false": "0"}.get(key, key))
    return key if number is None else number


def _as_number(label: Label) -> Decimal | None:
    try:
        number = Decimal(str(label).replace(",", "."))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _usual_spelling(counts: Counter[Label]) -> Label:
    return min(counts, key=lambda label: (-counts[label], len(str(label)), str(label)))


def _dtype(labels: pd.Series, names: list[Label]) -> str:
    stored = getattr(labels.dtype, "numpy_dtype", labels.dtype)
    if isinstance(stored, np.dtype) and stored.kind in "biuf":
        return stored.name
    is_uniform = len({type(name) for name in names}) == 1 and not isinstance(names[0], str)
    return np.array(names).dtype.name if is_uniform else "object"


def _check_are_classes(sizes: dict[Label, int]) -> None:
    names, rows = list(sizes), sum(sizes.values())
    if not names:
        raise InputError("No row has a label. Label some rows of at least two classes.")
    if len(names) == 1:
        raise InputError(f"The labels hold only one class, {listed(names)}. A classifier needs at least two.")
    singles = sum(size == 1 for size in sizes.values())
    if _are_measurements(names, singles):
        raise InputError(
            f"The labels are continuous numbers ({listed(names, 3)}), which calls for regression. "
            "Group them into classes, or name another label column."
        )
    if singles == rows or singles > max(50, 0.9 * rows):
        raise InputError(
            f"{'Every' if singles == rows else 'Nearly every'} row has a label of its own "
            f"({listed(names, 3)}), so these are not classes. Name another label column."
        )
    if len(names) > MAX_CLASSES:
        raise InputError(f"There are {len(names):,} classes; the limit is {MAX_CLASSES:,}. Merge or remove some.")


def _are_measurements(names: list[Label], singles: int) -> bool:
    """Half-star ratings and class numbers are classes. Prices and weights are not."""
    numbers = [float(number) for name in names if (number := _as_number(name)) is not None]
    if len(numbers) < 0.95 * len(names):
        return False
    mostly_single = singles > len(names) / 2
    if not all(number.is_integer() for number in numbers):
        return len(names) > 20 or mostly_single
    return len(names) > 50 and mostly_single and max(numbers) - min(numbers) > 2 * len(names)
