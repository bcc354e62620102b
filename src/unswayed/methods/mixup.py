from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unswayed.errors import InputError
from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run, label_loss
from unswayed.methods.registry import register


@register("mixup", "Zhang et al. 2018")
class Mixup(Method):
    """Trains on blends of two rows and of their labels."""

    changes_batches = True

    def __init__(self, run: Run, *, alpha: float = 8.0) -> None:
        super().__init__(run)
        self.blends = torch.distributions.Beta(require_range("alpha", alpha, 1e-3), alpha)

    def prepare(self, batch: Batch) -> Batch:
        if not batch.views[0].is_floating_point():
            raise InputError("mixup cannot blend token ids. Use --train head for text.")
        self.share = float(self.blends.sample())
        self.partner = torch.randperm(len(batch.index), device=batch.index.device)
        return replace(batch, views=[view[self.partner].lerp(view, self.share) for view in batch.views])

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        own, other = label_loss(logits[0], batch.labels), label_loss(logits[0], batch.labels[self.partner])
        return [self.share * own + (1 - self.share) * other]
