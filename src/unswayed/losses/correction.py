"""Loss correction (Patrini et al. 2017). A noise matrix holds P(given | true class) at [true, given]."""

import math
from typing import Any, Unpack

import torch
from torch import Tensor

from unswayed.errors import InputError
from unswayed.losses.base import Conventions, LabelLoss
from unswayed.losses.functional import cross_entropy

_LEAST_PROBABILITY = 1e-7


def checked_matrix(values: Any) -> Tensor:
    """`values` as a float64 noise matrix."""
    try:
        matrix = torch.as_tensor(values, dtype=torch.float64, device="cpu")
    except (TypeError, ValueError) as error:
        raise InputError("A noise matrix is a square table of numbers, as in [[0.9, 0.1], [0.2, 0.8]].") from error
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(f"A noise matrix must be square, not of shape {list(matrix.shape)}.")
    if not ((matrix >= 0).all() and ((matrix.sum(1) - 1).abs() < 1e-3).all()):
        raise InputError("Each row of a noise matrix is a true class, and holds probabilities that sum to 1.")
    return matrix


class ForwardLoss(LabelLoss):
    """Cross-entropy of the label under `p @ matrix`, the prediction as the noise would corrupt it."""

    def __init__(self, matrix: Any, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        # Not a buffer, which `.half()` would round.
        self._log_by_label = checked_matrix(matrix).T.clamp(min=1e-30).log().float()
        self.num_classes = len(self._log_by_label)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        self._log_by_label = self._log_by_label.to(log_p.device)
        return -(log_p + self._log_by_label[target]).logsumexp(1)


class BackwardLoss(LabelLoss):
    """The label's row of the inverse matrix times the loss of every class: unbiased, at times negative."""

    def __init__(self, matrix: Any, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        matrix = checked_matrix(matrix)
        if torch.linalg.cond(matrix) > 1e6:
            raise InputError("This noise matrix has no inverse. Blend it with the identity, or use forward.")
        self._inverse, self.num_classes = matrix.inverse().float(), len(matrix)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        self._inverse = self._inverse.to(log_p.device)
        # Negative weights would otherwise reward driving a probability to 0 without end.
        return cross_entropy(log_p.clamp(min=math.log(_LEAST_PROBABILITY)), self._inverse[target])
