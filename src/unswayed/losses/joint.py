from typing import Unpack

import torch
from torch import Tensor

from unswayed.losses.base import Conventions, StatefulLoss
from unswayed.losses.functional import cross_entropy, entropy, normalised_or, one_hot, require_range


class JointLoss(StatefulLoss):
    """The first stage of Joint Optimization (Tanaka et al. 2018).

    CE toward a soft label, plus `alpha` times a pull of the batch's mean prediction toward uniform, plus
    `beta` times the entropy. From epoch `relabel_from` on, the soft label is no longer the given label but
    the mean prediction of the last `window` epochs.
    """

    scheduled = True

    def __init__(
        self,
        num_samples: int,
        num_classes: int,
        alpha: float = 1.0,
        beta: float = 0.5,
        relabel_from: int = 70,
        window: int = 10,
        **common: Unpack[Conventions],
    ) -> None:
        require_range("window", window, 1)
        super().__init__(num_samples, num_classes, num_classes * window, **common)
        self.alpha, self.beta = require_range("alpha", alpha, 0), require_range("beta", beta, 0)
        self.relabel_from, self.window = relabel_from, window

    def soft_labels(self, state: Tensor, target: Tensor) -> Tensor:
        total = state.unflatten(1, (self.window, -1)).sum(1)
        label = one_hot(target, total)
        return normalised_or(total, label) if self.epoch >= self.relabel_from else label

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        losses = cross_entropy(log_p, self.soft_labels(state, target)) + self.beta * entropy(log_p)
        return losses, torch.cat([state[:, log_p.shape[1] :], log_p.exp()], 1)

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        losses = super()._losses(log_p, target, index, counted)
        if not self._learning:
            return losses
        # Ignored rows take no part in the batch's mean prediction.
        log_total = log_p.masked_fill(~counted[:, None], -1e4).logsumexp(0)
        return losses + self.alpha * (counted.sum().clamp(min=1).log() - log_total.mean())
