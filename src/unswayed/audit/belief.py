"""Two readings of a model's scores, and the choice between them.

Labels that disagree near a class boundary may be right, because the classes overlap, or wrong, because
labellers err most there. The cautious reading assumes the first and the bold one the second. The bold reading
applies as far as the cautious one proves that there is noise, and the wrong labels are the tempting ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from unswayed.audit.blind import MANY_CLASSES, blind_rate, look_flipped, may_be_own_errors
from unswayed.audit.calibration import Calibration, calibrate, sample_of, surveyed
from unswayed.audit.computed import Table, rowwise
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import fitted_matrix, logarithm, posterior, runner_up_lag, softmax

_BOLD_SHARPNESS = 2.5
# The bold reading is taken in full when the cautious one confirms this share of its noise.
_CONFIRMED_SHARE = 1 / 3
# The mean percentile of a wrong label's score, from where it suggests human mistakes to where it shows them.
_TEMPTED_FROM, _TEMPTED_AT = 0.53, 0.56
_CLEAR_SHARE, _CLEAREST_SHARE = 0.7, 0.3
# With a larger expected error than this, a best guess is far from nearly sure.
_WEAK_FROM = 0.35


@dataclass(frozen=True)
class Belief:
    """Scores for each row's true class, from its input alone, and the noise that goes with them."""

    scores: Table
    matrix: np.ndarray
    doubt: float
    """The model's expected error, as a share of that of always naming the largest class."""
    informative: bool = True
    least_rate: float = 0.0
    """A noise rate shown by other means, which the verdict must not fall short of."""

    @classmethod
    def cautious(cls, scores: Table, evidence: Evidence, calibration: Calibration) -> Belief:
        """Blames noise only where doubt about the class cannot explain the labels."""
        scores = calibration.apply(scores)
        return cls(scores, calibration.matrix, _doubt(scores, evidence), calibration.informative)

    @classmethod
    def bold(cls, scores: Table, evidence: Evidence) -> Belief:
        """Takes the model's best guess as nearly sure, and blames noise for the rest."""
        sharp, rows = rowwise(lambda rows: np.float32(_BOLD_SHARPNESS) * rows, scores), sample_of(evidence)
        return cls(sharp, fitted_matrix(sharp[rows], evidence.take(rows)), _doubt(scores, evidence))

    def toward(self, other: Belief, share: float) -> Belief:
        def between(own: Table, its: Table) -> Table:
            return own + float(share) * (its - own)

        names = "scores", "matrix", "doubt", "least_rate"
        return replace(self, **{name: rowwise(between, getattr(self, name), getattr(other, name)) for name in names})

    def noise_rate(self, evidence: Evidence) -> float:
        scores, evidence = surveyed(self.scores, evidence)
        rows = np.flatnonzero(evidence.labels >= 0)
        right = posterior(scores, evidence, self.matrix)[rows, evidence.labels[rows]]
        return 1 - float(right.mean(dtype=float))


def confirmed(cautious_rate: float, bold_rate: float) -> float:
    """How far the noise that the cautious reading proves licenses the bold one, from 0 to 1."""
    return min(1.0, (max(0.0, cautious_rate) / max(1e-9, bold_rate) / _CONFIRMED_SHARE) ** 2)


def tempted(scores: Table, evidence: Evidence, *, presumed: bool = False) -> float:
    """How surely wrong labels depend on the input, from 0 to 1.

    Among a class's clearer rows, people give the label "dog" to the cats that look most like dogs. Noise that
    ignores the input gives it to a cat of average dog-likeness, and the cautious reading measures that well.
    With too few mistakes to tell, the answer is 1 if that is `presumed`, and else 0.
    """
    scores, evidence = surveyed(scores, evidence)
    percentiles, labels = [], evidence.labels
    for own, rows in _clearer_rows(scores, labels, _CLEAR_SHARE):
        others, columns = np.unique(labels[rows], return_inverse=True)
        ranks = rankdata(scores[np.ix_(rows, others)] - scores[rows, own, None], axis=0)
        percentiles.append(((ranks[np.arange(len(rows)), columns] - 0.5) / len(rows))[labels[rows] != own])
    found = np.concatenate(percentiles)
    if not len(found):
        return float(presumed)
    bound = found.mean() + (2 if presumed else -1) * np.sqrt(1 / 12 / len(found))
    return float(np.clip((bound - _TEMPTED_FROM) / (_TEMPTED_AT - _TEMPTED_FROM), 0, 1))


def belief_from(probabilities: Table, evidence: Evidence, *, seen: bool, robust: bool = False) -> Belief:
    """From any model's probabilities [rows, classes].

    A model that has `seen` the labels may lean toward them, which hides noise of any kind from the cautious reading.
    The wrong labels then look tempting, so the cautious reading stands only where they clearly do not. A `robust` one
    stops learning the labels that it doubts, so it cannot have memorised much noise, and must not doubt without cause.
    """
    scores = logarithm(probabilities)
    sample, sampled = surveyed(scores, evidence)
    cautious = Belief.cautious(scores, evidence, calibrate(scores, evidence))
    if seen and (robust or evidence.num_classes >= MANY_CLASSES):
        blind = Belief.cautious(scores, evidence, calibrate(scores, evidence, blind=True))
        scattered = blind_rate(sample, sampled.labels, seen=True)
        weak = robust and (_errors(cautious.scores, evidence)[0] > _WEAK_FROM or not blind.informative)
        weak = weak and not look_flipped(sample, sampled.labels)
        if scattered or weak or may_be_own_errors(sample, sampled.labels, _errors(blind.scores, evidence)[0]):
            return replace(blind, least_rate=scattered)
    if not cautious.informative:
        return cautious
    bold = Belief.bold(cautious.scores, evidence)
    proved, rate = cautious.noise_rate(evidence), bold.noise_rate(evidence)
    if seen:
        clearest = _clearer_rows(sample, sampled.labels, _CLEAREST_SHARE)
        differs = np.concatenate([sampled.labels[rows] != own for own, rows in clearest])
        proved = max(proved, differs.sum() / max(1, len(differs)))
    share = confirmed(proved, rate) * tempted(scores, evidence, presumed=seen)
    return cautious.toward(replace(bold, scores=cautious.scores, least_rate=rate), share)


def _clearer_rows(scores: np.ndarray, labels: np.ndarray, share: float) -> Iterator[tuple[int, np.ndarray]]:
    """Each predicted class, with those of its labelled rows that lie furthest from any other class."""
    predicted, lags = scores.argmax(1), runner_up_lag(scores)
    for own in np.unique(predicted):
        rows = np.flatnonzero((predicted == own) & (labels >= 0))
        yield own, rows[np.argsort(lags[rows])[: int(share * len(rows))]]


def _errors(scores: Table, evidence: Evidence) -> tuple[float, float]:
    """The model's expected error, and that of always naming the largest class."""
    beliefs = softmax(surveyed(scores, evidence)[0])[0]
    return 1 - beliefs.max(1).mean(), 1 - beliefs.mean(0).max()


def _doubt(scores: Table, evidence: Evidence) -> float:
    own, plain = _errors(scores, evidence)
    return float(own / max(1e-9, plain))
