from typing import Unpack

from torch import Tensor

from unswayed.losses.base import Conventions, StatefulLoss
from unswayed.losses.functional import pick, require_range


class ELRLoss(StatefulLoss):
    """Early-learning regularization (Liu et al. 2020): `CE + strength * log(1 - <average, p>)`.

    The average of predictions starts at 0, keeps the share `beta`, and takes in the present one before use.
    """

    def __init__(
        self,
        num_samples: int,
        num_classes: int,
        beta: float = 0.7,
        strength: float = 3.0,
        **common: Unpack[Conventions],
    ) -> None:
        super().__init__(num_samples, num_classes, num_classes, **common)
        self.beta, self.strength = require_range("beta", beta, 0, 1), require_range("strength", strength, 0)

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        p = log_p.exp().clamp(1e-4, 1 - 1e-4)
        average = self.beta * state + (1 - self.beta) * (p / p.sum(1, keepdim=True)).detach()
        return self.strength * (1 - (average * p).sum(1)).log() - pick(log_p, target), average
