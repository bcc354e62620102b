"""Noise that pays no heed to the input or the class, as from random clicks or shuffled files.

On the rows that a model is surest of, nearly every label that differs is wrong. If those labels are scattered over
all classes, the noise is blind, and the disagreements that gather elsewhere are the model's own errors.
"""

import numpy as np

from unswayed.audit.noise import runner_up_lag

# Fewer classes seldom have near twins, and their few errors can be estimated one by one.
_LEAST_CLASSES = 20
_CLEAREST_SHARE, _LEAST_MISTAKES = 0.2, 20
# A random label's mean percentile among the other classes is a half. People's mistakes lie above this.
_MOST_PERCENTILE = 0.59
_MOST_COINCIDENCE = 1.5


def noise_is_blind(scores: np.ndarray, labels: np.ndarray) -> bool:
    if scores.shape[1] < _LEAST_CLASSES:
        return False
    scores, labels, classes = scores[labels >= 0], labels[labels >= 0], scores.shape[1]
    clearest = np.argsort(runner_up_lag(scores))[: int(_CLEAREST_SHARE * len(labels))]
    rows = clearest[scores[clearest].argmax(1) != labels[clearest]]
    if len(rows) < _LEAST_MISTAKES:
        return False
    percentiles = ((scores[rows] < scores[rows, labels[rows], None]).sum(1) + 0.5) / (classes - 1)
    if percentiles.mean() + np.sqrt(1 / 12 / len(rows)) > _MOST_PERCENTILE:
        return False
    # Two mistakes on one class seldom name the same label, unless that class is flipped to it.
    predicted = scores[rows].argmax(1)
    return _pairs(predicted * classes + labels[rows]) <= _MOST_COINCIDENCE * _pairs(predicted) / (classes - 1) + 3


def _pairs(keys: np.ndarray) -> int:
    """How many pairs of the keys are equal."""
    counts = np.unique(keys, return_counts=True)[1]
    return int(counts @ (counts - 1)) // 2
