"""Features of any scale, width or sparsity, made fit for a small network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

_WIDEST, _REDUCED_WIDTH = 2560, 512
_SAMPLE_CELLS = 2**21
_MOST_DEVIATIONS = 50


@dataclass(frozen=True)
class Scaler:
    """Centres and scales, with missing values at the centre. Very wide rows keep their main directions only."""

    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    """[input width, reduced width], or empty."""

    @classmethod
    def fit(cls, features: Any, *, together: bool) -> Scaler:
        """`together` gives every column one scale, which keeps the geometry of an embedding."""
        rows, width = features.shape
        # A table's rare flags take more rows to notice than an embedding's scale does.
        count = min(rows, max(5000, _SAMPLE_CELLS * (1 if together else 8) // width))
        sample = features[np.sort(np.random.default_rng(0).choice(rows, count, replace=False))]
        directions = np.zeros((0, 0), np.float32)
        if width > _WIDEST:
            sample = _finite(sample)
            *_, axes = randomized_svd(sample, min(_REDUCED_WIDTH, count), n_iter=2, random_state=0)
            directions, together = np.ascontiguousarray(axes.T, np.float32), True
            sample = sample @ directions
        sample = _dense(sample).astype(np.float64)
        sample = sample if np.isfinite(sample).all() else np.ma.masked_invalid(sample)
        centre, scale = np.ma.filled(sample.mean(0), 0), np.ma.filled(sample.std(0), 0)
        if together:
            scale = np.full_like(scale, np.sqrt(np.mean(scale**2)))
        else:
            # Scaling a rare flag by its own small deviation would make it shout.
            span = np.ma.filled(sample.max(0) - sample.min(0), 0)
            is_flag = np.ma.filled(((sample == sample.max(0)) | (sample == sample.min(0))).all(0), False)
            scale = np.where(is_flag, span / 2, scale)
        return cls(centre, np.where(scale > 1e-12 * np.abs(centre), scale, np.inf), directions)

    def transform(self, features: Any, dtype: type = np.float32) -> np.ndarray:
        scaled: np.ndarray = np.empty((features.shape[0], len(self.centre)), dtype)
        step = max(1, 2**18 // scaled.shape[1])
        for start in range(0, len(scaled), step):
            rows = features[start : start + step]
            rows = _finite(rows) @ self.directions if self.directions.size else _dense(rows)
            kind = np.result_type(rows.dtype, np.float32)
            rows = (rows - self.centre.astype(kind)) * (1 / self.scale).astype(kind)
            scaled[start : start + step] = _finite(rows).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return scaled


def _dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else rows


def _finite(rows: Any) -> Any:
    if sparse.issparse(rows):
        rows = rows.astype(np.float32)
        rows.data = _finite(rows.data)
        return rows
    return rows if np.isfinite(rows).all() else np.nan_to_num(rows, posinf=0, neginf=0)
