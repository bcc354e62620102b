"""From a belief about each row's class to a verdict on each label."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unswayed.audit.belief import Belief
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import posterior, softmax

Reliability = Literal["good", "overlap", "weak"]

_LEAST_FLAGGED_PROBABILITY = 0.3
_OVERLAP_FROM = 0.2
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
    def noise_rate(self) -> float:
        return float(np.nanmean(self.p_wrong))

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
    return Verdict(p_wrong, suggested, flagged, joint, _reliability(belief))


def best_flags(p_wrong: np.ndarray) -> np.ndarray:
    """The top of the list, down to where the expected F1 score peaks."""
    ordered = np.sort(p_wrong)[::-1]
    expected_f1 = 2 * ordered.cumsum() / (np.arange(1, len(ordered) + 1) + ordered.sum())
    return p_wrong >= max(ordered[expected_f1.argmax()], _LEAST_FLAGGED_PROBABILITY)


def _reliability(belief: Belief) -> Reliability:
    if not belief.informative:
        return "weak"
    beliefs = softmax(belief.scores)[0]
    # The model's expected error, against that of always naming the largest class.
    doubt = (1 - beliefs.max(1).mean()) / max(1e-9, 1 - beliefs.mean(0).max())
    return "overlap" if doubt > _OVERLAP_FROM else "good"
