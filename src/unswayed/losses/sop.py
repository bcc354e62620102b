from typing import Unpack

import torch
from torch import Tensor

from unswayed.losses.base import Conventions, StatefulLoss
from unswayed.losses.functional import one_hot, pick, require_range

_FLOOR = 1e-4


class SOPLoss(StatefulLoss):
    """Sparse over-parameterization (Liu et al. 2022): each sample learns a term that absorbs a wrong label.

    The state holds the paper's u in the label's column and v in the others. The loss takes their gradient
    step itself, so no optimiser needs them. `lr_u` and `lr_v` are per sample: the paper's 1 and 10 apply to
    a mean over 128 rows. u and v start at `start`, because at 0 they would never move.
    """

    def __init__(
        self,
        num_samples: int,
        num_classes: int,
        lr_u: float = 1 / 128,
        lr_v: float = 10 / 128,
        start: float = 1e-8,
        **common: Unpack[Conventions],
    ) -> None:
        super().__init__(num_samples, num_classes, num_classes, **common)
        self.lr_u, self.lr_v = require_range("lr_u", lr_u, 0), require_range("lr_v", lr_v, 0)
        self.table.rows.fill_(require_range("start", start, 1e-15, 1))

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        label, p = one_hot(target, log_p), log_p.exp()
        noise = state.square().clamp(max=1) * (2 * label - 1)
        shifted = p + noise
        floored = shifted.clamp(min=_FLOOR)
        share = pick(floored, target) / floored.sum(1)
        residual = one_hot(p.argmax(1), p) + noise - label
        losses = residual.square().sum(1) - share.clamp(min=_FLOOR).log()
        with torch.no_grad():
            # v learns from the squared error alone, u from the cross-entropy too.
            unclipped = (share >= _FLOOR)[:, None] & (shifted >= _FLOOR)
            from_entropy = label * unclipped * (1 / floored.sum(1, keepdim=True) - 1 / floored)
            gradient = (2 * residual + from_entropy) * (2 * label - 1) * 2 * state * (state.abs() <= 1)
            rates = label * self.lr_u + (1 - label) * self.lr_v
        return losses, state - rates * gradient
