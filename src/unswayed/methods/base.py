"""What a method is, and what the trainer offers it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor, nn

from unswayed.audit.evidence import Evidence
from unswayed.data.views import Inputs
from unswayed.errors import InputError
from unswayed.losses import LabelLoss
from unswayed.methods.tables import ClassTable, OnDevice


@dataclass(frozen=True)
class Guide:
    """What other models made of the rows, for `auto` to start from. Both tables are [rows, classes]."""

    scores: Tensor | OnDevice
    """Logits for the true class, from the input alone."""
    log_likelihood: Tensor | OnDevice
    """log P(the row's label | true class)."""
    anchors: Tensor | OnDevice
    """The weight that `scores` keep beside the network's own memory [rows, 1]."""


@dataclass(frozen=True)
class Task:
    """What to learn from. Every tensor is on the training device."""

    inputs: Inputs
    labels: Tensor
    """Given labels [rows]; negative for an unlabelled row."""
    num_classes: int
    build_network: Callable[[], nn.Module]
    trusted: Tensor | None = None
    """Which rows' labels are known to be right [rows]."""
    guide: Guide | None = None
    weights: Tensor | None = None
    """What each row's loss is multiplied by [rows]."""

    def evidence(self) -> Evidence:
        trusted = None if self.trusted is None else (self.trusted & (self.labels >= 0)).cpu().numpy()
        return Evidence(self.labels.cpu().numpy(), self.num_classes, trusted)

    def trusted_rows(self, method: str) -> Tensor:
        if self.trusted is None or not (usable := self.trusted & (self.labels >= 0)).any():
            raise InputError(f"{method} learns from rows whose labels are known to be right. Name them with --trusted.")
        return usable.nonzero().squeeze(1)


@dataclass(frozen=True)
class Batch:
    index: Tensor
    labels: Tensor
    views: list[Tensor]
    """The first is the one that a method trains on."""


class Run(Protocol):
    """The training run, as a method sees it."""

    task: Task
    epochs: int
    networks: list[nn.Module]
    method: Method
    record: ClassTable
    """Each row's predicted probabilities, averaged over the epochs so far [rows, classes]."""

    def batch(self, index: Tensor) -> Batch: ...

    def predict(self, index: Tensor | None = None) -> Tensor:
        """The first network's probabilities for these rows (or all), in evaluation mode."""

    def pilot(
        self, method: MethodFactory, share: float, *, constant_rate: bool = False, hidden: Tensor | None = None
    ) -> Run:
        """Train fresh networks with another method, for `share` of this run's epochs, without `hidden` labels."""


class Method(nn.Module):
    """Turns logits into losses. Networks, optimiser, batches and the backward pass belong to the trainer."""

    num_networks = 1
    takes_unlabelled_rows = False
    changes_batches = False
    """Set by a method whose `prepare` mixes or swaps rows, so that their predictions are not recorded."""
    takes_gradients = False
    """Set by a method that differentiates the network itself. Its passes are neither split nor compiled."""
    reads_features = False
    """Set by a method whose `logits` expects the last layer's input in further columns, where the network has one."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, self.epoch = run, 0
        self.facts: dict[str, object] = {}
        """What the method found out, for the run's summary."""

    def start_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        for module in self.modules():
            if isinstance(module, LabelLoss):
                module.set_epoch(epoch)

    def prepare(self, batch: Batch) -> Batch:
        return batch

    def logits(self, network: nn.Module, view: Tensor) -> Tensor:
        return network(view)

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        """One loss per row for each network. The trainer takes each one's mean over the whole batch."""
        raise NotImplementedError

    @cached_property
    def trained_weights(self) -> tuple[Tensor, ...]:
        """The first network's. Walking its layers for every gradient would show in a step's time."""
        return tuple(weight for weight in self.run.networks[0].parameters() if weight.requires_grad)

    def epoch_at(self, share: float) -> int:
        """Schedules are shares of the run, so that they scale with its length."""
        return round(share * self.run.epochs)


MethodFactory = Callable[[Run], Method]


class LossMethod(Method):
    """A method that is only a loss."""

    def __init__(self, run: Run, loss: LabelLoss) -> None:
        super().__init__(run)
        self.loss = loss
        loss.reduction = "none"

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        return [self.loss(logits[0], batch.labels, batch.index)]


def label_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, labels, reduction="none")


def flat_gradient(loss: Tensor, weights: Sequence[Tensor], *, create_graph: bool = False) -> Tensor:
    """The gradient as one vector. The graph survives for the trainer's backward pass."""
    parts = torch.autograd.grad(loss, weights, retain_graph=True, create_graph=create_graph, materialize_grads=True)
    return flat(parts)


def flat(parts: Sequence[Tensor]) -> Tensor:
    """Filters are stored with their channels last, and are quicker to copy in that order."""
    return torch.cat([(part.permute(0, 2, 3, 1) if part.ndim == 4 else part).flatten() for part in parts])
