"""The training loop."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from unswayed import hardware
from unswayed.data.views import Inputs
from unswayed.errors import InputError
from unswayed.losses import PSDRLoss
from unswayed.methods import Batch, MethodChoice, Task
from unswayed.methods.base import MethodFactory
from unswayed.methods.objective import objective
from unswayed.progress import track
from unswayed.training.recipe import Recipe

EpochWatcher = Callable[["Trainer"], dict[str, float]]
"""Called after each epoch; what it returns joins that epoch's entry in the history."""

_EVALUATED_NUMBERS = 2**20
_RECORDED_PASSES = 5


def train(
    task: Task, method: MethodChoice, recipe: Recipe, seed: int, watcher: EpochWatcher | None = None
) -> "Trainer":
    """Train with `seed`, leaving the caller's random state as it was."""
    device = task.labels.device
    with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
        torch.manual_seed(seed)
        trainer = Trainer(task, method.build, method.regulariser(), recipe)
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


class Trainer:
    """Owns the networks, the optimiser and the batches. It is the `Run` that a method is given."""

    def __init__(self, task: Task, method: MethodFactory, regulariser: PSDRLoss | None, recipe: Recipe) -> None:
        self.task, self.recipe, self.epochs = task, recipe, recipe.epochs
        self.device = task.labels.device
        self.dtype = hardware.fast_dtype(self.device) if recipe.precision == "auto" else torch.float32
        self.history: list[dict[str, float]] = []
        self.regulariser = regulariser
        self.method = method(self).to(self.device)
        self.networks = [task.build_network().to(self.device).train() for _ in range(self.method.num_networks)]
        self.optimiser = recipe.build_optimiser(self.networks)
        self.record = torch.zeros(len(task.labels), task.num_classes, device=self.device)
        self._recorded = 0
        self._all_rows = torch.arange(len(task.labels), device=self.device)
        taken = (task.labels >= 0) | self.method.takes_unlabelled_rows
        self._rows, self._unlabelled = self._all_rows[taken], self._all_rows[~taken]
        # Batches are near equal in size, since batch normalisation cannot use a last batch of one.
        self.steps_per_epoch = max(1, min(math.ceil(len(self._rows) / recipe.batch_size), len(self._rows) // 2))

    def batch(self, index: Tensor) -> Batch:
        views = self.task.inputs.views(index, 1 if self.regulariser is None else 2)
        return Batch(index, self.task.labels[index], views)

    def predict(self, index: Tensor | None = None) -> Tensor:
        rows = self._all_rows if index is None else index
        return probabilities(self.networks[0], self.task.inputs, rows, self.dtype)

    def pilot(
        self, method: MethodFactory, share: float, *, constant_rate: bool = False, hidden: Tensor | None = None
    ) -> "Trainer":
        recipe = replace(self.recipe, epochs=max(min(2, self.epochs), round(share * self.epochs)))
        if constant_rate:
            recipe = replace(recipe, schedule="steps", steps=())
        task = self.task if hidden is None else replace(self.task, labels=self.task.labels.masked_fill(hidden, -1))
        pilot = Trainer(task, method, self.regulariser, recipe)
        pilot.fit("Pilot run")
        return pilot

    def fit(self, description: str, watcher: EpochWatcher | None = None) -> None:
        with track(description, self.epochs * self.steps_per_epoch) as advance:
            for epoch in range(self.epochs):
                self.history.append(self._epoch(epoch, advance))
                if watcher is not None:
                    self.history[-1] |= watcher(self)
        if len(self._unlabelled):
            self.record[self._unlabelled] = self.predict(self._unlabelled)

    def step(self, index: Tensor, unlabelled: Tensor | None = None) -> tuple[Tensor, Batch, Tensor]:
        """One update. Returns the loss, the batch as the method left it, and the logits. Reads no value back."""
        batch = self.method.prepare(self.batch(index))
        extra = self.batch(unlabelled) if unlabelled is not None and len(unlabelled) else None
        loss, logits = objective(self.method, self.regulariser, self.networks, batch, extra, self.dtype)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.detach(), batch, logits

    def _epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, float]:
        self.method.start_epoch(epoch)
        steps, changes_batches = self.steps_per_epoch, self.method.changes_batches
        # Never more unlabelled rows than labelled ones in an epoch, so that they cannot swell a batch.
        spare = _shuffled(self._unlabelled)[: 0 if self.regulariser is None else len(self._rows)]
        parts = zip(_shuffled(self._rows).tensor_split(steps), spare.tensor_split(steps), strict=True)
        totals = torch.zeros(2, device=self.device)
        # An untrained network's predictions say nothing, so the second epoch replaces the first.
        self._recorded = 0 if epoch == 1 else self._recorded
        for step, (index, unlabelled) in enumerate(parts):
            for group in self.optimiser.param_groups:
                group["lr"] = self.recipe.rate_at(epoch, step, steps)
            loss, batch, logits = self.step(index, unlabelled)
            agreement = (logits.argmax(1) == batch.labels).sum() / (batch.labels >= 0).sum().clamp(min=1)
            totals += torch.stack([loss, agreement])
            if not changes_batches:
                self._add_to_record(index, logits.softmax(1))
            advance(1)
        mean_loss, mean_agreement = (totals / steps).tolist()
        if not math.isfinite(mean_loss):
            raise InputError(
                f"The loss stopped being finite in epoch {epoch + 1}: training diverged at a rate of "
                f"{self.recipe.rate:g}. Try milder method options, or --precision float32."
            )
        if not changes_batches:
            self._recorded += 1
        elif (self.epochs - 1 - epoch) % math.ceil(self.epochs / _RECORDED_PASSES) == 0:
            self._add_to_record(self._all_rows, self.predict())
            self._recorded += 1
        return {"epoch": epoch + 1, "loss": mean_loss, "agreement": mean_agreement}

    def _add_to_record(self, index: Tensor, predictions: Tensor) -> None:
        mean = self.record.index_select(0, index).lerp_(predictions, 1 / (self._recorded + 1))
        self.record.index_copy_(0, index, mean)


def _shuffled(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows), device=rows.device)]
