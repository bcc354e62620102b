"""The default method's loss: TCR, with Bayes' rule in place of a fixed trust in the label."""

import math
from typing import Unpack

import torch
from torch import Tensor

from unswayed.losses.base import Conventions, StatefulLoss
from unswayed.losses.functional import cross_entropy, require_range
from unswayed.losses.record import Record
from unswayed.losses.table import SampleTable

_JUDGED_AT = (0.1, 0.2, 0.4, 0.6)
# Smaller numbers would be subnormal in a product, which slows a CPU to a crawl.
_LEAST_LOGARITHM = -40.0
_TRUSTING_RATE = 1e-9
# A new prediction's weight in the memory is this many epochs' share of the run.
_RENEWALS = 18


def judging_epochs(epochs: int) -> set[int]:
    """The epochs before which the noise is estimated. The first epoch's own errors would pass for noise."""
    return {max(2, round(share * epochs)) for share in _JUDGED_AT}


def remembered(memory: Tensor, log_p: Tensor, gamma: float, epoch: int, epochs: int) -> Tensor:
    """`gamma` times the logarithm of a running mean of predictions. A longer run learns slower, and averages more."""
    if epoch < 2 or (fresh := _RENEWALS / epochs) >= 1:
        return gamma * log_p
    return gamma * torch.logaddexp(memory / gamma + math.log(1 - fresh), log_p + math.log(fresh))


def posterior_target(scores: Tensor, log_likelihood: Tensor) -> Tensor:
    """P(true class | input, label), from logits for the input alone and log P(label | true class)."""
    return (scores + log_likelihood).log_softmax(1).clamp(min=_LEAST_LOGARITHM).exp()


class AutoLoss(StatefulLoss):
    """Trusts each label as far as the noise that it measures allows. Needs no noise rate.

    The target is the latest epochs' prediction to the power `gamma`, times the chance of the label under each
    class. Those chances are estimated from the predictions, at up to four points of a run of `epochs`. Until the
    first, this is cross-entropy.
    """

    scheduled = True

    def __init__(
        self, num_samples: int, num_classes: int, epochs: int, gamma: float = 1.5, **common: Unpack[Conventions]
    ) -> None:
        require_range("num_classes", num_classes, 2)
        super().__init__(num_samples, num_classes, num_classes, **common)
        self.epochs, self.gamma = int(require_range("epochs", epochs, 1)), require_range("gamma", gamma, 1)
        self.record = Record(num_samples, num_classes)
        self._log_by_label = SampleTable(num_classes, num_classes)
        self._log_by_label.rows.fill_(math.log(_TRUSTING_RATE / (num_classes - 1))).fill_diagonal_(0)

    @property
    def noise_matrix(self) -> Tensor:
        """The present estimate of P(given label | true class), at [true, given]."""
        return self._log_by_label.rows.T.exp()

    def set_epoch(self, epoch: int) -> None:
        # A run that resumes within an epoch has judged already.
        due = epoch != self.epoch and epoch in judging_epochs(self.epochs)
        super().set_epoch(epoch)
        if due and (found := self.record.belief(robust=True)) is not None and found[1].informative:
            self._log_by_label.rows.copy_(torch.from_numpy(found[1].matrix).T.clamp(min=1e-15).log().float())

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        losses = cross_entropy(log_p, posterior_target(state, self._log_by_label.read(target)))
        return losses, remembered(state, log_p, self.gamma, self.epoch, self.epochs)

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        if self._learning and index is not None:
            self.record.add(log_p, target, index, counted)
        return super()._losses(log_p, target, index, counted)
