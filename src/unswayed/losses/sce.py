from typing import Unpack

from torch import Tensor

from unswayed.losses.base import Conventions, LabelLoss
from unswayed.losses.functional import pick, require_range


class SCELoss(LabelLoss):
    """Symmetric cross-entropy (Wang et al. 2019): `alpha * CE(label, p) + beta * CE(p, label)`.

    `log_zero` stands for the logarithm of the label's zeros. The authors' code uses log(1e-4).
    """

    def __init__(
        self, alpha: float = 0.1, beta: float = 1.0, log_zero: float = -9.21, **common: Unpack[Conventions]
    ) -> None:
        super().__init__(**common)
        self.alpha, self.beta = require_range("alpha", alpha, 0), require_range("beta", beta, 0)
        self.log_zero = require_range("log_zero", log_zero, -100, 0)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        log_label = pick(log_p, target)
        return -self.alpha * log_label - self.beta * self.log_zero * (1 - log_label.exp())
