"""The classes as Gaussian clusters with one shared shape.

A classifier learns a mistake that labellers make consistently. A cluster cannot bend that way, so it shows one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import entr

from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import fitted_matrix, log_softmax, matrix_from, posterior, uniform_noise

_FOLDS = 10


@dataclass(frozen=True)
class Clusters:
    scores: np.ndarray
    """Log-probabilities [rows, classes], each row's from clusters fitted without it."""
    weight: np.ndarray
    bias: np.ndarray
    """`features @ weight.T + bias` scores new rows."""
    evening: float
    """How much more even refitting made the classes: the rise in the entropy of their sizes, from 0 to 1."""


def fit_clusters(features: np.ndarray, evidence: Evidence, seed: int, refits: int) -> Clusters:
    """`features` are centred. Clusters are fitted to the labels, then refitted to the labels that they imply.

    Labellers who fall back on a favourite label swell that class, and refitting gives the rows back. Once
    the classes stop growing more even, refitting only lets large clusters swallow their neighbours.
    """
    classes, shape = evidence.num_classes, _Shape(features)
    folds = evidence.folds(_FOLDS, seed)
    parts = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    members = posterior(np.zeros((len(features), classes), np.float32), evidence, uniform_noise(classes, 1e-6))
    members[(evidence.labels < 0) & (evidence.counts.sum(1) == 0)] = 0
    matrix = uniform_noise(classes, 0.3 * (1 - 1 / classes))
    best, start, reached = None, 0.0, -1.0
    for _ in range(refits + 1):
        members *= evidence.importance[:, None]
        sums = [members[rows].T @ features[rows] for rows in parts]
        total, sizes = np.sum(sums, 0), members.sum(0)
        scores = np.empty_like(members)
        for rows, own in zip(parts, sums, strict=True):
            weight, bias = shape.rule(total - own, sizes - members[rows].sum(0))
            scores[rows] = features[rows] @ weight.T + bias
        scores = log_softmax(scores)
        members = posterior(scores, evidence, matrix if best else fitted_matrix(scores, evidence, 2))
        matrix = matrix_from(members, evidence)
        evenness = float(entr(members.mean(0, dtype=float)).sum() / np.log(classes))
        if best is not None and evenness < reached + 5e-4:
            break
        start, reached = start if best else evenness, evenness
        best = Clusters(scores, *shape.rule(total, sizes), reached - start)
    assert best is not None
    return best


class _Shape:
    """The covariance of all rows, shrunk toward a sphere. Labels play no part in it."""

    def __init__(self, features: np.ndarray) -> None:
        rows, width = features.shape
        self.shrinkage = float(np.clip(1.5 * np.sqrt(width / rows), 0.1, 0.6))
        covariance = (features.T @ features).astype(np.float64) / rows
        sphere = (self.shrinkage * covariance.trace() / width + 1e-9) * np.eye(width)
        root = cholesky((1 - self.shrinkage) * covariance + sphere, lower=True)
        self.whitener = solve_triangular(root, np.eye(width), lower=True).astype(np.float32)

    def rule(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linear rule between clusters with these sums and sizes."""
        sizes = sizes.clip(0) + 1e-2
        shares, means = sizes / sizes.sum(), (sums / sizes[:, None]) @ self.whitener.T
        # A cluster's own shape is that of all rows, less the spread of the means.
        _, spreads, axes = np.linalg.svd(np.sqrt(shares)[:, None] * means, full_matrices=False)
        between = ((1 - self.shrinkage) * spreads**2).clip(max=0.98)
        weight = means + (means @ axes.T * (between / (1 - between))) @ axes
        return weight @ self.whitener, np.log(shares) - (weight * means).sum(1) / 2
