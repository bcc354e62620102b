"""CIFAR-N (Wei et al. 2022): the labels that crowd workers gave to CIFAR's training images."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from unswayed.data.tables import read_table
from unswayed.errors import InputError, unknown_name
from unswayed.research.datasets.base import ImageSet

_OFFICIAL_KEYS = {
    "aggregate": "aggre_label",
    **{f"random{number}": f"random_label{number}" for number in (1, 2, 3)},
    "worst": "worse_label",
    "noisy": "noisy_label",
}
_CIFAR10_NAMES = "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"
# The worst published set agrees on 60% of the rows. Rows in another order agree on a tenth at most.
_LEAST_AGREEMENT = 0.35


def human_labels(images: ImageSet, name: str) -> np.ndarray:
    """The label set `name`, from a file in the images' folder or in one of the two folders above it."""
    official, true = f"CIFAR-{images.num_classes}_human.pt", images.train.labels
    folders = [] if images.folder is None else [images.folder, *images.folder.resolve().parents[:2]]
    paths = (folder / file for folder in folders for file in (official, "noisy_labels.csv"))
    if (path := next(filter(Path.is_file, paths), None)) is None:
        raise InputError(
            f"The CIFAR-N labels are missing. Put {official} from github.com/UCSC-REAL/cifar-10-100n in a "
            "folder with the images, and give that folder as --data."
        )
    if path.name == official:
        labels, clean = _official(path, name)
        fits = np.array_equal(clean, true) and labels.shape == true.shape
    else:
        labels = _listed(path, name, images.num_classes)
        fits = labels.shape == true.shape and (labels == true).mean() >= _LEAST_AGREEMENT
    if not fits or labels.min() < 0 or labels.max() >= images.num_classes:
        raise InputError(
            f"The labels in '{path}' do not belong to these images in this order. "
            "Use the official CIFAR files, which keep the original order."
        )
    return labels


def _official(path: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    rebuild = np.zeros(0).__reduce__()[0]
    allowed: list[Any] = [np.ndarray, np.dtype, rebuild, (rebuild, "numpy.core.multiarray._reconstruct")]
    allowed += [type(np.dtype(code)) for code in np.typecodes["AllInteger"]]
    try:
        with torch.serialization.safe_globals(allowed):
            sets = torch.load(path, "cpu", weights_only=True)
        known = {ours: np.asarray(sets[key], np.int64) for ours, key in _OFFICIAL_KEYS.items() if key in sets}
        clean = np.asarray(sets["clean_label"])
    except Exception as error:  # torch passes on whatever its archive reader or unpickler raises.
        raise InputError(f"'{path}' is not a plain file of CIFAR-N labels. Download it again.") from error
    if name not in known:
        raise unknown_name("label set", name, known)
    return known[name], clean


def _listed(path: Path, name: str, classes: int) -> np.ndarray:
    frame = read_table(path, list(_OFFICIAL_KEYS)).cells.rename(columns=str.lower)
    if name not in frame:
        raise unknown_name("label set", name, frame.columns)
    ids = {str(label): label for label in range(classes)}
    ids |= {word: label for label, word in enumerate(_CIFAR10_NAMES) if classes == 10}
    try:
        return np.array([ids[str(cell).strip().lower()] for cell in frame[name]], np.int64)
    except KeyError as error:
        raise InputError(f"'{path}' has the label {error}, which is no class of CIFAR-{classes}.") from error
