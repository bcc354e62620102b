"""What the losses share: torch's conventions, checks of the arguments, and per-sample state."""

from typing import Literal, TypedDict, Unpack, get_args

import torch
from torch import Tensor, nn

from unswayed.errors import InputError, unknown_name
from unswayed.losses.functional import pick, widened
from unswayed.losses.table import SampleTable

Reduction = Literal["mean", "sum", "none"]

# Looking at values on an accelerator stalls it, so only a loss's first batches are checked there.
_CHECKED_CALLS = 4


class Conventions(TypedDict, total=False):
    weight: Tensor | None
    ignore_index: int
    reduction: Reduction


def checked_reduction(reduction: Reduction) -> Reduction:
    if reduction not in get_args(Reduction):
        raise unknown_name("reduction", reduction, get_args(Reduction))
    return reduction


class LabelLoss(nn.Module):
    """Cross-entropy, and the base of every loss that takes labels.

    `weight`, `ignore_index` and `reduction` mean what they do in `torch.nn.CrossEntropyLoss`, except that the
    mean of a batch with every row ignored is 0.
    """

    weight: Tensor | None
    num_classes: int | None = None

    def __init__(
        self, *, weight: Tensor | None = None, ignore_index: int = -100, reduction: Reduction = "mean"
    ) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.ignore_index, self.reduction = ignore_index, checked_reduction(reduction)
        self.epoch = 0
        # Counted apart, so that a validation pass ahead of training cannot use up the checks.
        self._calls = {True: 0, False: 0}

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, counting from 0."""
        self.epoch = epoch

    def forward(self, logits: Tensor, target: Tensor, index: Tensor | None = None) -> Tensor:
        """`logits` is [batch, classes]; `target` and the rows' data set `index` are [batch]."""
        self._check(logits, target, index)
        target = target.long()
        counted = target != self.ignore_index
        target = target * counted
        losses = self._losses(widened(logits).log_softmax(1), target, index, counted)
        weights = (counted if self.weight is None else self.weight[target] * counted).to(losses.dtype)
        losses = losses * weights
        if self.reduction == "none":
            return losses
        return losses.sum() if self.reduction == "sum" else losses.sum() / weights.sum().clamp(min=1e-12)

    def per_sample(self, log_p: Tensor, target: Tensor) -> Tensor:
        return -pick(log_p, target)

    @property
    def _learning(self) -> bool:
        return self.training and torch.is_grad_enabled()

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        return self.per_sample(log_p, target)

    def _check(self, logits: Tensor, target: Tensor, index: Tensor | None) -> None:
        if logits.ndim != 2 or target.shape != logits.shape[:1] or target.is_floating_point():
            raise InputError(
                "Pass logits of shape [batch, classes] and integer labels of shape [batch], not "
                f"{list(logits.shape)} and {target.dtype} {list(target.shape)}."
            )
        if self.num_classes not in (None, logits.shape[1]):
            raise InputError(
                f"The logits have {logits.shape[1]} classes and the loss was built for {self.num_classes}. "
                "Make the two agree."
            )
        if self.weight is not None and self.weight.shape != logits.shape[1:]:
            raise InputError(f"Pass one weight per class: {logits.shape[1]}, not {list(self.weight.shape)}.")
        if torch.compiler.is_compiling() or not len(target):
            return
        self._calls[self._learning] += 1
        if logits.is_cpu or self._calls[self._learning] <= _CHECKED_CALLS:
            self._check_values(target.long(), index, logits.shape[1])

    def _check_values(self, target: Tensor, index: Tensor | None, classes: int) -> None:
        stray = target[((target < 0) | (target >= classes)) & (target != self.ignore_index)]
        if len(stray):
            raise InputError(
                f"Label {int(stray[0])} is out of range. Number the classes from 0 to {classes - 1}, "
                f"and give unlabelled rows ignore_index ({self.ignore_index})."
            )


class StatefulLoss(LabelLoss):
    """A loss that keeps a row of numbers for each sample between epochs.

    Only a call in training mode with gradients enabled changes them, so validation leaves no trace.
    """

    def __init__(self, num_samples: int, num_classes: int, width: int, **common: Unpack[Conventions]) -> None:
        super().__init__(**common)
        self.num_samples, self.num_classes = num_samples, num_classes
        self.table = SampleTable(num_samples, width)
        self._counted_from_zero: tuple[int, Tensor] | None = None

    def step(self, log_p: Tensor, target: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The losses [batch] and the samples' next state, given their present `state` [batch, width]."""
        raise NotImplementedError

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.epoch)

    def set_extra_state(self, state: Tensor) -> None:
        self.epoch = int(state)

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        if not self._learning:
            # A validation row's index would address a training row's state.
            return self.per_sample(log_p, target)
        if index is None or index.shape != target.shape or index.is_floating_point():
            raise InputError(f"{type(self).__name__} needs each row's index in the data set, of shape [batch].")
        index = index.to(log_p.device, torch.long)
        state = self.table.read(index)
        losses, next_state = self.step(log_p, target, state)
        # A gradient scaler skips a step whose logits overflowed, and the state must outlive it too.
        usable = counted & next_state.isfinite().all(1)
        self.table.write(index, torch.where(usable[:, None], next_state, state))
        return losses

    def _check_values(self, target: Tensor, index: Tensor | None, classes: int) -> None:
        super()._check_values(target, index, classes)
        if index is None or index.shape != target.shape or not self._learning:
            return
        low, high = int(index.min()), int(index.max())
        if low < 0 or high >= self.num_samples:
            raise InputError(
                f"Index {low if low < 0 else high} is out of range for {self.num_samples} samples. "
                "Pass each row's index in the training set, and the set's length as num_samples."
            )
        if low == 0 and high == len(index) - 1 and index.tolist() == list(range(len(index))):
            # The same rows cannot come twice in an epoch with other labels.
            epoch, labels = self._counted_from_zero or (None, target)
            if epoch == self.epoch and len(labels) == len(target) and not labels.equal(target):
                raise InputError(
                    "Two batches of one epoch had indices 0, 1, 2, ... and different labels, so these are "
                    "positions in the batch. Have the data set return each row's own index."
                )
            self._counted_from_zero = self.epoch, target.clone()
