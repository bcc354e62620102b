"""Clothing1M (Xiao et al. 2015), read from disk batch by batch."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from unswayed.data.images import UnreadableImage, open_image
from unswayed.errors import InputError
from unswayed.research.datasets.base import ImageSet, Split, fingerprint, folders_for

_CLASSES = 14
_TRAIN_FILES = "noisy_train_key_list.txt", "noisy_label_kv.txt"
_TEST_FILES = "clean_test_key_list.txt", "clean_label_kv.txt"


class ImageFiles:
    """Indexes like a uint8 array [rows, 3, side, side]. At side 224, the middle of a 256x256 resize."""

    def __init__(self, root: Path, keys: list[str], side: int) -> None:
        self.root, self.keys, self.side = root, keys, side
        # A run takes hours, so a gap is better found now.
        if missing := next((key for key in keys if not (root / key).is_file()), None):
            raise InputError(f"The image '{root / missing}' is missing. Unpack all of images/0 to images/9.")

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            return np.stack(list(threads.map(self._read, rows)))

    def _read(self, row: int) -> np.ndarray:
        path, margin = self.root / self.keys[row], round(self.side / 14)
        try:
            image = open_image(path.read_bytes())
        except (OSError, UnreadableImage) as error:
            raise InputError(f"Cannot read the image '{path}' ({error}). Unpack it again.") from error
        whole, middle = self.side + 2 * margin, slice(margin, margin + self.side)
        resized = np.asarray(image.resize((whole, whole), Image.Resampling.BILINEAR))
        return resized[middle, middle].transpose(2, 0, 1)


def load_clothing(folder: Path | None) -> ImageSet:
    for root in folders_for("clothing1m", folder) if folder else []:
        for lists in root, root / "annotations":
            if all((lists / name).is_file() for name in _TRAIN_FILES + _TEST_FILES):
                train, test = (_split(root, lists / a, lists / b) for a, b in (_TRAIN_FILES, _TEST_FILES))
                identity = fingerprint((lists / name).read_bytes() for name in _TRAIN_FILES + _TEST_FILES)
                return ImageSet(train, test, _CLASSES, identity, root, clean=False)
    raise InputError(
        "Clothing1M is available only from its authors. Give --data a folder with images/ and "
        f"{', '.join(_TRAIN_FILES + _TEST_FILES)}."
    )


def _split(root: Path, key_list: Path, label_map: Path) -> Split:
    try:
        keys, words = (path.read_text("utf-8-sig").split() for path in (key_list, label_map))
        given = dict(zip(words[::2], words[1::2], strict=True))
        labels = np.array([int(given[key]) for key in keys], np.int64)
        if labels.min() < 0 or labels.max() >= _CLASSES:
            raise ValueError
    except (KeyError, ValueError) as error:
        raise InputError(
            f"'{label_map}' needs a line 'key label', with a label from 0 to {_CLASSES - 1}, for each key in "
            f"'{key_list.name}'."
        ) from error
    return Split(labels, lambda rows, side: ImageFiles(root, [keys[row] for row in rows], side))
