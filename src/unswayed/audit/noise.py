"""Bayes' rule for labels. A noise matrix holds P(given label | true class) at [true, given]."""

import numpy as np

from unswayed.audit.computed import Table, rowwise
from unswayed.audit.evidence import IMPOSSIBLE, Evidence


def softmax(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities [rows, classes], and the logarithm of each row's normaliser [rows]."""
    top = np.take_along_axis(scores, scores.argmax(1)[:, None], 1)
    weights = np.exp(np.maximum(scores - top, IMPOSSIBLE))
    totals = weights @ np.ones(scores.shape[1], weights.dtype)
    weights /= totals[:, None]
    return weights, top[:, 0] + np.log(totals)


def log_softmax(scores: np.ndarray) -> np.ndarray:
    return scores - softmax(scores)[1][:, None]


def runner_up_lag(scores: np.ndarray) -> np.ndarray:
    """Each row's second-best score less its best. Sorted, the clearest rows come first."""
    best_two = np.partition(scores, -2, axis=1)[:, -2:]
    return best_two[:, 0] - best_two[:, 1]


def logarithm(probabilities: Table) -> Table:
    return rowwise(lambda rows: np.log(np.maximum(rows, np.exp(IMPOSSIBLE), dtype=np.float32)), probabilities)


def posterior(scores: Table, evidence: Evidence, matrix: np.ndarray) -> Table:
    """P(true class | input, label), from a model's scores for the input alone."""
    if evidence.trusted is not None:
        scores = rowwise(lambda trusted, rows: np.where(trusted[:, None], 0, rows), evidence.trusted, scores)
    return rowwise(lambda prior, chances: softmax(prior + chances)[0], scores, evidence.log_likelihood(matrix))


def uniform_noise(classes: int, rate: float) -> np.ndarray:
    return with_rates(np.ones((classes, classes)), np.full(classes, rate))


def error_rates(matrix: np.ndarray) -> np.ndarray:
    return (1 - matrix.diagonal()).clip(0)


def with_rates(matrix: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The matrix whose errors go where `matrix`'s do, at these rates per true class."""
    errors = matrix + 1e-30
    np.fill_diagonal(errors, 0)
    errors *= (rates / errors.sum(1))[:, None]
    np.fill_diagonal(errors, 1 - rates)
    return errors


def matrix_from(posteriors: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Expected counts, steadied by a few imagined rows per class whose errors follow the labels' shares."""
    joint = (evidence.counts.T @ posteriors).T.astype(np.float64)
    classes, rate = len(joint), 1 - (joint.trace() + 1e-6) / (joint.sum() + 2e-6)
    usual = with_rates(np.tile(joint.sum(0) + 1, (classes, 1)), np.full(classes, rate))
    joint += usual * max(2, classes / 2)
    return joint / joint.sum(1, keepdims=True)


def fitted_matrix(scores: np.ndarray, evidence: Evidence, steps: int = 6) -> np.ndarray:
    """The noise that explains the labels if `scores` are right, by expectation-maximisation."""
    matrix = uniform_noise(evidence.num_classes, 0.3 * (1 - 1 / evidence.num_classes))
    for _ in range(steps):
        matrix = matrix_from(posterior(scores, evidence, matrix), evidence)
    return matrix
