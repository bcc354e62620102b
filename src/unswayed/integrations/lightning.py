"""A callback that runs the losses' schedules and ranks the labels, for PyTorch Lightning."""

import os
from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from unswayed.errors import InputError
from unswayed.integrations.reporting import write_with_any_rows
from unswayed.losses import LabelLoss, PairLoss
from unswayed.losses.checks import Checked
from unswayed.recorder import Recorder, destination


class UnswayedCallback(Callback):
    """Calls `set_epoch` on the module's losses, and writes labels.csv and the report to `out` when training ends.

    It records what the module's loss is called with. A module whose loss is not one of `unswayed.losses` holds a
    `Recorder` and calls that. `data` and `classes` are as in `Recorder.write`; `data` defaults to the training set.
    """

    def __init__(
        self,
        out: str | os.PathLike | None = None,
        *,
        data: Any = None,
        classes: Sequence[Any] | None = None,
        overwrite: bool = False,
    ) -> None:
        self.out, self.data, self.classes, self.overwrite = out, data, classes, overwrite
        self.recorder: Recorder | None = None
        self.folder: Path | None = None
        """Where the ranking was written."""
        self._hook: RemovableHandle | None = None
        self._saved: dict[str, Any] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        destination(self.out, self.overwrite)
        if own := [part for part in module.modules() if isinstance(part, Recorder)]:
            self.recorder = own[0]
            return
        losses = [part for part in module.modules() if isinstance(part, LabelLoss)]
        if len(losses) != 1:
            raise InputError(
                f"{type(module).__name__} holds {len(losses)} losses of unswayed. Keep one as an attribute, or keep a "
                "Recorder as one and call it in training_step."
            )
        dataset = _training_set(trainer)
        self._rows = losses[0].num_samples or (len(dataset) if isinstance(dataset, Sized) else 0)
        if not self._rows:
            raise InputError("The number of training rows is unknown. Keep a Recorder in the module, and call it.")
        self.recorder = None
        self._hook = losses[0].register_forward_hook(self._record, with_kwargs=True)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        for part in module.modules():
            if isinstance(part, Checked):
                part.set_epoch(trainer.current_epoch)
        if self.recorder is not None:
            self.recorder.set_epoch(trainer.current_epoch)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._unhook()
        if self.recorder is not None:
            data = _training_set(trainer) if self.data is None else self.data
            self.folder = write_with_any_rows(self.recorder, self.out, data, self.classes, self.overwrite)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._unhook()

    def state_dict(self) -> dict[str, Any]:
        return self._saved if self.recorder is None else dict(self.recorder.state_dict())

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._saved = state_dict

    def _record(self, loss: nn.Module, arguments: tuple, keywords: dict[str, Any], value: Tensor) -> None:
        assert isinstance(loss, LabelLoss)
        batch = dict(zip(("logits", "target", "index"), arguments, strict=False)) | keywords
        logits = batch["logits"][0] if isinstance(loss, PairLoss) else batch["logits"]
        if self.recorder is None:
            # Only a batch shows how many classes there are.
            self.recorder = Recorder(self._rows, logits.shape[1], ignore_index=loss.ignore_index)
            self.recorder.set_epoch(loss.epoch)
            if self._saved:
                self.recorder.load_state_dict(self._saved)
                self._saved = {}
        self.recorder.train(loss.training)(logits, batch["target"], batch.get("index"))

    def _unhook(self) -> None:
        if self._hook is not None:
            self._hook.remove()
            self._hook = None


def _training_set(trainer: Trainer) -> Any:
    return getattr(trainer.train_dataloader, "dataset", None)
