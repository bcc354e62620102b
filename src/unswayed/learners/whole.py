"""Training every layer: of a new network, or of a pretrained encoder."""

import math
from abc import abstractmethod
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from unswayed import hardware
from unswayed.audit.belief import belief_from
from unswayed.audit.duplicates import copy_groups
from unswayed.audit.evidence import Evidence
from unswayed.audit.ranking import judge
from unswayed.data.dataset import Dataset
from unswayed.data.views import ImageInputs, Inputs, TokenInputs, mirroring_is_safe
from unswayed.encoders.engines import PADDING
from unswayed.encoders.features import Features, Pretrained, load_pretrained
from unswayed.encoders.image import ImageEncoder, typical_side
from unswayed.encoders.raw import Pixels, Tokens
from unswayed.errors import InputError, unknown_name
from unswayed.learners.base import Learner, Outcome, Watcher, make_task, watching
from unswayed.methods import MethodChoice
from unswayed.models.papers import Normalise
from unswayed.models.registry import DEFAULT_NETWORK, NETWORKS
from unswayed.models.small import small_network
from unswayed.settings import Settings
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import probabilities, train

_WEIGHTS = "network.safetensors"


class _WholeNetwork(Learner):
    network: nn.Module

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def _build(self, num_classes: int) -> nn.Module: ...

    @abstractmethod
    def _recipe(self, rows: int) -> Recipe: ...

    def fit(
        self, array: np.ndarray, evidence: Evidence, method: MethodChoice, seed: int, watcher: Watcher | None = None
    ) -> Outcome:
        self.num_classes, device, recipe = (evidence.num_classes, hardware.best_device(), self._recipe(len(array)))
        inputs = _inputs(array, device)
        facts: dict[str, Any] = {"recipe": asdict(recipe)}
        if isinstance(inputs, ImageInputs):
            inputs.shift, inputs.mirror = (max(1, array.shape[2] // 10), mirroring_is_safe(array, evidence.labels))
            facts |= {"shift": inputs.shift, "mirror": inputs.mirror}
        task = make_task(inputs, evidence, partial(self._build, self.num_classes), device)
        run = train(task, method, recipe, seed, watching(watcher, self._predict), self.checkpoint)
        self.network = run.networks[0].eval()
        verdict = judge(evidence, belief_from(run.record.cpu().numpy(), evidence, seen=True))
        return Outcome(verdict, copy_groups(array), run.history, facts | run.method.facts)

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


class ScratchLearner(_WholeNetwork):
    def __init__(self, settings: Settings, pixels: Pixels) -> None:
        super().__init__(settings)
        self.encoding, self.size = pixels, pixels.size
        self.architecture = (settings.backbones or [DEFAULT_NETWORK])[0]
        if len(settings.backbones) > 1:
            raise InputError("--train scratch trains one network. Keep one --backbone.")
        if self.architecture not in (DEFAULT_NETWORK, *NETWORKS):
            raise unknown_name("network to train from scratch", self.architecture, [DEFAULT_NETWORK, *NETWORKS])

    @classmethod
    def for_data(cls, dataset: Dataset, settings: Settings) -> Self:
        column = _only_column(dataset, "scratch", "image")
        size = settings.image_size or min(64, max(8, typical_side(dataset.images[column])))
        return cls(settings, Pixels(column, size))

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"architecture": self.architecture}

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        settings = Settings(train="scratch", backbone=saved["architecture"], precision=saved["precision"])
        return cls(settings, Pixels(**saved["encoding"]))._restore(saved, folder)

    def _build(self, num_classes: int) -> nn.Module:
        build = NETWORKS.get(self.architecture, partial(small_network, size=self.size))
        return nn.Sequential(Normalise([0.5] * 3, [0.25] * 3), build(num_classes))

    def _recipe(self, rows: int) -> Recipe:
        batch_size = 64 if rows < 5000 else 128
        epochs = self.settings.epochs or min(60, max(15, math.ceil(800 * batch_size / rows)))
        options: dict[str, Any] = {"schedule": "cosine", "warm_up": 0.05, "precision": self.settings.precision}
        return Recipe(epochs, batch_size, "sgd", 0.1, 5e-4, "matrices", **options)


class FinetuneLearner(_WholeNetwork):
    def __init__(self, settings: Settings, column: str, encoder: Pretrained) -> None:
        super().__init__(settings)
        self.column, self.encoder = column, encoder
        self.encoding = Pixels(column, encoder.size) if isinstance(encoder, ImageEncoder) else Tokens(column, encoder)

    @classmethod
    def for_data(cls, dataset: Dataset, settings: Settings) -> Self:
        column = _only_column(dataset, "finetune", "image", "text")
        return cls(settings, column, Features.fit(dataset, settings).pretrained[column])

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"encoder": self.encoder.save(folder)}

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        settings = Settings(train="finetune", precision=saved["precision"])
        encoder = load_pretrained(saved["encoder"], folder)
        return cls(settings, saved["encoding"]["column"], encoder)._restore(saved, folder)

    def _build(self, num_classes: int) -> nn.Module:
        body = self.encoder.network().eval()
        with torch.no_grad():
            width = body(torch.from_numpy(self.encoder.probes()[0][None])).shape[1]
        return nn.Sequential(body, _QuickLinear(width, num_classes))

    def _recipe(self, rows: int) -> Recipe:
        options: dict[str, Any] = {"schedule": "cosine", "warm_up": 0.1, "precision": self.settings.precision}
        return Recipe(self.settings.epochs or 5, 32, "adamw", 2e-5, 0.01, "matrices", **options)


class _QuickLinear(nn.Linear):
    """A new last layer that learns a hundred times faster than the pretrained ones below it."""

    _SPEED = 100.0

    def reset_parameters(self) -> None:
        # Near zero, so that the first steps cannot wreck the pretrained features.
        nn.init.normal_(self.weight, std=1e-5)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self._SPEED * super().forward(nn.functional.layer_norm(features, features.shape[1:]))


def _inputs(array: np.ndarray, device: torch.device) -> Inputs:
    if array.dtype == object:
        return TokenInputs(list(array), PADDING)
    return ImageInputs(
        array if isinstance(array, np.memmap) else torch.from_numpy(array).to(device), border="replicate"
    )


def _only_column(dataset: Dataset, mode: str, *kinds: str) -> str:
    (column, kind), *others = dataset.kinds.items()
    if others or kind not in kinds:
        found = ", ".join(f"'{name}' ({kind})" for name, kind in list(dataset.kinds.items())[:6])
        raise InputError(
            f"--train {mode} takes a single {' or '.join(kinds)} column, and the inputs are {found}. "
            "Use --train head, or leave columns out with --kind COLUMN=ignore."
        )
    return column
