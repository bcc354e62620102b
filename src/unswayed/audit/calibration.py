"""How sure a model's scores deserve to be, and how much noise is left over to explain the labels."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, xlogy

from unswayed.audit import computed
from unswayed.audit.blind import blind_rate
from unswayed.audit.computed import Table, rowwise
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import (
    error_rates,
    fitted_matrix,
    matrix_from,
    posterior,
    runner_up_lag,
    softmax,
    uniform_noise,
    with_rates,
)

_SAMPLE_ROWS = 12_000
# Log-odds of a class's error rate: the least, and how far classes usually lie apart.
_LEAST_ODDS, _ODDS_SPREAD = -11.0, 1.5
# What each unit of log-odds of noise must add to the likelihood. Without proof, labels are presumed right.
_BURDEN_OF_PROOF = 0.5


@dataclass(frozen=True)
class Calibration:
    """P(label | input) = softmax(sharpness * scores + bias) @ matrix, at its most likely."""

    sharpness: float
    bias: np.ndarray
    matrix: np.ndarray
    gain: float
    """The log-likelihood per row beyond that of guessing by the classes' sizes."""
    informative: bool
    """Whether that gain is more than chance and more than a trifle."""
    blind: bool = False
    """Whether wrong labels fall on any class alike."""

    def apply(self, scores: Table) -> Table:
        return rowwise(lambda rows: np.float32(self.sharpness) * rows + self.bias.astype(np.float32), scores)


def sample_of(evidence: Evidence) -> np.ndarray:
    """Enough of the rows with a label to fit a few numbers per class, with every row of a rare label."""
    rows = np.flatnonzero((evidence.labels >= 0) | (evidence.counts.sum(1) > 0))
    shares = np.bincount(evidence.labels[rows].clip(0)) / len(rows)
    wanted = max(_SAMPLE_ROWS, int(min(30 / shares[shares > 0].min(), 3e7 / evidence.num_classes)))
    if evidence.is_vast:
        wanted = min(wanted, computed.CELLS_PER_READ // evidence.num_classes)
    return rows if len(rows) <= wanted else np.sort(np.random.default_rng(0).choice(rows, wanted, False))


def surveyed(scores: Table, evidence: Evidence) -> tuple[np.ndarray, Evidence]:
    """The rows to take a statistic over: all of them, or a sample of a vast table."""
    if not evidence.is_vast:
        return scores, evidence
    rows = sample_of(evidence)
    return scores[rows], evidence.take(rows)


def calibrate(scores: Table, evidence: Evidence, *, blind: bool = False) -> Calibration:
    """`scores` are logits [rows, classes] from a model that has not memorised these rows' labels.

    With `blind`, wrong labels are taken to fall on any class alike, whatever these rows suggest.
    """
    rows = sample_of(evidence)
    scores, evidence, classes = scores[rows].astype(np.float32), evidence.take(rows), evidence.num_classes
    scores -= scores.max(1, keepdims=True)
    # Scaled so that the best class typically leads the next by 4: a start that blames noise, not doubt.
    unit = 4 / max(1e-3, -float(np.median(runner_up_lag(scores))))
    scores *= unit
    matrix = fitted_matrix(scores, evidence)
    odds = logit(error_rates(matrix).clip(1e-3, 0.9))
    point = np.concatenate([[0, odds.mean()], np.zeros(classes), odds])
    bounds = [(-9, 4), (_LEAST_ODDS, 3)] + [(None, None)] * classes + [(_LEAST_ODDS - 3, 3)] * classes
    # A free matrix would take the model's errors between similar classes for noise.
    if blind := blind or blind_rate(scores, evidence.labels) > 0:
        matrix = uniform_noise(classes, 0.5)
    for rounds_left in (0,) if blind else (1, 0):
        options = {"maxfun": 40, "ftol": 2e-6}
        fixed = scores, evidence, _likelihood_of_errors(evidence, matrix)
        point = minimize(_cost, point, fixed, "L-BFGS-B", True, bounds=bounds, options=options).x
        sharpness, bias, rates = float(np.exp(point[0])), point[2 : 2 + classes], expit(point[2 + classes :])
        logits, matrix = sharpness * scores + bias.astype(np.float32), with_rates(matrix, rates)
        for _ in range(3 * rounds_left):
            matrix = matrix_from(posterior(logits, evidence, matrix), evidence)
    gain, entropy = _gain(logits, evidence, matrix)
    # Each class has a bias to fit chance with. The errors between a few classes are free too; a prior holds more.
    chance = (7 + classes / 2 + min(10, classes * (classes - 1) - 2)) / len(rows)
    return Calibration(sharpness * unit, bias, matrix, gain, bool(gain > max(0.01 * entropy, chance)), blind)


def _likelihood_of_errors(evidence: Evidence, matrix: np.ndarray) -> np.ndarray:
    """The part of the log-likelihood that says where errors go, which the rates leave alone."""
    return evidence.log_likelihood(with_rates(matrix, np.ones(len(matrix))) + np.eye(len(matrix)))


def _cost(point: np.ndarray, scores: np.ndarray, evidence: Evidence, errors: np.ndarray) -> tuple[float, np.ndarray]:
    """The negative log-posterior of (log sharpness, common odds, biases, odds per class), and its gradient."""
    (log_sharpness, common), (bias, odds) = point[:2], point[2:].reshape(2, -1)
    sharpness, rates = float(np.exp(log_sharpness)), expit(odds)
    logits = sharpness * scores + bias.astype(np.float32)
    beliefs, before = softmax(logits)
    # Each voice counts as an error, and then the class that it names gets the odds of being right.
    voices, named = evidence.voices
    logits += errors + np.outer(voices, np.log(rates).astype(np.float32))
    logits[named.coords] -= named.data * odds[named.col]
    posteriors, after = softmax(logits)
    if evidence.weights is not None:
        for table in beliefs.T, posteriors.T, before, after:
            table *= evidence.importance
    right = np.bincount(named.col, named.data * posteriors[named.coords], len(odds))
    spread = (odds - common) / _ODDS_SPREAD**2
    cost = (before - after).sum(dtype=float) + (bias @ bias + spread @ (odds - common)) / 2
    beliefs -= posteriors
    gradient = [
        [sharpness * float(np.vdot(beliefs, scores)), _BURDEN_OF_PROOF - spread.sum()],
        np.ones(len(beliefs), np.float32) @ beliefs + bias,
        right - (voices @ posteriors) * (1 - rates) + spread,
    ]
    return cost + _BURDEN_OF_PROOF * common, np.concatenate(gradient)


def _gain(logits: np.ndarray, evidence: Evidence, matrix: np.ndarray) -> tuple[float, float]:
    """On the given labels alone, since votes agree with each other whatever the model says."""
    rows = evidence.labels >= 0
    labels, weights = evidence.labels[rows], evidence.importance[rows]
    shares = np.bincount(labels, weights) / weights.sum()
    entropy = -float(xlogy(shares, shares).sum())
    chances = np.einsum("ij,ij->i", softmax(logits[rows])[0], matrix.T.astype(np.float32)[labels])
    return float(np.average(np.log(chances.clip(1e-12)), weights=weights)) + entropy, entropy
