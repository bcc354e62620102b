from typing import Unpack

import torch
from torch import Tensor

from unswayed.losses.base import Conventions, StatefulLoss
from unswayed.losses.functional import cross_entropy, normalised_or, one_hot, require_range


def squeeze(log_p: Tensor, gamma: float) -> Tensor:
    """p^gamma, scaled to sum to 1."""
    return (gamma * log_p).softmax(1)


class TCRLoss(StatefulLoss):
    """Temporal Calibrated Regularization (Wu et al.): train toward the previous epoch's prediction.

    The target is `beta * label + (1 - beta) * remembered prediction`, or the label for a row not yet seen.
    From epoch `squeeze_from` on (None: never), predictions are sharpened by `gamma` as they are stored.
    `delay` is the age in epochs of the prediction used; 0 uses the present one. With `momentum`, the memory
    is an exponential average over epochs.
    """

    def __init__(
        self,
        num_samples: int,
        num_classes: int,
        beta: float = 0.1,
        gamma: float = 1.1,
        squeeze_from: int | None = 80,
        *,
        delay: int = 1,
        momentum: float = 0.0,
        **common: Unpack[Conventions],
    ) -> None:
        require_range("delay", delay, 0)
        # A row is a queue of `delay` predictions, oldest first.
        super().__init__(num_samples, num_classes, num_classes * max(delay, 1), **common)
        self.beta = require_range("beta", beta, 0, 1)
        self.gamma = require_range("gamma", gamma, 1)
        self.momentum = require_range("momentum", momentum, 0, 0.999)
        self.squeeze_from, self.delay = squeeze_from, delay
        self.scheduled = bool(squeeze_from)

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        classes, label = log_p.shape[1], one_hot(target, log_p)
        squeezing = self.squeeze_from is not None and self.epoch >= self.squeeze_from
        present = squeeze(log_p.detach(), self.gamma if squeezing else 1.0)
        remembered = normalised_or(state[:, :classes], label) if self.delay else present
        newest = self.momentum * state[:, -classes:] + (1 - self.momentum) * present
        losses = cross_entropy(log_p, self.beta * label + (1 - self.beta) * remembered)
        return losses, torch.cat([state[:, classes:], newest], 1)
