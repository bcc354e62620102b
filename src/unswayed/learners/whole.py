"""What the ways that train every layer share."""

from abc import abstractmethod
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from unswayed import hardware, ranks
from unswayed.audit.evidence import Evidence
from unswayed.data.dataset import Dataset
from unswayed.data.views import ImageInputs, Inputs, TokenInputs, mirroring_is_safe, neutral_colour
from unswayed.encoders.engines import PADDING
from unswayed.errors import InputError
from unswayed.learners.base import Learner, Watcher, make_task, watching
from unswayed.learners.memory import Needs, network_bytes
from unswayed.methods import MethodChoice
from unswayed.methods.base import Guide
from unswayed.settings import Settings
from unswayed.training.recipe import Recipe
from unswayed.training.runtime import seeded
from unswayed.training.trainer import Trainer, probabilities, train

_WEIGHTS = "network.safetensors"


class WholeNetwork(Learner):
    network: nn.Module

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @staticmethod
    def adapted(method: MethodChoice) -> MethodChoice:
        """A second view doubles the work, and `auto` gains more from twice the epochs."""
        return replace(method, options={"psdr_alpha": 0.0, **method.options}) if method.base == "auto" else method

    @abstractmethod
    def _build(self, num_classes: int) -> nn.Module: ...

    @abstractmethod
    def _recipe(self, rows: int, method: MethodChoice) -> Recipe: ...

    @abstractmethod
    def _example(self) -> Tensor:
        """One input."""

    def _distortions(self, side: int) -> tuple[int, int]:
        """An image's largest shift, and the side of its cutout."""
        return max(1, side // 16), 0

    def _train(
        self,
        array: np.ndarray,
        evidence: Evidence,
        method: MethodChoice,
        seed: int,
        watcher: Watcher | None,
        guide: Guide | None = None,
    ) -> tuple[Trainer, dict[str, Any]]:
        """The finished run, and the facts for its summary."""
        self.num_classes, device, recipe = (
            evidence.num_classes,
            hardware.best_device(),
            self._recipe(len(array), method),
        )
        inputs = _inputs(array, device)
        facts: dict[str, Any] = {"recipe": asdict(recipe)}
        if isinstance(inputs, ImageInputs):
            inputs.shift, inputs.cutout = self._distortions(array.shape[2])
            inputs.cover = neutral_colour(array).to(device)
            inputs.mirror, inputs.alternate = mirroring_is_safe(array, evidence.labels), True
            facts |= {"shift": inputs.shift, "cutout": inputs.cutout, "mirror": inputs.mirror}
        task = make_task(inputs, evidence, partial(self._build, self.num_classes), device, guide)
        run = train(task, method, recipe, seed, watching(watcher, self._predict), self.checkpoint)
        self.network = run.networks[0].eval()
        return run, facts | run.method.facts

    def memory_needed(self, rows: int, classes: int, method: MethodChoice) -> Needs:
        recipe, example = self._recipe(rows, method), self._example()
        with seeded(torch.device("cpu")):
            weights, activations = network_bytes(self._build(classes), example)
        precision = recipe.dtype_on(hardware.best_device()).itemsize / 4
        passed_rows = min(rows, recipe.batch_size) * (1 if method.regulariser() is None else 2) / ranks.count()
        return super().memory_needed(rows, classes, method) | {
            "the network (choose a smaller --backbone)": 3 * weights,
            "a batch (lower --image-size)": activations * precision * passed_rows,
        }

    def predict_proba(self, array: np.ndarray) -> np.ndarray:
        return self._predict(self.network, array)

    def save(self, folder: Path) -> dict[str, Any]:
        weights = {name: tensor.cpu().contiguous().clone() for name, tensor in self.network.state_dict().items()}
        save_file(weights, folder / _WEIGHTS)
        return {
            "encoding": self.encoding.save(folder),
            "classes": self.num_classes,
            "precision": self.settings.precision,
        }

    def _restore(self, saved: dict[str, Any], folder: Path) -> Self:
        self.num_classes = saved["classes"]
        self.network = self._build(self.num_classes).to(hardware.best_device()).eval()
        self.network.load_state_dict(load_file(folder / _WEIGHTS))
        return self

    def _predict(self, network: nn.Module, array: np.ndarray) -> np.ndarray:
        device = next(network.parameters()).device
        return probabilities(network, _inputs(array, device), torch.arange(len(array), device=device)).cpu().numpy()


def _inputs(array: np.ndarray, device: torch.device) -> Inputs:
    if array.dtype == object:
        return TokenInputs(list(array), PADDING)
    return ImageInputs(
        array if isinstance(array, np.memmap) else torch.from_numpy(array).to(device), border="replicate"
    )


def only_column(dataset: Dataset, mode: str, *kinds: str) -> str:
    (column, kind), *others = dataset.kinds.items()
    if others or kind not in kinds:
        found = ", ".join(f"'{name}' ({kind})" for name, kind in list(dataset.kinds.items())[:6])
        found += f" and {len(others) - 5:,} more" * (len(others) > 5)
        raise InputError(
            f"--train {mode} takes a single {' or '.join(kinds)} column, and the inputs are {found}. "
            "Use --train head, or leave columns out with --kind COLUMN=ignore."
        )
    return column
