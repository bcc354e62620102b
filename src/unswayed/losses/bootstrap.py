"""Bootstrapping (Reed et al. 2015): mix the label with the network's present prediction."""

from typing import Unpack

from torch import Tensor

from unswayed.losses.base import Conventions, LabelLoss
from unswayed.losses.functional import entropy, pick, require_range


class SoftBootstrapLoss(LabelLoss):
    """`CE(beta * label + (1 - beta) * p, p)`. The target is not detached: that would only scale CE."""

    def __init__(self, beta: float = 0.95, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        self.beta = require_range("beta", beta, 0, 1)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        return -self.beta * pick(log_p, target) + (1 - self.beta) * entropy(log_p)


class HardBootstrapLoss(LabelLoss):
    """`CE(beta * label + (1 - beta) * predicted class, p)`."""

    def __init__(self, beta: float = 0.8, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        self.beta = require_range("beta", beta, 0, 1)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        return -self.beta * pick(log_p, target) - (1 - self.beta) * pick(log_p, log_p.argmax(1))
