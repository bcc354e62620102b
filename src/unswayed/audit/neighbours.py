"""Rows that resemble a given row, and rows that resemble none. Time grows with the rows, never with their square."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from unswayed.audit.duplicates import looks_embedded

_MOST_COMPARED, _NUMBERS_AT_ONCE = 5000, 2_000_000
_PIXELS_ACROSS, _MOST_WIDTH = 16, 512
# A misfit's log distance lies this many interquartile ranges above the third quartile. Cells have longer tails.
_FENCE_FOR_EMBEDDINGS, _FENCE_FOR_CELLS = 1.75, 3.0
_LEAST_ROWS, _LEAST_SPREAD, _COMPANY = 50, 0.15, 20


def are_comparable(features: np.ndarray | None) -> bool:
    """Token ids are not."""
    return features is not None and features.ndim in (2, 4) and features.dtype != object and features.size > 0


def similar_rows(
    features: np.ndarray, rows: np.ndarray, wanted: np.ndarray, labels: np.ndarray, count: int
) -> np.ndarray:
    """For each of `rows`, the nearest other rows whose label is its `wanted` one: [rows, count], padded with -1.

    A large class is searched in a sample. Rows with a negative label are never offered.
    """
    found = np.full((len(rows), count), -1)
    order = np.argsort(labels, kind="stable")
    in_order = labels[order]
    for label in np.unique(wanted[wanted >= 0]):
        members = order[slice(*np.searchsorted(in_order, [label, label + 1]))]
        asking = wanted == label
        found[asking] = _nearest(features, rows[asking], _sample(members), count)
    return found


def misfits(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The rows that lie far from the centre of every class, the furthest first. `classes` are best guesses.

    Distances are Mahalanobis distances under the classes' shared covariance, steadied by its mean variance.
    """
    everyone = np.arange(len(features))
    if len(everyone) < _LEAST_ROWS:
        return everyone[:0]
    sample = _sample(everyone)
    generator, width = np.random.default_rng(0), _points(features, sample[:1]).shape[1]
    sketch = generator.standard_normal((width, _MOST_WIDTH), np.float32) if width > _MOST_WIDTH else None

    def points(rows: np.ndarray) -> np.ndarray:
        return _points(features, rows) if sketch is None else _points(features, rows) @ sketch

    _, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    shares = sparse.csc_array((1 / sizes[classes], (classes, everyone)))
    centres = sum(shares[:, rows] @ points(rows) for rows in _batches(everyone, width))
    assert isinstance(centres, np.ndarray)
    residuals = np.concatenate([points(rows) - centres[classes[rows]] for rows in _batches(sample, width)])
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(sample))
    if variances.mean() < 1e-12:
        return everyone[:0]
    whiten = (directions / np.sqrt(variances + variances.mean())).astype(np.float32)
    others, batches = centres.astype(np.float32) @ whiten, _batches(everyone, max(width, len(centres)))
    squares = np.concatenate([_squared_distances(points(rows) @ whiten, others).min(1) for rows in batches])
    # The floor keeps exact copies of a centre from setting the scale.
    remoteness = np.log(squares + squares.mean() / 10)
    first, third = np.percentile(remoteness, [25, 75])
    embedded = looks_embedded(features)
    fence = third + (_FENCE_FOR_EMBEDDINGS if embedded else _FENCE_FOR_CELLS) * max(third - first, _LEAST_SPREAD)
    far = np.argsort(-remoteness, kind="stable")[: min(_MOST_COMPARED, int((remoteness > fence).sum()))]
    if embedded or len(far) <= _COMPANY:
        return far
    # In a table, many rows that are extreme in the same way are a column's long tail.
    placed = points(far) @ whiten
    company = _nearest(placed, np.arange(len(far)), np.arange(len(far)), _COMPANY)[:, -1]
    return far[np.square(placed - placed[company]).sum(1) > 2 * np.percentile(squares, 90)]


def _nearest(features: np.ndarray, rows: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    found = np.full((len(rows), count), -1)
    if not len(among):
        return found
    others = _points(features, among)
    for lines in _batches(np.arange(len(rows)), max(others.shape)):
        squares = _squared_distances(_points(features, rows[lines]), others)
        squares[rows[lines, None] == among] = np.inf
        for place in range(count):
            best = np.arange(len(lines)), squares.argmin(1)
            found[lines, place] = np.where(np.isfinite(squares[best]), among[best[1]], -1)
            squares[best] = np.inf
    return found


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    middle = others.mean(0)  # Far from the origin, float32 would lose the differences.
    points, others = points - middle, others - middle
    squares = points @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", others, others)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    return squares.clip(0, out=squares)


def _points(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if features.ndim == 4:
        stride = max(1, features.shape[2] // _PIXELS_ACROSS)
        features = features[:, :, ::stride, ::stride]
    return np.asarray(features[rows], np.float32).reshape(len(rows), -1)


def _batches(rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
    step = max(64, _NUMBERS_AT_ONCE // width)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def _sample(rows: np.ndarray) -> np.ndarray:
    return (
        rows
        if len(rows) <= _MOST_COMPARED
        else np.sort(np.random.default_rng(0).choice(rows, _MOST_COMPARED, replace=False))
    )
