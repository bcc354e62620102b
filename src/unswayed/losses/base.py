"""What the losses share: torch's conventions, and per-sample state."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack, get_args

import torch
from torch import Tensor

from unswayed.errors import InputError, unknown_name
from unswayed.losses.checks import Checked
from unswayed.losses.functional import pick, widened
from unswayed.losses.table import SampleTable

Reduction = Literal["mean", "sum", "none"]


class Conventions(TypedDict, total=False):
    weight: Tensor | None
    ignore_index: int
    reduction: Reduction


def checked_reduction(reduction: Reduction) -> Reduction:
    if reduction not in get_args(Reduction):
        raise unknown_name("reduction", reduction, get_args(Reduction))
    return reduction


class LabelLoss(Checked):
    """Cross-entropy, and the base of every loss that takes labels.

    `weight`, `ignore_index` and `reduction` mean what they do in `torch.nn.CrossEntropyLoss`, except that the
    mean of a batch with every row ignored is 0.
    """

    weight: Tensor | None

    def __init__(
        self, *, weight: Tensor | None = None, ignore_index: int = -100, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(ignore_index)
        self.register_buffer("weight", None if weight is None else torch.as_tensor(weight))
        self.reduction = checked_reduction(reduction)

    def forward(self, logits: Tensor, target: Tensor, index: Tensor | None = None) -> Tensor:
        """`logits` is [batch, classes]; `target` and the rows' data set `index` are [batch]."""
        self._check(logits, target, index, self._learning)
        return self._reduced(logits, target, index)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        return -pick(log_p, target)

    @property
    def _learning(self) -> bool:
        return self.training and torch.is_grad_enabled()

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        return self.per_sample(log_p, target)

    def _reduced(self, logits: Tensor, target: Tensor, index: Tensor | None) -> Tensor:
        if self.weight is not None and self.weight.shape != logits.shape[-1:]:
            raise InputError(f"Pass one weight per class: {logits.shape[-1]}, not {list(self.weight.shape)}.")
        target = target.long()
        counted = target != self.ignore_index
        target = target * counted
        losses = self._losses(widened(logits).log_softmax(-1), target, index, counted)
        weights = (counted if self.weight is None else self.weight[target] * counted).to(losses.dtype)
        losses = losses * weights
        if self.reduction == "none":
            return losses
        return losses.sum() if self.reduction == "sum" else losses.sum() / weights.sum().clamp(min=1e-12)


class ScheduledLoss(LabelLoss):
    """A loss whose epoch is part of its `state_dict`."""

    scheduled = True

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.epoch)

    def set_extra_state(self, state: Tensor) -> None:
        self.epoch = int(state)


class StatefulLoss(ScheduledLoss):
    """A loss that keeps a row of numbers for each sample between epochs.

    Only a call in training mode with gradients enabled changes them, so validation leaves no trace.
    """

    num_samples: int
    num_classes: int
    scheduled = False

    def __init__(self, num_samples: int, num_classes: int, width: int, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        self.num_samples, self.num_classes = num_samples, num_classes
        self.table = SampleTable(num_samples, width)
        # Each row's label plus 1, by which a state of another data set is known.
        self._given = SampleTable(num_samples, 1)

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The losses [batch] and the samples' next state, given their present `state` [batch, width]."""
        raise NotImplementedError

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        if not self._learning or index is None:
            # A validation row's index would address a training row's state.
            return self.per_sample(log_p, target)
        index = index.to(log_p.device, torch.long)
        state = self.table.read(index)
        losses, next_state = self.step(log_p, target, state)
        # A gradient scaler skips a step whose logits overflowed, and the state must outlive it too.
        usable = counted & next_state.isfinite().all(1)
        self.table.write(index, torch.where(usable[:, None], next_state, state))
        if self.epoch == 0:
            self._given.write(index, (target + counted)[:, None])
        return losses

    def _saved_labels(self, index: Tensor) -> Tensor:
        return self._given.read(index)[:, 0] - 1


class PairLoss(ScheduledLoss):
    """Weighted cross-entropy for two networks that train together.

    The result is the sum of both networks' losses, or [2, batch] with `reduction="none"`. In validation, every
    weight is 1.
    """

    def forward(self, logits: Tensor | Sequence[Tensor], target: Tensor, index: Tensor | None = None) -> Tensor:
        """`logits` holds each network's [batch, classes] for the same rows."""
        if len(logits) != 2 or logits[0].ndim != 2 or logits[0].shape != logits[1].shape:
            raise InputError(
                f"{type(self).__name__} takes two networks' logits of one shape: loss((first, second), target)."
            )
        self._check(logits[0], target, index, self._learning)
        return self._reduced(torch.stack([logits[0], logits[1]]), target, index)

    def row_weights(self, log_p: Tensor, losses: Tensor, counted: Tensor) -> Tensor:
        """[2, batch] or [batch], from `log_p` [2, batch, classes] and the cross-entropies [2, batch]."""
        raise NotImplementedError

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        losses = torch.stack([self.per_sample(own, target) for own in log_p])
        return losses * self.row_weights(log_p.detach(), losses.detach(), counted) if self._learning else losses
