"""The papers' data sets: CIFAR-10, CIFAR-100, their CIFAR-N labels, and Clothing1M."""

from pathlib import Path

from unswayed.errors import InputError, unknown_name
from unswayed.research.datasets.base import ImageSet, Split, fingerprint
from unswayed.research.datasets.cifar import CIFARS, load_cifar
from unswayed.research.datasets.cifar_n import human_labels
from unswayed.research.datasets.clothing import load_clothing

__all__ = ["ImageSet", "Split", "fingerprint", "human_labels", "load"]


def load(name: str, folder: Path | None = None, *, download: bool = True) -> ImageSet:
    """Read a set from its own folder or from that folder's parent.

    Without a folder, CIFAR comes from the cache. If it is not there and `download` is false, the result is a
    blank set of the same size, which is enough to plan and time a run.
    """
    if folder is not None and not folder.is_dir():
        raise InputError(f"The data folder '{folder}' does not exist or is not a folder.")
    if name in CIFARS:
        return load_cifar(CIFARS[name], folder, download)
    if name == "clothing1m":
        return load_clothing(folder)
    raise unknown_name("data set", name, [*CIFARS, "clothing1m"])
