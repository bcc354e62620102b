"""From labels and predicted probabilities to a verdict on each label."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Verdict:
    noise_rate: float


def judge(labels: np.ndarray, probabilities: np.ndarray) -> Verdict:
    labelled = labels >= 0
    return Verdict(float(np.mean(probabilities[labelled].argmax(1) != labels[labelled])))
