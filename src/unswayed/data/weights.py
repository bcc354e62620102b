"""Which rows to train on, in what order and how often, so that a weight means what a repeated row does."""

from typing import Any

import numpy as np
from scipy import sparse

from unswayed.errors import InputError

# Whole weights become repeats while that costs little. Beyond ten, copies would pass for separate observations.
_MOST_REPEATS, _MOST_ADDED_ROWS = 10, 20_000
_BLOCK_CELLS = 2**17


class Reordered:
    """Stands for `matrix[rows]`, and is read in parts. A copy would double the memory that a large input takes."""

    ndim = 2

    def __init__(self, matrix: np.ndarray, rows: np.ndarray) -> None:
        self._matrix, self._rows, self.shape = matrix, rows, (len(rows), matrix.shape[1])

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return self._matrix[self._rows[rows]]


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    try:
        weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError("sample_weight must hold numbers, one per row.") from error
    if weights.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has shape {list(weights.shape)}. Give one weight for each of {rows:,} rows.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and at least 0. Give a row to leave out a weight of 0.")
    if not weights.any():
        raise InputError("Every sample_weight is zero. Give some rows a weight above 0.")
    return np.broadcast_to(weights, rows)


def training_rows(weights: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows of `order` that count, repeats included, and the weights that are left to apply to them."""
    rows = order[weights[order] > 0]
    kept = weights[rows]
    if (kept % 1 == 0).all() and kept.max() <= _MOST_REPEATS and kept.sum() - len(rows) <= _MOST_ADDED_ROWS:
        return rows.repeat(kept.astype(int)), None
    return rows, kept


def order_by_content(matrix: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An order of the rows that does not depend on the one that they came in, nor on whether they are sparse."""
    factors = np.random.default_rng(0).integers(0, 2**64, matrix.shape[1], np.uint64) | np.uint64(1)
    if sparse.issparse(matrix):
        hashes = sparse.csr_array((_bits(matrix.data), matrix.indices, matrix.indptr), matrix.shape) @ factors
    else:
        step = max(1, _BLOCK_CELLS // matrix.shape[1])
        hashes = np.concatenate([_bits(matrix[at : at + step]) @ factors for at in range(0, len(matrix), step)])
    return np.lexsort((weights, labels, hashes))


def _bits(values: np.ndarray) -> np.ndarray:
    """Integer sums are exact in any order, where equal rows' floating-point sums might differ."""
    with np.errstate(over="ignore"):
        # Adding 0 turns -0.0 into 0.0.
        return (values.astype(np.float32, copy=False) + np.float32(0)).view(np.uint32).astype(np.uint64)
