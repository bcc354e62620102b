import copy
import math
import statistics
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from unswayed.errors import InputError
from unswayed.losses import HardBootstrapLoss
from unswayed.losses.functional import require_range
from unswayed.methods.base import Batch, Method, Run
from unswayed.methods.registry import register

_PROBED_ROWS, _GROUP_SIZE, _WINDOW = 1280, 128, 5


def intrinsic_dimension(features: Tensor, neighbours: int) -> Tensor:
    """Each row's local intrinsic dimensionality, from the distances to its nearest other rows."""
    distances = torch.cdist(features, features, compute_mode="donot_use_mm_for_euclid_dist")
    nearest = distances.sort(1).values[:, 1 : neighbours + 1].clamp(min=1e-12)
    return -1 / (nearest / nearest[:, -1:]).log().mean(1).clamp(max=-1e-3)


@register("d2l", "Ma et al. 2018")
class D2L(Method):
    """Once the features' dimensionality starts to grow, rolls back and mixes predictions into the labels."""

    def __init__(self, run: Run, *, watch_from: float = 0.267, neighbours: int = 20) -> None:
        super().__init__(run)
        self.first_epoch = self.epoch_at(require_range("watch_from", watch_from, 0, 1)) + _WINDOW
        self.neighbours = int(require_range("neighbours", neighbours, 2, _GROUP_SIZE - 1))
        self.loss = HardBootstrapLoss(1.0, reduction="none")
        self.dimensions: list[float] = []
        self.last_weights: dict[str, Any] = {}

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        network, recent = self.run.networks[0], self.dimensions[-_WINDOW:]
        self.dimensions.append(present := self.measure())
        if "turning_epoch" not in self.facts:
            watching = epoch >= self.first_epoch
            if not (watching and present > statistics.mean(recent) + 2 * statistics.pstdev(recent)):
                self.last_weights = copy.deepcopy(network.state_dict())
                return
            self.facts["turning_epoch"] = epoch
            network.load_state_dict(self.last_weights)
        self.loss.beta = math.exp(-epoch / self.run.epochs * present / min(self.dimensions))

    def losses(self, logits: Sequence[Tensor], batch: Batch) -> list[Tensor]:
        return [self.loss(logits[0], batch.labels)]

    def measure(self) -> float:
        """The mean dimensionality of what the last linear layer receives."""
        labels, seen = self.run.task.labels, []
        linear = [layer for layer in self.run.networks[0].modules() if isinstance(layer, nn.Linear)]
        if not linear:
            raise InputError("d2l needs a network that ends in a linear layer. Choose another method.")
        with linear[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].float())):
            self.run.predict(torch.randperm(len(labels), device=labels.device)[:_PROBED_ROWS])
        features = torch.cat(seen)
        groups = features.tensor_split(math.ceil(len(features) / _GROUP_SIZE))
        return float(torch.cat([intrinsic_dimension(group, self.neighbours) for group in groups]).mean())
