from collections.abc import Sequence

import torch
from torch import Tensor

from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run, label_loss
from unswayed.methods.registry import register

# Dividing by very few rows would make one step as noisy as a batch of one.
_LEAST_SHARE = 0.1


@register("decoupling", "Malach & Shalev-Shwartz 2017")
class Decoupling(Method):
    """Two networks learn only from rows on which they disagree."""

    num_networks = 2

    def __init__(self, run: Run, *, warm_up: float = 0.1) -> None:
        super().__init__(run)
        self.first_epoch = self.epoch_at(require_range("warm_up", warm_up, 0, 1))

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        chosen = (logits[0].argmax(1) != logits[1].argmax(1)).float()
        if self.epoch < self.first_epoch:
            chosen = torch.ones_like(chosen)
        weights = chosen / chosen.mean().clamp(min=_LEAST_SHARE)
        return [weights * label_loss(own, batch.labels) for own in logits]
