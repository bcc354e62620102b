import math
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
        imbalance = math.log(len(log_p)) - log_p.logsumexp(0).mean()
        fit = cross_entropy(log_p, self.soft_labels(state, target))
        losses = fit + self.alpha * imbalance + self.beta * entropy(log_p)
        return losses, torch.cat([state[:, log_p.shape[1] :], log_p.exp()], 1)
