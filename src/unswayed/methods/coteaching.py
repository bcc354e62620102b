from collections.abc import Sequence

import torch
from torch import Tensor

from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run, label_loss
from unswayed.methods.estimation import noise_rate_or_estimate
from unswayed.methods.registry import register


@register("coteaching", "Han et al. 2018")
class CoTeaching(Method):
    """Two networks each pick the small-loss rows that the other learns from.

    The kept rows' losses are summed and divided by the whole batch, as in the PSDR paper's Algorithm 1.
    """

    num_networks = 2

    def __init__(self, run: Run, *, noise_rate: float | None = None, ramp: float = 0.05) -> None:
        super().__init__(run)
        self.ramp_epochs = max(1.0, require_range("ramp", ramp, 0, 1) * run.epochs)
        self.facts["noise_rate"] = self.noise_rate = noise_rate_or_estimate(run, noise_rate)

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        dropped = self.noise_rate * min(self.epoch / self.ramp_epochs, 1)
        count = max(1, int((1 - dropped) * len(batch.labels) + 1e-9))
        losses = [label_loss(own, batch.labels) for own in logits]
        kept = [torch.zeros_like(own).index_fill_(0, own.topk(count, largest=False).indices, 1) for own in losses]
        return [losses[0] * kept[1], losses[1] * kept[0]]
