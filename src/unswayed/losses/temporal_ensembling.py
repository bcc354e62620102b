import math
from typing import Unpack

from torch import Tensor

from unswayed.losses.base import Conventions, StatefulLoss
from unswayed.losses.functional import normalised_or, pick, require_range


class TemporalEnsemblingLoss(StatefulLoss):
    """Temporal ensembling (Laine & Aila 2017): CE plus the squared distance to past epochs' mean prediction.

    The distance is averaged over classes. Its weight ramps up to `strength` over `ramp_epochs`.
    """

    def __init__(
        self,
        num_samples: int,
        num_classes: int,
        strength: float = 30.0,
        momentum: float = 0.6,
        ramp_epochs: float = 80,
        **common: Unpack[Conventions],
    ) -> None:
        super().__init__(num_samples, num_classes, num_classes, **common)
        self.strength = require_range("strength", strength, 0)
        self.momentum = require_range("momentum", momentum, 0, 0.999)
        self.ramp_epochs = require_range("ramp_epochs", ramp_epochs, 0)
        self.scheduled = bool(ramp_epochs)

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        p = log_p.exp()
        # After t visits a row sums to 1 - momentum^t, so normalising it is the paper's bias correction.
        ensemble = normalised_or(state, p.detach())
        progress = min(self.epoch / self.ramp_epochs, 1) if self.ramp_epochs else 1
        weight = self.strength * math.exp(-5 * (1 - progress) ** 2)
        losses = weight * (p - ensemble).square().mean(1) - pick(log_p, target)
        return losses, self.momentum * state + (1 - self.momentum) * p
