"""Numbers, dates and categories as one float32 matrix that suits linear models, networks and trees alike."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from unswayed.data.cells import cell_text, sample_rows, spelling_key
from unswayed.data.dataset import Kind

MAX_LEVELS = 100  # one-hot columns for the most common values of a category
LINEAR_RANGE = 3.0  # standard deviations, beyond which values grow logarithmically
_CYCLE_DAYS = (365.2425, 7.0, 1.0)
_BLOCK_CELLS = 1 << 23
_LARGEST = np.finfo(np.float64).max

# Each part turns its column into one array (`values`), then writes slices of that as [width, rows] (`fill`).


@dataclass(frozen=True)
class _Number:
    centre: float
    scale: float
    marks_missing: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        is_finite = np.isfinite(values)
        marks_missing = not is_finite.all()
        finite = values[is_finite] if marks_missing else values
        if len(finite) == 0:
            return cls(0.0, 1.0, marks_missing)
        # The outer hundredths are pulled in, so that a typing slip cannot flatten all other values.
        sample = finite[sample_rows(len(finite), 20_000)]
        low, high = np.quantile(sample, 0.01, method="higher"), np.quantile(sample, 0.99, method="lower")
        usual = np.clip(sample, low, high) if low < high else finite
        if usual.min() == usual.max():
            return cls(float(usual[0]), 1.0, marks_missing)
        size = np.abs(usual).max()  # Dividing by it keeps the squares finite.
        return cls(float(np.mean(usual / size) * size), float(np.std(usual / size) * size) or 1.0, marks_missing)

    @property
    def width(self) -> int:
        return 1 + self.marks_missing

    @staticmethod
    def values(column: pd.Series) -> np.ndarray:
        return column.to_numpy(dtype=np.float64)

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        missing = ~np.isfinite(values)
        with np.errstate(over="ignore"):
            scores = (values - self.centre) / self.scale
        scores[missing] = 0
        far = np.flatnonzero(np.abs(scores) > LINEAR_RANGE)
        excess = np.minimum(np.abs(scores[far]), _LARGEST) - LINEAR_RANGE
        scores[far] = np.copysign(LINEAR_RANGE + np.log1p(excess), scores[far])
        out[0] = scores
        out[1 : 1 + self.marks_missing] = missing


@dataclass(frozen=True)
class _Date(_Number):
    """The date as a number is the trend. Each cycle in which training dates vary adds a sine and cosine."""

    cycles: list[float]

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        days = values[np.isfinite(values)]
        cycles = [cycle for cycle in _CYCLE_DAYS if len(days) and np.ptp(days % cycle) > 1e-6]
        return cls(**asdict(_Number.fit(values)), cycles=cycles)

    @property
    def width(self) -> int:
        return super().width + 2 * len(self.cycles)

    @staticmethod
    def values(column: pd.Series) -> np.ndarray:
        return (column.to_numpy(dtype="datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        super().fill(values, out)
        angles = 2 * np.pi * values / np.array(self.cycles)[:, None]
        out[super().width :] = np.nan_to_num(np.concatenate([np.sin(angles), np.cos(angles)]))


@dataclass(frozen=True)
class _Category:
    """Missing is a level of its own. Rare and unseen values share a last column, if training had any."""

    levels: list[str]
    has_rare: bool

    @classmethod
    def fit(cls, column: pd.Series) -> Self:
        codes, keys = _spellings(column)
        counts: Counter[str] = Counter()
        for key, count in zip(keys, np.bincount(codes).tolist(), strict=True):
            counts[key] += count
        common = sorted((key for key in counts if counts[key] > 1), key=lambda key: (-counts[key], key))
        levels = sorted(common[:MAX_LEVELS])
        return cls(levels, len(levels) < len(counts))

    @property
    def width(self) -> int:
        return len(self.levels) + self.has_rare

    def values(self, column: pd.Series) -> np.ndarray:
        codes, keys = _spellings(column)
        positions = {level: position for position, level in enumerate(self.levels)}
        return np.array([positions.get(key, len(positions)) for key in keys], dtype=np.int16)[codes]

    def fill(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:] = values == np.arange(self.width, dtype=np.int16)[:, None]


def _spellings(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return codes, [spelling_key(cell_text(value)) for value in distinct.tolist()]


_PARTS: dict[str, type[_Number | _Category]] = {"number": _Number, "date": _Date, "category": _Category}
_KINDS = {part: kind for kind, part in _PARTS.items()}


@dataclass(frozen=True)
class TableEncoder:
    """Encodes the number, date and category columns of a data set's cells, in their order."""

    parts: dict[str, _Number | _Category]

    @classmethod
    def fit(cls, cells: pd.DataFrame, kinds: Mapping[str, Kind]) -> Self:
        parts: dict[str, _Number | _Category] = {}
        for name, kind in kinds.items():
            if kind == "category":
                parts[name] = _Category.fit(cells[name])
            elif kind in ("number", "date"):
                part = _Date if kind == "date" else _Number
                parts[name] = part.fit(part.values(cells[name]))
        return cls(parts)

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts.values())

    def transform(self, cells: pd.DataFrame) -> np.ndarray:
        """Finite float32 features, [rows, width]."""
        columns = [(part, part.values(cells[name])) for name, part in self.parts.items()]
        features = np.empty((len(cells), self.width), dtype=np.float32)
        # Writing whole columns into a row-major matrix would miss the processor's cache at every cell.
        step = max(1000, _BLOCK_CELLS // max(1, self.width))
        for start in range(0, len(cells), step):
            rows = slice(start, start + step)
            block, at = np.empty(features[rows].shape[::-1], dtype=np.float32), 0
            for part, values in columns:
                part.fill(values[rows], block[at : at + part.width])
                at += part.width
            features[rows] = block.T
        return features

    def to_json(self) -> dict[str, Any]:
        parts = self.parts.items()
        return {"columns": [{"name": name, "kind": _KINDS[type(part)], "state": asdict(part)} for name, part in parts]}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls({column["name"]: _PARTS[column["kind"]](**column["state"]) for column in saved["columns"]})
