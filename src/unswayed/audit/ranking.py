"""From a belief about each row's class to a verdict on each label."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from unswayed.audit.belief import Belief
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
    posteriors = posterior(belief.scores, evidence, belief.matrix)
    rows = np.flatnonzero(evidence.labels >= 0)
    labels = evidence.labels[rows]
    _raise_to_rate(posteriors, evidence, belief.least_rate)
    joint = (Evidence(evidence.labels, evidence.num_classes).counts.T @ posteriors).T.astype(np.float64)
    suggested = posteriors.argmax(1)
    # Summing the other classes keeps the order among labels that are almost surely right, and the
    # ratio that among labels that are almost surely wrong.
    right = posteriors[rows, labels].astype(np.float64)
    posteriors[rows, labels] = 0
    wrong = posteriors.sum(1, dtype=np.float64)[rows]
    p_wrong = np.full(len(posteriors), np.nan)
    p_wrong[rows] = wrong / (wrong + right)
    if evidence.trusted is not None:
        p_wrong[evidence.trusted] = 0
    flagged = best_flags(np.nan_to_num(p_wrong)) & belief.informative
    suggested[flagged] = posteriors[flagged].argmax(1)
    if not belief.informative:
        suggested[rows] = labels
        return Verdict(p_wrong, suggested, flagged, joint, "weak")
    return Verdict(p_wrong, suggested, flagged, joint, "overlap" if belief.doubt > _OVERLAP_FROM else "good")


def _raise_to_rate(posteriors: np.ndarray, evidence: Evidence, rate: float) -> None:
    """Divide every doubtful label's odds by one factor, so that at least `rate` of the labels are wrong."""
    labelled = evidence.labels >= 0
    rows = np.flatnonzero(labelled if evidence.trusted is None else labelled & ~evidence.trusted)
    right = posteriors[rows, evidence.labels[rows]].astype(np.float64).clip(1e-30, 1 - 1e-12)

    def shortfall(log_factor: float) -> float:
        return rate * labelled.sum() - expit(log_factor - logit(right)).sum()

    if shortfall(0) > 0:
        log_factor = _MOST_RAISE if shortfall(_MOST_RAISE) > 0 else brentq(shortfall, 0, _MOST_RAISE, xtol=1e-3)
        posteriors[rows, evidence.labels[rows]] *= np.exp(-log_factor)
        posteriors /= posteriors.sum(1, keepdims=True)


def best_flags(p_wrong: np.ndarray) -> np.ndarray:
    """The top of the list, down to where the expected F1 score peaks."""
    ordered = np.sort(p_wrong)[::-1]
    expected_f1 = 2 * ordered.cumsum() / (np.arange(1, len(ordered) + 1) + ordered.sum())
    return p_wrong >= max(ordered[expected_f1.argmax()], _LEAST_FLAGGED_PROBABILITY)
