from collections.abc import Sequence

from torch import Tensor

from unswayed.losses import CoTeachingLoss
from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run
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
        ramp_epochs = max(1.0, require_range("ramp", ramp, 0, 1) * run.epochs)
        self.facts["noise_rate"] = rate = noise_rate_or_estimate(run, noise_rate)
        self.loss = CoTeachingLoss(len(run.task.labels), run.task.num_classes, rate, ramp_epochs, reduction="none")

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        return list(self.loss(logits, batch.labels))
