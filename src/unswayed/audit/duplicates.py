"""Rows whose inputs are the same, or nearly so."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Near copies lie at under this share of the mean squared distance between two rows.
_NEAR = 0.03
_MOST_COPIES = 10
_SKETCH_WIDTH, _SORTS, _BITS = 64, 12, 24
_BLOCK = 8192


def looks_embedded(array: np.ndarray) -> bool:
    """Whether rows are an encoder's features and not a table's cells: all of one length, or wide and dense."""
    if array.ndim != 2 or array.shape[1] < 64:
        return False
    sample = array[:: max(1, len(array) // 256)]
    distinct = (np.diff(np.sort(sample, axis=0), axis=0) != 0).sum(0)
    dense_columns, lengths = (distinct >= len(sample) / 20 + 2).sum(), np.linalg.norm(sample, axis=1)
    return bool(dense_columns >= (64 if lengths.std() < 0.005 * lengths.mean() else 256))


def copy_groups(*arrays: np.ndarray, embedded: bool | None = None) -> np.ndarray:
    """A group number for each row of the arrays, taken end to end. Time grows as rows x log(rows).

    Near copies are sought only among embeddings. In a table, rows that differ a little are different rows.
    """
    exact = pd.factorize(np.fromiter((hash(row.tobytes()) for array in arrays for row in array), np.int64))[0]
    if not (looks_embedded(arrays[0]) if embedded is None else embedded):
        return exact
    distinct = np.unique(exact, return_index=True)[1]
    return _linked(len(distinct), *_near_pairs(_sketch(arrays, distinct)))[exact]


def apart(copies: np.ndarray, groups: np.ndarray | None, *, embedded: bool) -> np.ndarray:
    """The groups whose rows must not vouch for each other: copies, joined with the user's own groups."""
    sizes = np.bincount(copies)[copies]
    # In a table of a few categories, many equal rows are separate observations.
    common = sizes > (len(copies) / 20 + _MOST_COPIES if embedded else _MOST_COPIES)
    copies = np.where(common, len(copies) + np.arange(len(copies)), copies)
    return copies if groups is None else _merged(copies, groups)


def _merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps together what either does."""
    first, second = pd.factorize(first)[0], pd.factorize(second)[0] + len(first)
    return _linked(2 * len(first), first, second)[first]


def conflicting_copies(groups: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each group that holds more than one label."""
    rows = pd.DataFrame({"group": groups, "label": labels})[labels >= 0]
    rows = rows[rows.duplicated("group", keep=False)]
    rows = rows[rows.groupby("group")["label"].transform("nunique") > 1]
    return [rows.index.to_numpy()[places] for places in rows.groupby("group").indices.values()]


def copies_across(train: np.ndarray, test: np.ndarray) -> list[tuple[int, int]]:
    """(training row, test row) for each test row that has a copy in training."""
    own, other = np.split(copy_groups(train, test), [len(train)])
    groups, first_rows = np.unique(own, return_index=True)
    copied = np.flatnonzero(np.isin(other, groups))
    return list(zip(first_rows[np.searchsorted(groups, other[copied])].tolist(), copied.tolist(), strict=True))


def _sketch(arrays: tuple[np.ndarray, ...], rows: np.ndarray) -> np.ndarray:
    """A random projection of these ascending rows, which keeps distances to within about a tenth."""
    directions = np.random.default_rng(0).standard_normal((arrays[0].shape[1], _SKETCH_WIDTH), np.float32)
    blocks = (array[start : start + _BLOCK] for array in arrays for start in range(0, len(array), _BLOCK))
    sketch, start = np.empty((len(rows), _SKETCH_WIDTH), np.float32), 0
    for block in blocks:
        own = slice(*np.searchsorted(rows, [start, start + len(block)]))
        sketch[own] = block[rows[own] - start] @ directions
        start += len(block)
    sketch -= sketch.mean(0, dtype=float)
    return sketch


def _near_pairs(sketch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort by the sides of random planes, several times over, and compare rows that land next to each other."""
    generator, limit = np.random.default_rng(1), _NEAR * 2 * np.einsum("ij,ij->i", sketch, sketch).mean()
    pairs = []
    for _ in range(_SORTS):
        sides = sketch @ generator.standard_normal((_SKETCH_WIDTH, _BITS), np.float32) > 0
        order = np.argsort(sides @ 2 ** np.arange(_BITS, dtype=np.float32))
        for start in range(0, len(order), _BLOCK):
            gaps = np.diff(sketch[order[start : start + _BLOCK + 1]], axis=0)
            near = start + np.flatnonzero(np.einsum("ij,ij->i", gaps, gaps) < limit)
            pairs.append((order[near], order[near + 1]))
    first, second = np.concatenate(pairs, axis=1)
    return first, second


def _linked(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(first), bool), (first, second)), (count, count)), False)[1]
