"""Two readings of a model's scores, and the choice between them.

Labels that disagree near a class boundary may be right, because the classes overlap, or wrong, because
labellers err most there. No statistic tells the two apart. A picture or a text normally decides its own class,
so for those the bold reading applies, once the cautious one has proved that there is noise at all.
"""

from dataclasses import dataclass

import numpy as np

from unswayed.audit.calibration import Calibration, calibrate, sample_of
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import fitted_matrix, logarithm, softmax

BOLD_SHARPNESS = 2.5
# The bold reading is taken in full when the cautious one confirms this share of its noise.
_CONFIRMED_SHARE = 1 / 3


@dataclass(frozen=True)
class Belief:
    """Scores for each row's true class, from its input alone, and the noise that goes with them."""

    scores: np.ndarray
    matrix: np.ndarray
    informative: bool = True

    @classmethod
    def cautious(cls, scores: np.ndarray, calibration: Calibration) -> "Belief":
        """Blames noise only where doubt about the class cannot explain the labels."""
        return cls(calibration.apply(scores), calibration.matrix, calibration.informative)

    @classmethod
    def bold(cls, scores: np.ndarray, evidence: Evidence) -> "Belief":
        """Takes the model's best guess as nearly sure, and blames noise for the rest."""
        scores, rows = np.float32(BOLD_SHARPNESS) * scores, sample_of(evidence)
        return cls(scores, fitted_matrix(scores[rows], evidence.take(rows)))

    def toward(self, other: "Belief", share: float) -> "Belief":
        scores = self.scores + np.float32(share) * (other.scores - self.scores)
        return Belief(scores, self.matrix + share * (other.matrix - self.matrix), self.informative)

    def boldness_earned(self, bold: "Belief") -> float:
        """How far to go from this cautious reading toward the bold one, from 0 to 1."""
        confirmed = self._noise_rate() / max(1e-9, bold._noise_rate())
        return min(1.0, (confirmed / _CONFIRMED_SHARE) ** 2) * self.informative

    def _noise_rate(self) -> float:
        sample = self.scores[:: max(1, len(self.scores) // 5003)]
        return float(softmax(sample)[0].mean(0) @ (1 - self.matrix.diagonal()))


def belief_from(probabilities: np.ndarray, evidence: Evidence, *, decisive: bool) -> Belief:
    """From any model's probabilities [rows, classes]. `decisive` says that an input decides its class."""
    scores = logarithm(probabilities)
    cautious = Belief.cautious(scores, calibrate(scores, evidence))
    if not decisive:
        return cautious
    bold = Belief.bold(cautious.scores, evidence)
    return cautious.toward(bold, cautious.boldness_earned(bold))
