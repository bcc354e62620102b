"""From a belief about each row's class to a verdict on each label."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from unswayed.audit.belief import Belief
from unswayed.audit.calibration import surveyed
from unswayed.audit.computed import in_reads
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import posterior

Reliability = Literal["good", "overlap", "weak"]

_LEAST_FLAGGED_PROBABILITY = 0.3
_OVERLAP_FROM = 0.2
_MOST_RAISE = 5.0
_CAUTIONS: dict[Reliability, str] = {
    "good": "",
    "overlap": "The classes overlap in these inputs, and overlap and label noise are hard to tell apart here. "
    "The noise rate is rough, and wrong labels may go unflagged.",
    "weak": "The inputs say too little about the labels, so unswayed cannot judge them. "
    "That nothing is flagged does not mean that the labels are right.",
}


@dataclass(frozen=True)
class Verdict:
    p_wrong: np.ndarray
    """NaN for an unlabelled row."""
    suggested: np.ndarray
    flagged: np.ndarray
    joint: np.ndarray
    """The expected number of rows at [true class, given label]."""
    reliability: Reliability

    @property
    def noise_rate(self) -> float | None:
        """None where the labels cannot be judged: any figure would mislead."""
        return None if self.reliability == "weak" else float(np.nanmean(self.p_wrong))

    @property
    def noise_matrix(self) -> np.ndarray:
        joint = self.joint + 1e-9 * np.eye(len(self.joint))
        return joint / joint.sum(1, keepdims=True)

    @property
    def expected_precision(self) -> float | None:
        return float(self.p_wrong[self.flagged].mean()) if self.flagged.any() else None

    @property
    def caution(self) -> str:
        return _CAUTIONS[self.reliability]


def judge(evidence: Evidence, belief: Belief) -> Verdict:
    table, labels, classes = posterior(belief.scores, evidence, belief.matrix), evidence.labels, evidence.num_classes
    discount = _discount(*surveyed(table, evidence), belief.least_rate)
    joint, p_wrong = np.zeros((classes, classes)), np.full(len(labels), np.nan)
    suggested, best_other = np.zeros((2, len(labels)), np.int64)
    for part in in_reads(len(labels), classes):
        posteriors, known = table[part], evidence.take(part)
        rows, doubted = np.flatnonzero(known.labels >= 0), _doubted(known)
        posteriors[doubted, known.labels[doubted]] *= discount
        posteriors /= posteriors.sum(1, keepdims=True)
        joint += (Evidence(known.labels, classes).counts.T @ posteriors).T
        suggested[part] = posteriors.argmax(1)
        # Summing the other classes keeps the order among labels that are almost surely right, and the
        # ratio that among labels that are almost surely wrong.
        right = posteriors[rows, known.labels[rows]].astype(np.float64)
        posteriors[rows, known.labels[rows]] = 0
        wrong = posteriors.sum(1, dtype=np.float64)[rows]
        p_wrong[part[rows]], best_other[part] = wrong / (wrong + right), posteriors.argmax(1)
    if evidence.trusted is not None:
        p_wrong[evidence.trusted] = 0
    flagged = best_flags(np.nan_to_num(p_wrong)) & belief.informative
    if not belief.informative:
        return Verdict(p_wrong, np.where(labels >= 0, labels, suggested), flagged, joint, "weak")
    suggested[flagged] = best_other[flagged]
    return Verdict(p_wrong, suggested, flagged, joint, "overlap" if belief.doubt > _OVERLAP_FROM else "good")


def _doubted(evidence: Evidence) -> np.ndarray:
    labelled = evidence.labels >= 0
    return np.flatnonzero(labelled if evidence.trusted is None else labelled & ~evidence.trusted)


def _discount(posteriors: np.ndarray, evidence: Evidence, rate: float) -> float:
    """The one factor on every doubted label's odds that makes at least `rate` of the labels wrong."""
    rows = _doubted(evidence)
    odds = logit(posteriors[rows, evidence.labels[rows]].astype(np.float64).clip(1e-30, 1 - 1e-12))

    def shortfall(log_factor: float) -> float:
        return rate * (evidence.labels >= 0).sum() - expit(log_factor - odds).sum()

    if shortfall(0) <= 0:
        return 1.0
    return np.exp(-(_MOST_RAISE if shortfall(_MOST_RAISE) > 0 else brentq(shortfall, 0, _MOST_RAISE, xtol=1e-3)))


def best_flags(p_wrong: np.ndarray) -> np.ndarray:
    """The top of the list, down to where the expected F1 score peaks."""
    ordered = np.sort(p_wrong)[::-1]
    expected_f1 = 2 * ordered.cumsum() / (np.arange(1, len(ordered) + 1) + ordered.sum())
    return p_wrong >= max(ordered[expected_f1.argmax()], _LEAST_FLAGGED_PROBABILITY)
