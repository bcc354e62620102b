from collections.abc import Sequence

from torch import Tensor

from unswayed.losses import DecouplingLoss
from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run
from unswayed.methods.registry import register


@register("decoupling", "Malach & Shalev-Shwartz 2017")
class Decoupling(Method):
    """Two networks learn only from rows on which they disagree."""

    num_networks = 2

    def __init__(self, run: Run, *, warm_up: float = 0.1) -> None:
        super().__init__(run)
        self.loss = DecouplingLoss(self.epoch_at(require_range("warm_up", warm_up, 0, 1)), reduction="none")

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        return list(self.loss(logits, batch.labels))
