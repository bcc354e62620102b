"""The default: TCR, with Bayes' rule in place of a fixed trust in the label."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unswayed.audit.belief import belief_from
from unswayed.audit.evidence import IMPOSSIBLE
from unswayed.audit.noise import uniform_noise
from unswayed.losses.functional import cross_entropy, require_range
from unswayed.losses.table import SampleTable
from unswayed.methods.base import Batch, Method, Run
from unswayed.methods.registry import register

# Without a guide, the network first learns from the labels alone, and then judges them at these points.
_JUDGED_AT = (0.1, 0.2, 0.4, 0.6)


@register("auto", includes_psdr=True)
class Auto(Method):
    """TCR and PSDR, trusting each label as far as the noise that it measures allows. Needs no noise rate.

    The target is the squeezed prediction of the previous epoch, times the chance of the label under each class.
    """

    takes_unlabelled_rows = True

    def __init__(self, run: Run, *, gamma: float | None = None) -> None:
        super().__init__(run)
        # A new network is less sure of itself than a guided head, and needs more squeezing.
        usual = 1.5 if run.task.guide is None else 1.2
        self.facts["gamma"] = self.gamma = require_range("gamma", usual if gamma is None else gamma, 1)
        self.memory = SampleTable(len(run.task.labels), run.task.num_classes)
        self.guide, evidence = run.task.guide, run.task.evidence()
        if self.guide is None:
            self._assume(uniform_noise(evidence.num_classes, 1e-9))
        else:
            self.memory.rows, self.log_likelihood = self.guide.scores.clone(), self.guide.log_likelihood

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        if self.guide is None and epoch in [max(2, self.epoch_at(share)) for share in _JUDGED_AT]:
            belief = belief_from(self.run.record.cpu().numpy(), self.run.task.evidence(), seen=True)
            if belief.informative:
                self._assume(belief.matrix)

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        log_p, belief = logits[0].log_softmax(1), self.memory.read(batch.index)
        if self.guide is not None:
            belief = belief.lerp(self.guide.scores[batch.index], self.guide.anchors[batch.index])
        target = (belief + self.log_likelihood[batch.index]).log_softmax(1).clamp(min=IMPOSSIBLE).exp()
        # A guide knows more than a network in its first epoch.
        if self.epoch or self.guide is None:
            self.memory.write(batch.index, self.gamma * log_p)
        return [cross_entropy(log_p, target)]

    def _assume(self, matrix: np.ndarray) -> None:
        task = self.run.task
        self.log_likelihood = torch.tensor(task.evidence().log_likelihood(matrix), device=task.labels.device)
