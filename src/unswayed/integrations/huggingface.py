"""The Hugging Face Trainer with a robust loss and a ranking of the labels."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import Trainer, TrainerCallback

from unswayed.errors import InputError
from unswayed.integrations.reporting import write_with_any_rows
from unswayed.losses import AutoLoss, Indexed, LabelLoss, PairLoss, PSDRLoss, StatefulLoss
from unswayed.losses.indexed import SECOND_VIEW
from unswayed.recorder import Recorder

_INDEX, _STATE = "unswayed_index", "unswayed.safetensors"


class UnswayedTrainer(Trainer):
    """A `Trainer` for classification that trains with `loss`, by default `AutoLoss`, and records each row.

    `psdr` adds that regulariser, for which each row is read and passed through the model twice. Evaluation keeps the
    model's own loss.
    """

    train_dataset: Any
    recorder: Recorder | None = None

    def __init__(
        self, *arguments: Any, loss: LabelLoss | None = None, psdr: PSDRLoss | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        if self.compute_loss_func is not None or self.args.label_smoothing_factor:
            raise InputError("UnswayedTrainer has its own loss. Leave out compute_loss_func and label smoothing.")
        if not isinstance(loss, LabelLoss | None) or isinstance(loss, PairLoss):
            raise InputError(f"loss must be one of unswayed.losses for a single network, not {type(loss).__name__}.")
        if any(term is not None and term.reduction != "mean" for term in (loss, psdr)):
            raise InputError("The Trainer averages its batches' losses. Leave reduction at 'mean'.")
        if isinstance(loss, StatefulLoss) and self.model_init is not None:
            raise InputError("With model_init, each new model would meet the last one's state. Leave loss at None.")
        self.loss, self.psdr, self._own_loss = loss, psdr, loss is None
        # Tells the Trainer that the loss is a batch's mean, which it must scale when it accumulates gradients.
        self.model_accepts_loss_kwargs = False
        self.add_callback(_Schedule(self))

    def train(self, *arguments: Any, **options: Any) -> Any:
        rows, classes = len(Indexed(self.train_dataset)), getattr(self._config, "num_labels", None)
        classes = classes or getattr(self.loss, "num_classes", None)
        if not classes or classes < 2:
            raise InputError("The model's config.num_labels must be 2 or more. Set it, or pass a loss that knows it.")
        if self._own_loss:
            self.loss = AutoLoss(rows, classes, 1)
        assert self.loss is not None
        if self.loss.num_samples not in (None, rows):
            raise InputError(f"The loss is for {self.loss.num_samples:,} rows. Build it for the data set's {rows:,}.")
        self.recorder = Recorder(rows, classes, ignore_index=self.loss.ignore_index)
        self._parts = nn.ModuleDict({"loss": self.loss, "recorder": self.recorder}).to(self.args.device).train()
        return super().train(*arguments, **options)

    def write_report(
        self, out: str | os.PathLike | None = None, *, data: Any = None, overwrite: bool = False
    ) -> Path | None:
        """Write the ranked labels and the report, as `Recorder.write` does. `data` defaults to the training set."""
        if self.recorder is None:
            raise InputError("There is nothing to report yet. Call train first.")
        names = [name for _, name in sorted((getattr(self._config, "id2label", None) or {}).items())]
        classes = names if names and names[0] != "LABEL_0" else None
        data = self.train_dataset if data is None else data
        return write_with_any_rows(self.recorder, out, data, classes, overwrite)

    def get_train_dataloader(self) -> Any:
        plain = self.train_dataset
        self.train_dataset = Indexed(plain, 1 if self.psdr is None else 2, key=_INDEX)
        try:
            return super().get_train_dataloader()
        finally:
            self.train_dataset = plain

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **options: Any) -> Any:
        if _INDEX not in inputs or self.loss is None or self.recorder is None:
            return super().compute_loss(model, inputs, return_outputs, **options)
        if "labels" not in inputs:
            raise InputError(f"A batch has no labels, only {', '.join(inputs)}. Name the label column 'label'.")
        outputs, target, index = model(**_model_inputs(inputs)), inputs["labels"], inputs[_INDEX]
        logits = _logits(outputs)
        value = self.loss(logits, target, index)
        self.recorder(logits, target, index)
        if self.psdr is not None:
            value = value + self.psdr(logits, _logits(model(**_model_inputs(inputs[SECOND_VIEW]))))
        return (value, outputs) if return_outputs else value

    @property
    def _config(self) -> Any:
        return getattr(self.model, "config", None)

    def _get_collator_with_removed_columns(self, *arguments: Any, **options: Any) -> _CarriesIndex:
        return _CarriesIndex(super()._get_collator_with_removed_columns(*arguments, **options))

    # The Trainer has no public hook that writes inside a checkpoint before it counts as complete.
    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            save_file(self._parts.state_dict(), Path(output_dir) / _STATE)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None:
            return
        path = Path(checkpoint) / _STATE
        state = load_file(path) if path.exists() else {}
        if state.keys() != self._parts.state_dict().keys():
            raise InputError(
                f"'{checkpoint}' holds no state of this loss. Resume with the loss that saved it, or load the "
                "weights with from_pretrained and start afresh."
            )
        self._parts.load_state_dict(state)


class _Schedule(TrainerCallback):
    def __init__(self, trainer: UnswayedTrainer) -> None:
        self.trainer = trainer

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.trainer._own_loss and isinstance(self.trainer.loss, AutoLoss):
            # With max_steps, only the Trainer knows how many epochs there are.
            self.trainer.loss.epochs = state.num_train_epochs
        for part in self.trainer._parts.values():
            part.set_epoch(int(state.epoch or 0))  # type: ignore[operator]


@dataclass(frozen=True)
class _CarriesIndex:
    """Takes the index and the second view past a collator, which may drop what the model does not take."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, rows: list[Any]) -> Any:
        if not (isinstance(rows[0], dict) and _INDEX in rows[0]):
            return self.collate(rows)
        carried = {_INDEX: torch.tensor([row.pop(_INDEX) for row in rows])}
        if SECOND_VIEW in rows[0]:
            carried[SECOND_VIEW] = dict(self.collate([row.pop(SECOND_VIEW) for row in rows]))  # type: ignore[assignment]
        return {**self.collate(rows), **carried}


def _model_inputs(batch: Any) -> dict[str, Any]:
    return {name: value for name, value in batch.items() if name not in ("labels", _INDEX, SECOND_VIEW)}


def _logits(outputs: Any) -> torch.Tensor:
    return outputs["logits"] if isinstance(outputs, dict) else outputs[0] if isinstance(outputs, tuple) else outputs
