"""The default: TCR, with Bayes' rule in place of a fixed trust in the label."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unswayed.audit.belief import belief_from
from unswayed.audit.evidence import IMPOSSIBLE
from unswayed.audit.noise import uniform_noise
from unswayed.losses.functional import cross_entropy, require_range
from unswayed.losses.table import SampleTable
from unswayed.methods.base import Batch, Guide, Method, Run
from unswayed.methods.registry import register

# Without a guide, the network first learns from the labels alone, and then judges them at these points.
_JUDGED_AT = (0.2, 0.4, 0.6)


@register("auto", includes_psdr=True)
class Auto(Method):
    """TCR and PSDR, trusting each label as far as the noise that it measures allows. Needs no noise rate.

    The target is the squeezed prediction of the previous epoch, times the chance of the label under each class.
    """

    takes_unlabelled_rows = True

    def __init__(self, run: Run, *, gamma: float = 1.1) -> None:
        super().__init__(run)
        self.gamma = require_range("gamma", gamma, 1)
        self.memory = SampleTable(len(run.task.labels), run.task.num_classes)
        self.guide = run.task.guide
        if self.guide is not None:
            self.memory.rows = self.guide.scores.clone()

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        if self.run.task.guide is not None:
            return
        evidence, device = self.run.task.evidence(), self.run.task.labels.device
        if epoch == 0:
            matrix = uniform_noise(evidence.num_classes, 1e-9)
        elif epoch in [max(2, self.epoch_at(share)) for share in _JUDGED_AT]:
            matrix = belief_from(self.run.record.cpu().numpy(), evidence, decisive=True).matrix
        else:
            return
        self.guide = Guide(torch.zeros(()), torch.tensor(evidence.log_likelihood(matrix), device=device))

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        assert self.guide is not None
        log_p, belief = logits[0].log_softmax(1), self.memory.read(batch.index)
        if self.guide.anchor:
            belief = belief.lerp(self.guide.scores[batch.index], self.guide.anchor)
        target = (belief + self.guide.log_likelihood[batch.index]).log_softmax(1).clamp(min=IMPOSSIBLE).exp()
        # A guide knows more than a network in its first epoch.
        if self.epoch or self.run.task.guide is None:
            self.memory.write(batch.index, self.gamma * log_p)
        return [cross_entropy(log_p, target)]
