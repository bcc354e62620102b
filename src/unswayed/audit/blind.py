"""Noise that pays no heed to the input or the class, as from random clicks or shuffled files.

On the rows that a model is surest of, nearly every label that differs is wrong. If those labels are scattered over
all classes, the noise is blind, and the disagreements that gather elsewhere are the model's own errors.
"""

import numpy as np

from unswayed.audit.noise import runner_up_lag

# Fewer classes seldom have near twins, and their few errors can be estimated one by one.
MANY_CLASSES = 20
_CLEAREST_SHARE, _LEAST_MISTAKES = 0.2, 20
# A random label's mean percentile among the other classes is a half. People's mistakes lie above this.
_MOST_PERCENTILE = 0.59
_MOST_COINCIDENCE = 1.5
# A new network errs even on its clearest fifth, and leans a little toward each label that it has seen.
_MOST_ROWS_IF_SEEN, _MOST_PERCENTILE_IF_SEEN = 1000, 0.63
# It errs on no more of its clearest rows than this times the square of its expected error, by the number of classes.
_OWN_ERRORS_OF_MANY, _OWN_ERRORS_OF_FEW = 0.47, 0.95


def blind_rate(scores: np.ndarray, labels: np.ndarray, *, seen: bool = False) -> float:
    """The share of the clearest rows' labels that differ, or 0 unless the noise is blind."""
    if scores.shape[1] < MANY_CLASSES:
        return 0.0
    classes, (clearest, predicted, given, percentiles) = scores.shape[1], _clearest_mistakes(scores, labels, seen)
    if len(given) < _LEAST_MISTAKES:
        return 0.0
    if percentiles.mean() + np.sqrt(1 / 12 / len(given)) > (_MOST_PERCENTILE_IF_SEEN if seen else _MOST_PERCENTILE):
        return 0.0
    # Two mistakes on one class seldom name the same label, unless that class is flipped to it.
    if _pairs(predicted * classes + given) > _MOST_COINCIDENCE * _pairs(predicted) / (classes - 1) + 3:
        return 0.0
    return len(given) / clearest


def may_be_own_errors(scores: np.ndarray, labels: np.ndarray, error: float) -> bool:
    """Whether this expected error could explain the unscattered mistakes on a new network's clearest rows."""
    if scores.shape[1] >= MANY_CLASSES:
        return tempting_share(scores, labels) <= _OWN_ERRORS_OF_MANY * error**2
    # Among a few classes, scatter does not show.
    clearest, _, given, _ = _clearest_mistakes(scores, labels, True)
    return len(given) <= _OWN_ERRORS_OF_FEW * error**2 * clearest


def look_flipped(scores: np.ndarray, labels: np.ndarray) -> bool:
    """Whether two mistakes on one class mostly name the same label. A weak network's own errors are more varied."""
    _, predicted, given, _ = _clearest_mistakes(scores, labels, True)
    return 2 * _pairs(predicted * scores.shape[1] + given) > _pairs(predicted)


def tempting_share(scores: np.ndarray, labels: np.ndarray) -> float:
    """The share of a new network's clearest rows whose labels differ toward likely classes, beyond any scatter."""
    clearest, _, _, percentiles = _clearest_mistakes(scores, labels, True)
    return float(np.sign(percentiles - 0.5).sum() / max(1, clearest))


def _clearest_mistakes(
    scores: np.ndarray, labels: np.ndarray, seen: bool
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """The number of clearest rows and, where they differ, the prediction, the label and its percentile in the row."""
    scores, labels = scores[labels >= 0], labels[labels >= 0]
    clearest = np.argsort(runner_up_lag(scores))[: int(_CLEAREST_SHARE * len(labels))]
    clearest = clearest[:_MOST_ROWS_IF_SEEN] if seen else clearest
    rows = clearest[scores[clearest].argmax(1) != labels[clearest]]
    percentiles = ((scores[rows] < scores[rows, labels[rows], None]).sum(1) + 0.5) / (scores.shape[1] - 1)
    return len(clearest), scores[rows].argmax(1), labels[rows], percentiles


def _pairs(keys: np.ndarray) -> int:
    """How many pairs of the keys are equal."""
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2
