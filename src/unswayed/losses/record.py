"""Each row's predictions over a run, and what they say about the labels."""

# Some annotated types are not imported at run time, and inspect.signature would evaluate them.
from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from unswayed.losses.checks import Checked
from unswayed.losses.functional import widened
from unswayed.losses.table import SampleTable

if TYPE_CHECKING:
    from unswayed.audit.belief import Belief
    from unswayed.audit.evidence import Evidence

# A network has learned every label, right or wrong, once it disputes hardly any, or few after a sudden fall.
_HARDLY_ANY, _FEW, _SUDDEN_FALL = 0.005, 0.08, 2.5
# The columns after the predictions: the number of visits, the last predicted class, and the label plus 1.
_VISITS, _PREDICTED, _LABEL = -3, -2, -1


class Record(Checked):
    """Keeps each row's label, and the sum of its predicted probabilities from its second visit on.

    A new sum begins after each number of visits in `stages`, so that the end of a run can be left out.
    """

    num_samples: int
    num_classes: int

    def __init__(
        self, num_samples: int, num_classes: int, stages: Sequence[int] = (), *, ignore_index: int = -100
    ) -> None:
        super().__init__(ignore_index)
        self.num_samples, self.num_classes, self.stages = num_samples, num_classes, tuple(stages)
        self.table = SampleTable(num_samples, (len(stages) + 1) * num_classes + 3)

    def forward(self, logits: Tensor, target: Tensor, index: Tensor | None = None) -> None:
        """Take in a training batch. A validation batch, made under `torch.no_grad()`, is passed over."""
        learning = self.training and (torch.is_grad_enabled() or getattr(logits, "requires_grad", False))
        self._check(logits, target, index, learning)
        if learning and index is not None:
            labels = target.long().masked_fill(target.long() == self.ignore_index, -1)
            self.add(widened(logits.detach()).log_softmax(1), labels, index, torch.ones_like(labels, dtype=torch.bool))

    def add(self, log_p: Tensor, labels: Tensor, index: Tensor, counted: Tensor) -> None:
        """Take in the `counted` rows, unchecked. An unlabelled row's label is -1."""
        index, p = index.to(log_p.device, torch.long), log_p.detach().exp().float()
        state = self.table.read(index)
        visits = state[:, _VISITS, None]
        stage = sum((visits >= end for end in self.stages), torch.zeros_like(visits))
        current = stage == torch.arange(len(self.stages) + 1, device=p.device)
        # An untrained network's predictions say little, so the second visit replaces the first.
        sums = state[:, :_VISITS] * (visits != 1) + (current[:, :, None] * p[:, None]).flatten(1)
        rows = torch.cat([sums, visits + 1, p.argmax(1, keepdim=True), labels[:, None] + 1], 1)
        self.table.write(index, torch.where((counted & rows.isfinite().all(1))[:, None], rows, state))

    @property
    def visits(self) -> Tensor:
        return self.table.rows[:, _VISITS].long().cpu()

    @property
    def labels(self) -> Tensor:
        """-1 for a row that is unlabelled or not yet seen."""
        return self.table.rows[:, _LABEL].long().cpu() - 1

    @property
    def probabilities(self) -> Tensor:
        """The mean prediction [rows, classes] over the stages that count; zero for a row not yet seen."""
        total = self._sums[:, : self.stages_before_memorising() or None].sum(1)
        return total / total.sum(1, keepdim=True).clamp(min=1e-12)

    def stages_before_memorising(self) -> int | None:
        """How many stages count, if the network came to fit every label. The one before that is tainted too."""
        sums, labels, last = self._sums, self.labels, self.table.rows[:, _PREDICTED].cpu()
        reached = (sums.sum(2) > 0) & (labels >= 0)[:, None]
        common = 2 * reached.sum(0) > reached[:, 0].sum()
        disputed = ((sums.argmax(2) != labels[:, None]) & reached).sum(0) / reached.sum(0)
        shares = [*disputed[common].tolist(), float((last != labels)[labels >= 0].float().mean())]
        fitted = [stage for stage, share in enumerate(shares) if share < _HARDLY_ANY] or [
            stage for stage in range(2, len(shares)) if shares[stage] < min(_FEW, shares[stage - 1] / _SUDDEN_FALL)
        ]
        return max(1, fitted[0] - 1) if fitted else None

    def belief(self, *, robust: bool = False) -> tuple[Evidence, Belief] | None:
        """Of the rows seen so far, in order. None until labels of two classes were seen."""
        # NumPy and SciPy are loaded only once there is something to estimate.
        from unswayed.audit.belief import belief_from
        from unswayed.audit.evidence import Evidence

        seen = self.visits > 0
        labels = self.labels[seen]
        if len(labels[labels >= 0].unique()) < 2:
            return None
        evidence = Evidence(labels.numpy(), self.num_classes)
        return evidence, belief_from(self.probabilities[seen].numpy(), evidence, seen=self.passes > 1, robust=robust)

    @property
    def passes(self) -> int:
        """How often a typical row was seen. On its first visit, it is predicted before its label is learned."""
        visits = self.visits
        return int(visits[visits > 0].median()) if visits.any() else 0

    def noise_rate(self) -> float | None:
        """The estimated share of wrong labels. None while the predictions say too little."""
        from unswayed.audit.ranking import judge

        found = self.belief()
        return None if found is None else judge(*found).noise_rate

    @property
    def _sums(self) -> Tensor:
        return self.table.rows[:, :_VISITS].cpu().unflatten(1, (-1, self.num_classes))

    def _saved_labels(self, index: Tensor) -> Tensor:
        return self.table.read(index)[:, _LABEL] - 1
