"""`--train scratch`: a new network on one column of images."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from unswayed.audit.belief import belief_from
from unswayed.audit.duplicates import copy_groups
from unswayed.audit.evidence import Evidence
from unswayed.audit.ranking import judge
from unswayed.data.dataset import Dataset
from unswayed.encoders.image import typical_side
from unswayed.encoders.raw import Pixels
from unswayed.errors import InputError, unknown_name
from unswayed.learners.base import Outcome, Watcher
from unswayed.learners.signal import has_signal
from unswayed.learners.whole import WholeNetwork, only_column
from unswayed.methods import MethodChoice
from unswayed.methods.tables import for_audit
from unswayed.models.papers import Normalise
from unswayed.models.registry import NETWORKS, network_names
from unswayed.models.small import NARROW, WIDE, WIDTHS, small_network, whitening_filters
from unswayed.settings import Settings
from unswayed.training.recipe import Recipe

_LEAST_EPOCHS = 20
# Epochs per square root of the rows, and the most. An epoch of the wide network costs nearly twice as much.
_USUAL_LENGTH, _WIDE_LENGTH = (0.3, 64), (0.16, 35)
_ROWS_FOR_WIDE = 25_000
_SHIFT, _CUTOUT = 3 / 32, 8 / 32


class ScratchLearner(WholeNetwork):
    _filters: Tensor | None = None

    def __init__(self, settings: Settings, pixels: Pixels, rows: int = 0) -> None:
        super().__init__(settings)
        self.encoding, self.size = pixels, pixels.size
        self.architecture = (settings.backbones or [WIDE if rows >= _ROWS_FOR_WIDE else NARROW])[0]
        if len(settings.backbones) > 1:
            raise InputError("--train scratch trains one network. Keep one --backbone.")
        if self.architecture not in network_names():
            raise unknown_name("network to train from scratch", self.architecture, network_names())

    @classmethod
    def for_data(cls, dataset: Dataset, settings: Settings) -> Self:
        column = only_column(dataset, "scratch", "image")
        size = settings.image_size or min(64, max(8, typical_side(dataset.images[column])))
        return cls(settings, Pixels(column, size), len(dataset))

    def fit(
        self, array: np.ndarray, evidence: Evidence, method: MethodChoice, seed: int, watcher: Watcher | None = None
    ) -> Outcome:
        if self.checkpoint is not None and not self.settings.backbones:
            self.architecture = self.checkpoint.choices.setdefault("network", self.architecture)
        self._filters = whitening_filters(array)
        run, facts = self._train(array, evidence, method, seed, watcher)
        facts["network"] = self.architecture
        belief = belief_from(for_audit(run.record), evidence, seen=True, robust=method.base == "auto")
        belief = replace(belief, informative=belief.informative and has_signal(run, evidence, seed))
        return Outcome(judge(evidence, belief), copy_groups(array), run.history, facts, belief)

    def save(self, folder: Path) -> dict[str, Any]:
        return super().save(folder) | {"architecture": self.architecture}

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        settings = Settings(train="scratch", backbone=saved["architecture"], precision=saved["precision"])
        return cls(settings, Pixels(**saved["encoding"]))._restore(saved, folder)

    def _build(self, num_classes: int) -> nn.Module:
        named = NETWORKS.get(self.architecture)
        network = (
            named(num_classes) if named else small_network(num_classes, self.size, self._filters, self.architecture)
        )
        return nn.Sequential(Normalise([0.5] * 3, [0.25] * 3), network)

    def _example(self) -> Tensor:
        return torch.zeros(3, self.size, self.size)

    def _distortions(self, side: int) -> tuple[int, int]:
        return max(1, round(_SHIFT * side)), round(_CUTOUT * side)

    def _recipe(self, rows: int, method: MethodChoice) -> Recipe:
        pace, most = _WIDE_LENGTH if self.architecture == WIDE else _USUAL_LENGTH
        # A small set is memorised in a long run, wrong labels and all.
        epochs = self.settings.epochs or int(np.clip(pace * rows**0.5, _LEAST_EPOCHS, most))
        options: dict[str, Any] = {"precision": self.settings.precision}
        if self.architecture not in WIDTHS:
            batch_size = 64 if rows < 5000 else 128
            return Recipe(epochs, batch_size, "sgd", 0.1, 5e-4, "matrices", "cosine", warm_up=0.05, **options)
        # About a hundred steps an epoch, and no more pixels in a batch than 500 images of 64 x 64 have.
        batch_size = int(np.clip(min(rows // 100, 500 * 64**2 // self.size**2), 32, 500))
        return Recipe(epochs, batch_size, "muon", 0.12, 2e-6, schedule="linear", **options)
