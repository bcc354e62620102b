from typing import Unpack

import torch
from torch import Tensor

from unswayed.losses.base import Conventions, ScheduledLoss
from unswayed.losses.functional import require_range
from unswayed.losses.table import SampleTable

_DROPOUT_IN_BURN_IN, _DROPOUT_AFTER = 0.5, 0.05


class MentorNetLoss(ScheduledLoss):
    """MentorNet's predefined curriculum (Jiang et al. 2018): keep the rows under a running `percentile` of the losses.

    Before `select_from` every row counts. From `soften_from` on, a row over the threshold weighs 1 less its excess.
    Weights are also zeroed at random. In validation, this is cross-entropy.
    """

    def __init__(
        self, percentile: float = 0.7, select_from: int = 27, soften_from: int = 135, **common: Unpack[Conventions]
    ) -> None:
        super().__init__(**common)
        self.percentile = require_range("percentile", percentile, 0, 1)
        self.select_from, self.soften_from = select_from, soften_from
        # As a table, it stays float32 and is the same in every process.
        self._threshold = SampleTable(1, 1)

    @property
    def threshold(self) -> Tensor:
        return self._threshold.rows[0, 0]

    def row_weights(self, losses: Tensor) -> Tensor:
        """The mentor, once the burn-in is over."""
        excess = losses - self.threshold
        return (excess <= 0).float() if self.epoch < self.soften_from else (1 - excess).clamp(0, 1)

    def _losses(self, log_p: Tensor, target: Tensor, index: Tensor | None, counted: Tensor) -> Tensor:
        losses = self.per_sample(log_p, target)
        if not self._learning or not len(losses):
            return losses
        with torch.no_grad():
            only_row = target.new_zeros(1)
            before = self._threshold.read(only_row)
            after = (before + losses.masked_fill(~counted, torch.nan).nanquantile(self.percentile)) / 2
            self._threshold.write(only_row, after.where(after.isfinite(), before))
            if self.epoch < self.select_from:
                weights = (torch.rand_like(losses) >= _DROPOUT_IN_BURN_IN).float()
            else:
                weights = self.row_weights(losses) * (torch.rand_like(losses) >= _DROPOUT_AFTER)
        return weights * losses
