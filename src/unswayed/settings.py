"""How to train: the options that the commands and the Python functions share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from unswayed.errors import InputError, unknown_name

TRAIN_MODES = ("head", "finetune", "scratch")
PRECISIONS = ("auto", "float32")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a choice to be fitted to the data."""

    method: str = "auto"
    options: Mapping[str, Any] = field(default_factory=dict)
    train: str = "head"
    backbone: str | Sequence[str] | None = None
    epochs: int | None = None
    seed: int = 0
    image_size: int | None = None
    precision: str = "auto"
    devices: int = 1

    def __post_init__(self) -> None:
        if self.train not in TRAIN_MODES:
            raise unknown_name("way to train", self.train, TRAIN_MODES)
        if self.precision not in PRECISIONS:
            raise unknown_name("precision", self.precision, PRECISIONS)
        limits = {"epochs": (1, 100_000), "seed": (0, 2**32 - 1), "image_size": (8, 1024), "devices": (1, 1024)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is None and name not in ("seed", "devices"):
                continue
            if not (isinstance(value, int | float | Real) and low <= float(value) <= high and float(value) % 1 == 0):
                raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
            object.__setattr__(self, name, round(float(value)))

    @property
    def backbones(self) -> list[str]:
        named = self.backbone or []
        return [str(name) for name in (named if isinstance(named, list | tuple) else [named])]
