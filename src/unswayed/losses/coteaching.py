import math
from typing import Unpack

import torch
from torch import Tensor

from unswayed.errors import InputError
from unswayed.losses.base import Conventions, PairLoss
from unswayed.losses.functional import require_range
from unswayed.losses.record import Record


class CoTeachingLoss(PairLoss):
    """Co-teaching (Han et al. 2018): each of two networks picks the small-loss rows that the other learns from.

    The dropped share rises to `noise_rate` over `ramp_epochs`. Without a rate, the first network's predictions give
    an estimate after each of those epochs from the second on, and each call needs the rows' indices.
    """

    def __init__(
        self,
        num_samples: int,
        num_classes: int,
        noise_rate: float | None = None,
        ramp_epochs: float = 10,
        **common: Unpack[Conventions],
    ) -> None:
        super().__init__(**common)
        self.num_classes, self.ramp_epochs = num_classes, require_range("ramp_epochs", ramp_epochs, 1)
        self.noise_rate = require_range("noise_rate", noise_rate or 0.0, 0, 0.99)
        self.record = Record(num_samples, num_classes) if noise_rate is None else None
        self.num_samples = num_samples if noise_rate is None else None

    def set_epoch(self, epoch: int) -> None:
        if self.record is not None and epoch != self.epoch and 2 <= epoch <= max(4, math.ceil(self.ramp_epochs)):
            self.noise_rate = self.record.noise_rate() or 0.0
        super().set_epoch(epoch)

    def row_weights(self, log_p: Tensor, losses: Tensor, counted: Tensor) -> Tensor:
        share = 1 - self.noise_rate * min(self.epoch / self.ramp_epochs, 1)
        # The margin keeps a product such as 0.6 * 20 from rounding down to 11.
        kept = (share * counted.sum() + 1e-3).floor().clamp(min=1)
        places = losses.masked_fill(~counted, math.inf).argsort(dim=1, stable=True).argsort(1)
        return (places < kept).flip(0)

    def get_extra_state(self) -> Tensor:
        return torch.tensor([self.epoch, self.noise_rate], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        if state.shape != (2,):
            raise InputError("The saved state belongs to another loss. Use the same loss, or start afresh.")
        self.epoch = int(state[0])
        self.noise_rate = self.noise_rate if self.record is None else float(state[1])

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        if self.record is not None and self._learning and index is not None:
            self.record.add(log_p[0], target, index, counted)
        return super()._losses(log_p, target, index, counted)

    def _saved_labels(self, index: Tensor) -> Tensor | None:
        return None if self.record is None else self.record._saved_labels(index)
