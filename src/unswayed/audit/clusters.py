"""The classes as Gaussian clusters with one shared shape.

A classifier learns a mistake that labellers make consistently. A cluster cannot bend that way, so it shows one.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.special import entr

from unswayed.audit.computed import Computed, Table, in_reads
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import fitted_matrix, log_softmax, matrix_from, posterior, uniform_noise

_FOLDS = 10
# With few rows, an embedding's own geometry beats an estimate of its shape. A table's columns have no such geometry.
_MOST_SHRINKAGE = {"embedded": 0.85, "table": 0.6}
_Rule = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Clusters:
    scores: Table
    """Log-probabilities [rows, classes], each row's from clusters fitted without it."""
    weight: np.ndarray
    bias: np.ndarray
    """`features @ weight.T + bias` scores new rows."""
    evening: float
    """How much more even refitting made the classes: the rise in the entropy of their sizes, from 0 to 1."""
    before_refits: Table | None = None
    """The first fit's scores, if a refit was kept. A refit lets a row's label reach its score through other rows."""


def fit_clusters(
    features: np.ndarray, evidence: Evidence, seed: int, refits: int, *, embedded: bool = False
) -> Clusters:
    """`features` are centred. Clusters are fitted to the labels, then refitted to the labels that they imply.

    Labellers who fall back on a favourite label swell that class, and refitting gives the rows back. Once
    the classes stop growing more even, refitting only lets large clusters swallow their neighbours.
    """
    classes, folded = evidence.num_classes, _Folded(features, evidence.folds(_FOLDS, seed), _Shape(features, embedded))
    if evidence.is_vast:
        # Refitting would need every row's share in every class.
        labelled = Evidence(evidence.labels, classes).counts
        rules, whole = folded.rules(sparse.diags_array(evidence.importance) @ labelled)
        return Clusters(Computed(partial(folded.scores, rules)), *whole, 0.0)
    members = posterior(np.zeros((len(features), classes), np.float32), evidence, uniform_noise(classes, 1e-6))
    members[(evidence.labels < 0) & (evidence.counts.sum(1) == 0)] = 0
    matrix = uniform_noise(classes, 0.3 * (1 - 1 / classes))
    best, first, start, reached = None, None, 0.0, -1.0
    for _ in range(refits + 1):
        rules, whole = folded.rules(members * evidence.importance[:, None])
        scores = folded.scores(rules, np.arange(len(features)))
        members = posterior(scores, evidence, matrix if best else fitted_matrix(scores, evidence, 2))
        matrix = matrix_from(members, evidence)
        evenness = float(entr(members.mean(0, dtype=float)).sum() / np.log(classes))
        if best is not None and evenness < reached + 5e-4:
            break
        start, reached = start if best else evenness, evenness
        best = Clusters(scores, *whole, reached - start, first)
        first = scores if first is None else first
    assert best is not None
    return best


class _Folded:
    """Rules that are fitted without one fold each, and the scores that they give their folds."""

    def __init__(self, features: np.ndarray, folds: np.ndarray, shape: _Shape) -> None:
        self.features, self.shape = features, shape
        self.folds = np.unique(folds, return_inverse=True)[1]

    def rules(self, members: Any) -> tuple[list[_Rule], _Rule]:
        """The folds' rules, and the one fitted on all rows. `members` is [rows, classes], dense or sparse."""
        parts = [np.flatnonzero(self.folds == fold) for fold in range(self.folds.max() + 1)]
        sums = np.array([members[rows].T @ _widened(self.features[rows]) for rows in parts])
        sizes = np.array([members[rows].sum(0) for rows in parts])
        total, size = sums.sum(0), sizes.sum(0)
        others = [self.shape.rule(total - own, size - count) for own, count in zip(sums, sizes, strict=True)]
        return others, self.shape.rule(total, size)

    def scores(self, rules: list[_Rule], rows: np.ndarray) -> np.ndarray:
        scores, folds = np.empty((len(rows), len(rules[0][1])), np.float32), self.folds[rows]
        for fold, (weight, bias) in enumerate(rules):
            own = np.flatnonzero(folds == fold)
            scores[own] = _widened(self.features[rows[own]]) @ weight.T + bias
        return log_softmax(scores)


def _widened(features: np.ndarray) -> np.ndarray:
    return features.astype(np.promote_types(features.dtype, np.float32), copy=False)


class _Shape:
    """The covariance of all rows, shrunk toward a sphere. Labels play no part in it."""

    def __init__(self, features: np.ndarray, embedded: bool) -> None:
        rows, width = features.shape
        most = _MOST_SHRINKAGE["embedded" if embedded else "table"]
        self.shrinkage = float(np.clip(1.5 * np.sqrt(width / rows), 0.1, most))
        parts = (_widened(features[part[0] : part[-1] + 1]) for part in in_reads(rows, width))
        covariance = sum((part.T @ part for part in parts), np.zeros((width, width))) / rows
        sphere = (self.shrinkage * covariance.trace() / width + 1e-9) * np.eye(width)
        root = cholesky((1 - self.shrinkage) * covariance + sphere, lower=True)
        self.whitener = solve_triangular(root, np.eye(width), lower=True).astype(np.float32)

    def rule(self, sums: np.ndarray, sizes: np.ndarray) -> _Rule:
        """The linear rule between clusters with these sums and sizes."""
        sizes = sizes.clip(0) + 1e-2
        shares, means = sizes / sizes.sum(), (sums / sizes[:, None]) @ self.whitener.T
        # A cluster's own shape is that of all rows, less the spread of the means.
        _, spreads, axes = np.linalg.svd(np.sqrt(shares)[:, None] * means, full_matrices=False)
        between = ((1 - self.shrinkage) * spreads**2).clip(max=0.98)
        weight = means + (means @ axes.T * (between / (1 - between))) @ axes
        return weight @ self.whitener, np.log(shares) - (weight * means).sum(1) / 2
