"""The default: TCR, with Bayes' rule in place of a fixed trust in the label."""

from collections.abc import Sequence
from functools import cached_property

from torch import Tensor, nn

from unswayed.audit.belief import belief_from
from unswayed.audit.noise import uniform_noise
from unswayed.losses.auto import judging_epochs, posterior_target, remembered
from unswayed.losses.functional import cross_entropy, require_range
from unswayed.methods.base import Batch, Method, Run
from unswayed.methods.neighbours import Neighbours
from unswayed.methods.registry import register
from unswayed.methods.tables import OnDevice, class_table, for_audit, for_training

_LEAST_CHANCE = 1e-12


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
        self.guide, classes = run.task.guide, run.task.num_classes
        self.memory = class_table(len(run.task.labels), classes, run.task.labels.device)
        self.matrix = uniform_noise(classes, 1e-9) if self.guide is None else None
        self.neighbours = Neighbours(len(run.task.labels))
        self.reads_features = self.guide is None and self.neighbours.can_vote(classes)
        self._features: Tensor | None = None

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        if self.guide is None and epoch in judging_epochs(self.run.epochs):
            belief = belief_from(for_audit(self.run.record), self.run.task.evidence(), seen=True, robust=True)
            if belief.informative:
                self.matrix = belief.matrix
                vars(self).pop("log_likelihood", None)

    @cached_property
    def log_likelihood(self) -> Tensor | OnDevice:
        if self.matrix is None:
            assert self.guide is not None
            return self.guide.log_likelihood
        return for_training(self.run.task.evidence().log_likelihood(self.matrix), self.run.task.labels.device)

    def logits(self, network: nn.Module, view: Tensor) -> Tensor:
        if not self.reads_features:
            return network(view)
        logits, features = network(view).tensor_split([self.run.task.num_classes], 1)
        # Until the noise is first estimated, the targets are the labels, and the features young.
        votes = features.numel() > 0 and self.epoch >= min(judging_epochs(self.run.epochs))
        self._features = features.detach().float() if votes else None
        return logits

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        log_p, index = logits[0].log_softmax(1), batch.index
        belief, newest = self._belief(index), log_p.detach()
        target = posterior_target(belief, self.log_likelihood[index])
        if self._features is not None:
            newest = self.neighbours.consult(index, batch.labels, self._features, newest.exp(), target)
            newest, self._features = newest.clamp(min=_LEAST_CHANCE).log(), None
        if self.guide is None:
            self.memory[index] = remembered(belief, newest, self.gamma, self.epoch, self.run.epochs)
        else:
            self.memory[index] = self.gamma * newest
        return [cross_entropy(log_p, target)]

    def _belief(self, index: Tensor) -> Tensor:
        if self.guide is None:
            return self.memory[index]
        # A guide knows more than a network in its first epoch.
        if self.epoch < 2:
            return self.guide.scores[index]
        return self.memory[index].lerp(self.guide.scores[index], self.guide.anchors[index])
