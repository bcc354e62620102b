"""Checks of a batch, for every module that is called with `(logits, target, index)`."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from unswayed.errors import InputError

# Looking at values on an accelerator stalls it, so only a module's first batches are checked there.
_CHECKED_CALLS = 4
# A loaded state is foreign if this share of its labels differs, in as many rows. Fixing a few labels is fine.
_FOREIGN_SHARE, _COMPARED_ROWS = 1 / 3, 32
_PASSES_WITHOUT_EPOCH = 3


class Checked(nn.Module):
    num_classes: int | None = None
    num_samples: int | None = None
    """Set by a module that needs each row's index."""
    scheduled = False
    """Set by a module whose behaviour turns on the epoch."""

    def __init__(self, ignore_index: int) -> None:
        super().__init__()
        self.ignore_index, self.epoch = ignore_index, 0
        # Counted apart, so that a validation pass ahead of training cannot use up the checks.
        self._calls = {True: 0, False: 0}
        self._rows_without_epoch: int | None = 0
        self._counted_from_zero: tuple[int, Tensor] | None = None
        self._differences: list[bool] | None = None

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, counting from 0."""
        self.epoch, self._rows_without_epoch = epoch, None

    def _saved_labels(self, index: Tensor) -> Tensor | None:
        """The labels that these rows had when the state was made; negative where unknown."""
        return None

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        super()._load_from_state_dict(*arguments, **options)
        self._differences = []

    def _check(self, logits: Tensor, target: Tensor, index: Tensor | None, learning: bool) -> None:
        if not (isinstance(logits, Tensor) and isinstance(target, Tensor)):
            raise InputError(
                f"Pass the logits and labels as tensors, not {type(logits).__name__} and {type(target).__name__}."
            )
        if logits.ndim != 2 or target.shape != logits.shape[:1] or target.is_floating_point():
            raise InputError(
                "Pass logits of shape [batch, classes] and integer labels of shape [batch], not "
                f"{list(logits.shape)} and {target.dtype} {list(target.shape)}."
            )
        if self.num_classes not in (None, logits.shape[1]):
            raise InputError(
                f"The logits have {logits.shape[1]} classes and {type(self).__name__} was built for "
                f"{self.num_classes}. Make the two agree."
            )
        if not learning or self.num_samples is None:
            index = None
        elif not isinstance(index, Tensor) or index.shape != target.shape or index.is_floating_point():
            raise InputError(
                f"{type(self).__name__} needs each row's index in the data set, as a tensor of shape [batch]. "
                "Wrap the data set in unswayed.losses.Indexed."
            )
        if torch.compiler.is_compiling() or not len(target):
            return
        self._calls[learning] += 1
        comparing = index is not None and self._differences is not None
        if logits.is_cpu or self._calls[learning] <= _CHECKED_CALLS or comparing:
            self._check_labels(target.long(), logits.shape[1])
            if index is not None:
                self._check_index(target, index)
                self._check_origin(target, index.to(target.device, torch.long))
        if index is not None and self.scheduled:
            self._check_epoch_is_set(len(index))

    def _check_labels(self, target: Tensor, classes: int) -> None:
        stray = target[((target < 0) | (target >= classes)) & (target != self.ignore_index)]
        if len(stray):
            raise InputError(
                f"Label {int(stray[0])} is out of range. Number the classes from 0 to {classes - 1}, "
                f"and give unlabelled rows ignore_index ({self.ignore_index})."
            )

    def _check_index(self, target: Tensor, index: Tensor) -> None:
        low, high = int(index.min()), int(index.max())
        if low < 0 or high >= (self.num_samples or 0):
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
                    "positions in the batch. Wrap the data set in unswayed.losses.Indexed, and pass its index."
                )
            self._counted_from_zero = self.epoch, target.clone()

    def _check_origin(self, target: Tensor, index: Tensor) -> None:
        """After a state is loaded, the first rows must have the labels that it remembers."""
        differences, self._differences = self._differences, None
        if differences is None or (saved := self._saved_labels(index)) is None:
            return
        differences += (saved != target)[(saved >= 0) & (target != self.ignore_index)].tolist()
        if len(differences) < min(_COMPARED_ROWS, self.num_samples or 0):
            self._differences = differences
        elif sum(differences) > _FOREIGN_SHARE * len(differences):
            raise InputError(
                f"{sum(differences)} of {len(differences)} rows have other labels than when this state was saved. "
                "It belongs to another data set, or another order of the rows: use the same, or start afresh."
            )

    def _check_epoch_is_set(self, rows: int) -> None:
        if self._rows_without_epoch is not None:
            self._rows_without_epoch += rows
            if self._rows_without_epoch > _PASSES_WITHOUT_EPOCH * (self.num_samples or 0):
                self._rows_without_epoch = None
                name = type(self).__name__
                warnings.warn(f"{name}'s schedule stands still. Call set_epoch before each epoch.", stacklevel=2)
