from typing import Unpack

from torch import Tensor

from unswayed.losses.base import Conventions, PairLoss
from unswayed.losses.functional import require_range

# Dividing by very few rows would make one step as noisy as a batch of one.
_LEAST_SHARE = 0.1


class DecouplingLoss(PairLoss):
    """Decoupling (Malach & Shalev-Shwartz 2017): after a warm-up, two networks learn only where they disagree."""

    def __init__(self, warm_up_epochs: int = 15, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        self.warm_up_epochs = require_range("warm_up_epochs", warm_up_epochs, 0)

    def row_weights(self, log_p: Tensor, losses: Tensor, counted: Tensor) -> Tensor:
        if self.epoch < self.warm_up_epochs:
            return counted
        chosen = (log_p[0].argmax(1) != log_p[1].argmax(1)) & counted
        return chosen / (chosen.sum() / counted.sum().clamp(min=1)).clamp(min=_LEAST_SHARE)
