"""How long and with which optimiser to train."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from unswayed import hardware
from unswayed.losses.functional import require_range
from unswayed.training.muon import Muon


@dataclass(frozen=True)
class Recipe:
    """Points in time are shares of the run, so that a recipe keeps its shape at any length."""

    epochs: int
    batch_size: int = 128
    optimiser: Literal["sgd", "adam", "adamw", "muon"] = "sgd"
    """SGD has momentum 0.9. Weight decay is coupled for sgd and adam."""
    rate: float = 0.1
    weight_decay: float = 0.0
    decay_on: Literal["all", "matrices", "convolutions"] = "all"
    schedule: Literal["steps", "cosine", "linear"] = "steps"
    steps: tuple[tuple[float, float], ...] = ()
    """(share of the run, factor): the rate is multiplied by the factor from the nearest epoch's start on."""
    warm_up: float = 0.0
    precision: Literal["auto", "float32"] = "auto"
    """auto uses bfloat16 where the hardware has it."""

    def __post_init__(self) -> None:
        require_range("epochs", self.epochs, 1)
        require_range("batch_size", self.batch_size, 2)

    def dtype_on(self, device: torch.device) -> torch.dtype:
        return hardware.fast_dtype(device) if self.precision == "auto" else torch.float32

    def rate_at(self, epoch: int, step: int, steps_per_epoch: int) -> float:
        progress = (epoch + (step + 0.5) / steps_per_epoch) / self.epochs
        rate = self.rate * min(1.0, progress / self.warm_up if self.warm_up else 1.0)
        if self.schedule == "linear":
            return rate * (1 - progress)
        if self.schedule == "cosine":
            return rate * (1 + math.cos(math.pi * progress)) / 2
        return rate * math.prod(factor for share, factor in self.steps if epoch >= max(1, round(share * self.epochs)))

    def set_rate(self, optimiser: torch.optim.Optimizer, epoch: int, step: int, steps_per_epoch: int) -> None:
        for group in optimiser.param_groups:
            group["lr"] = self.rate_at(epoch, step, steps_per_epoch) * group.get("speed", 1.0)

    def build_optimiser(self, networks: list[nn.Module]) -> torch.optim.Optimizer:
        least_axes = {"all": 0, "matrices": 2, "convolutions": 4}[self.decay_on]
        parameters = [p for network in networks for p in network.parameters() if p.requires_grad]
        if self.optimiser == "muon":
            return Muon(parameters, self.rate, self.batch_size, self.weight_decay, self.precision == "auto")
        groups = [
            {"params": [p for p in parameters if p.ndim >= least_axes], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim < least_axes], "weight_decay": 0.0},
        ]
        if self.optimiser == "sgd":
            return torch.optim.SGD(groups, self.rate, momentum=0.9, foreach=True)
        return (torch.optim.AdamW if self.optimiser == "adamw" else torch.optim.Adam)(groups, self.rate, fused=True)
