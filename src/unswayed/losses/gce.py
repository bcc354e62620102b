from typing import Unpack

from torch import Tensor

from unswayed.losses.base import Conventions, LabelLoss
from unswayed.losses.functional import pick, require_range


class GCELoss(LabelLoss):
    """Generalised cross-entropy (Zhang & Sabuncu 2018): `(1 - p_label^q) / q`."""

    def __init__(self, q: float = 0.7, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        self.q = require_range("q", q, 1e-6, 1)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        # Through the logarithm, since the power has an infinite slope at 0.
        return -(self.q * pick(log_p, target)).expm1() / self.q
