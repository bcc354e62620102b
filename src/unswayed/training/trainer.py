"""The training loop."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from unswayed import ranks
from unswayed.audit.computed import CELLS_PER_READ
from unswayed.data.views import Inputs
from unswayed.errors import InputError
from unswayed.losses import PSDRLoss
from unswayed.losses.table import SampleTable
from unswayed.methods import Batch, MethodChoice, Task
from unswayed.methods.base import MethodFactory
from unswayed.methods.objective import objective
from unswayed.methods.tables import class_table, stored
from unswayed.models.features import with_features
from unswayed.progress import say, track
from unswayed.training import snapshot
from unswayed.training.checkpoint import Checkpoint
from unswayed.training.recipe import Recipe
from unswayed.training.replay import Replay, is_known
from unswayed.training.runtime import repeatable, training_pass

EpochWatcher = Callable[["Trainer"], dict[str, float]]
"""Called after each epoch; what it returns joins that epoch's entry in the history."""

_EVALUATED_NUMBERS = 2**20
_RECORDED_PASSES = 5
# Each epoch records its steps anew, at the cost of a few.
_STEPS_WORTH_REPLAYING = 20


def train(
    task: Task,
    method: MethodChoice,
    recipe: Recipe,
    seed: int,
    watcher: EpochWatcher | None = None,
    checkpoint: Checkpoint | None = None,
) -> Trainer:
    """Train with `seed`, leaving the caller's random state as it was."""
    with repeatable(task.labels.device, seed), torch.enable_grad():
        trainer = Trainer(task, method.build, method.regulariser(), recipe, checkpoint)
        trainer.fit(f"Training {method.name}", watcher)
    return trainer


@torch.no_grad()
def probabilities(network: nn.Module, inputs: Inputs, index: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Evaluation-mode predictions [len(index), classes]."""
    was_training, row = network.training, inputs.plain(index[:1])
    size = max(16, _EVALUATED_NUMBERS // row.numel()) if row.is_floating_point() else 32
    network.eval()
    with torch.autocast(index.device.type, dtype, enabled=dtype != torch.float32):
        logits = torch.cat([network(inputs.plain(rows)).float() for rows in index.split(size)])
    network.train(was_training)
    return logits.softmax(1)


@dataclass
class _Epoch:
    """An epoch under way."""

    rows: Tensor
    unlabelled: Tensor
    totals: Tensor
    """Of the loss, and of the agreement with the labels."""
    steps_done: int = 0


class Trainer:
    """Owns the networks, the optimiser and the batches. It is the `Run` that a method is given."""

    def __init__(
        self,
        task: Task,
        method: MethodFactory,
        regulariser: PSDRLoss | None,
        recipe: Recipe,
        checkpoint: Checkpoint | None = None,
        name: str = "run",
    ) -> None:
        self.task, self.recipe, self.epochs = task, recipe, recipe.epochs
        self.device = task.labels.device
        self.dtype = recipe.dtype_on(self.device)
        self.history: list[dict[str, float]] = []
        self.regulariser = regulariser
        self._checkpoint, self._name, self._pilots = checkpoint, name, 0
        self.method = method(self).to(self.device)
        for table in self.method.modules():
            if isinstance(table, SampleTable):
                table.across_ranks = False
        self.networks = [task.build_network().to(self.device).train() for _ in range(self.method.num_networks)]
        self.optimiser = recipe.build_optimiser(self.networks)
        self.record = class_table(len(task.labels), task.num_classes, self.device)
        self._recorded = 0
        self._epoch: _Epoch | None = None
        self._all_rows = torch.arange(len(task.labels), device=self.device)
        taken = (task.labels >= 0) | self.method.takes_unlabelled_rows
        self._rows, self._unlabelled = self._all_rows[taken], self._all_rows[~taken]
        # Batches are near equal in size, since batch normalisation cannot use a last batch of one.
        self.steps_per_epoch = max(1, min(math.ceil(len(self._rows) / recipe.batch_size), len(self._rows) // 2))
        self._passes = [with_features(network) if self.method.reads_features else network for network in self.networks]
        self.replay: Replay[tuple[Tensor, Batch, Tensor]] | None = None
        if not self.method.takes_gradients:
            self._speed_up()

    def _speed_up(self) -> None:
        example, steps = self.task.inputs.plain(self._all_rows[:1]), self.epochs * self.steps_per_epoch
        self._passes = [training_pass(network, example, steps) for network in self._passes]
        suits = example.is_cuda and ranks.count() == 1 and self.steps_per_epoch >= _STEPS_WORTH_REPLAYING
        if suits and is_known([self.method, *self.networks]):
            weights = [weight for group in self.optimiser.param_groups for weight in group["params"]]
            self.replay = Replay(self._backward, weights)

    def batch(self, index: Tensor) -> Batch:
        views = self.task.inputs.views(index, 1 if self.regulariser is None else 2)
        return Batch(index, self.task.labels[index], views)

    def predict(self, index: Tensor | None = None) -> Tensor:
        rows = self._all_rows if index is None else index
        return probabilities(self.networks[0], self.task.inputs, rows, self.dtype)

    def pilot(
        self, method: MethodFactory, share: float, *, constant_rate: bool = False, hidden: Tensor | None = None
    ) -> Trainer:
        recipe = replace(self.recipe, epochs=max(min(2, self.epochs), round(share * self.epochs)))
        if constant_rate:
            recipe = replace(recipe, schedule="steps", steps=())
        task = self.task if hidden is None else replace(self.task, labels=self.task.labels.masked_fill(hidden, -1))
        self._pilots += 1
        pilot = Trainer(task, method, self.regulariser, recipe, self._checkpoint, f"{self._name}/{self._pilots}")
        pilot.fit("Pilot run")
        if self._checkpoint is not None:
            # A resumed run builds its method again, and the method asks for this pilot again.
            self._checkpoint.states[pilot._name] = deepcopy(pilot._state())
        return pilot

    def fit(self, description: str, watcher: EpochWatcher | None = None) -> None:
        if self._checkpoint is not None and self._name in self._checkpoint.states:
            self._restore(self._checkpoint.states.pop(self._name))
            say(f"{description}: {len(self.history)} of {self.epochs} epochs are done already.")
        done = len(self.history) * self.steps_per_epoch + (self._epoch.steps_done if self._epoch else 0)
        with track(description, self.epochs * self.steps_per_epoch - done) as advance:
            while len(self.history) < self.epochs:
                self.history.append(self._finish_epoch(len(self.history), advance))
                if watcher is not None:
                    self.history[-1] |= watcher(self)
                self._keep("epochs")
        for rows in self._in_reads(self._unlabelled):
            self.record[rows] = self.predict(rows)

    def step(self, index: Tensor, unlabelled: Tensor | None = None) -> tuple[Tensor, Batch, Tensor]:
        """One update. Returns the loss, the batch as the method left it, and the logits. Reads no value back."""
        result = (self.replay or self._backward)(index, index[:0] if unlabelled is None else unlabelled)
        self.optimiser.step()
        return result

    def _backward(self, index: Tensor, unlabelled: Tensor) -> tuple[Tensor, Batch, Tensor]:
        self.optimiser.zero_grad()
        batch = self.method.prepare(self.batch(index))
        extra = self.batch(unlabelled) if len(unlabelled) else None
        loss, logits = objective(self.method, self.regulariser, self._passes, batch, extra, self.dtype)
        loss.backward()
        return loss.detach(), batch, logits

    def _finish_epoch(self, number: int, advance: Callable[[int], None]) -> dict[str, float]:
        epoch = self._epoch = self._epoch or self._start_epoch(number)
        self.task.inputs.epoch = number
        if self.replay is not None:
            self.replay.forget()
        steps, changes_batches = self.steps_per_epoch, self.method.changes_batches
        parts = list(zip(epoch.rows.tensor_split(steps), epoch.unlabelled.tensor_split(steps), strict=True))
        for index, unlabelled in parts[epoch.steps_done :]:
            self.recipe.set_rate(self.optimiser, number, epoch.steps_done, steps)
            loss, batch, logits = self.step(index, unlabelled)
            agreement = (logits.argmax(1) == batch.labels).sum() / (batch.labels >= 0).sum().clamp(min=1)
            epoch.totals += torch.stack([loss, agreement])
            if not changes_batches:
                self._add_to_record(index, logits.softmax(1))
            epoch.steps_done += 1
            advance(1)
            self._keep("steps")
        self._check_finite()
        if not changes_batches:
            self._recorded += 1
        elif (self.epochs - 1 - number) % math.ceil(self.epochs / _RECORDED_PASSES) == 0:
            for rows in self._in_reads(self._all_rows):
                self._add_to_record(rows, self.predict(rows))
            self._recorded += 1
        self._epoch = None
        mean_loss, mean_agreement = (epoch.totals / steps).tolist()
        return {"epoch": number + 1, "loss": mean_loss, "agreement": mean_agreement}

    def _start_epoch(self, number: int) -> _Epoch:
        self.method.start_epoch(number)
        # An untrained network's predictions say nothing, so the second epoch replaces the first.
        self._recorded = 0 if number == 1 else self._recorded
        # Never more unlabelled rows than labelled ones in an epoch, so that they cannot swell a batch.
        spare = _shuffled(self._unlabelled)[: 0 if self.regulariser is None else len(self._rows)]
        return _Epoch(_shuffled(self._rows), spare, torch.zeros(2, device=self.device))

    def _check_finite(self) -> None:
        assert self._epoch is not None
        weights = (weight.detach().sum() for network in self.networks for weight in network.parameters())
        if not sum(weights, self._epoch.totals[0]).isfinite():
            raise InputError(
                f"The loss stopped being finite in epoch {len(self.history) + 1}: training diverged at a rate of "
                f"{self.recipe.rate:g}. Try milder method options, or --precision float32."
                + (self._checkpoint.kept if self._checkpoint else "")
            )

    def _keep(self, between: str) -> None:
        if self._checkpoint is not None and self._checkpoint.due(between):
            if self._epoch is not None:
                self._check_finite()
            self._checkpoint.save(self._name, self._state())

    def _state(self) -> dict[str, Any]:
        return {
            "networks": [network.state_dict() for network in self.networks],
            "optimiser": self.optimiser.state_dict(),
            "method": snapshot.module_state(self.method),
            "record": stored(self.record),
            "recorded": self._recorded,
            "history": self.history,
            "epoch": self._epoch and vars(self._epoch),
            "random": snapshot.random_state(self.device),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        for network, weights in zip(self.networks, state["networks"], strict=True):
            network.load_state_dict(weights)
        snapshot.restore_optimiser(self.optimiser, state["optimiser"])
        snapshot.restore_module(self.method, state["method"], self.device)
        stored(self.record).copy_(state["record"])
        self._recorded = state["recorded"]
        self.history, self._epoch = (
            state["history"],
            state["epoch"] and _Epoch(**snapshot.moved(state["epoch"], self.device)),
        )
        snapshot.restore_random_state(state["random"], self.device)

    def _add_to_record(self, index: Tensor, predictions: Tensor) -> None:
        self.record[index] = self.record[index].lerp_(predictions, 1 / (self._recorded + 1))

    def _in_reads(self, rows: Tensor) -> list[Tensor]:
        return [part for part in rows.split(CELLS_PER_READ // self.task.num_classes) if len(part)]


def _shuffled(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows), device=rows.device)]
