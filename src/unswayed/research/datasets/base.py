"""What every data set offers."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Split:
    labels: np.ndarray
    pixels: Callable[[np.ndarray, int], Any]
    """Takes rows and a side. Gives uint8 [rows, 3, side, side]: an array, or what indexes like one."""


@dataclass(frozen=True)
class ImageSet:
    train: Split
    test: Split
    num_classes: int
    fingerprint: str
    """Differs between copies whose contents differ."""
    folder: Path | None = None
    clean: bool = True
    """Whether the training labels are the true ones."""
    caveat: str = ""
    """How this copy differs from the published set, for the notes of a table."""


def fingerprint(contents: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:16]


def folders_for(name: str, folder: Path) -> list[Path]:
    """Where a set may lie: in a sub-folder of its name, however that is spelt, or in `folder` itself."""
    spelt = (path for path in sorted(folder.iterdir()) if path.is_dir())
    return [*(path for path in spelt if "".join(filter(str.isalnum, path.name.lower())) == name), folder]
