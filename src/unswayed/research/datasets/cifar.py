"""CIFAR-10 and CIFAR-100 (Krizhevsky 2009), in the official layouts or as Parquet."""

import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from unswayed.data.images import UnreadableImage, open_image
from unswayed.errors import InputError
from unswayed.files import cache_folder
from unswayed.research.datasets.base import ImageSet, Split, fingerprint, folders_for
from unswayed.research.datasets.download import download
from unswayed.research.datasets.pickles import read_batch

_SHAPE = (3, 32, 32)
_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class Cifar:
    classes: int
    url: str
    md5: str
    files: tuple[str, ...]
    """The training files and then the test file. The binary version adds `.bin` to each name."""
    subfolders: tuple[str, ...]

    @property
    def archive(self) -> str:
        return self.url.rpartition("/")[2]


CIFARS = {
    "cifar10": Cifar(
        10,
        "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        "c58f30108f718f92721af3b95e74349a",
        (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"),
        ("cifar-10-batches-bin", "cifar-10-batches-py", "plain_text"),
    ),
    "cifar100": Cifar(
        100,
        "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        "eb9058c3a382ffc7106e4002c42a8d85",
        ("train", "test"),
        ("cifar-100-binary", "cifar-100-python"),
    ),
}


def load_cifar(cifar: Cifar, folder: Path | None, may_download: bool) -> ImageSet:
    if folder is None:
        folder = cache_folder("datasets")
        if not (folder / cifar.archive).exists():
            if not may_download:
                return ImageSet(_blank(50_000, cifar), _blank(10_000, cifar), cifar.classes, "blank")
            download(cifar.url, cifar.md5, folder / cifar.archive)
    for home in folders_for(f"cifar{cifar.classes}", folder):
        for place in (home, *(home / name for name in cifar.subfolders)):
            try:
                found = _official(cifar, place) or _parquet(cifar, place)
            except InputError:
                raise
            except Exception as error:  # tar, pickle, numpy and Arrow each refuse a damaged file in their way.
                raise InputError(
                    f"Cannot read CIFAR-{cifar.classes} in '{place}' ({' '.join(str(error).split())}). "
                    "Replace it with a fresh copy."
                ) from error
            if found is not None:
                return found
    raise InputError(
        f"'{folder}' holds no CIFAR-{cifar.classes}. Give --data the set's folder or a parent with "
        f"cifar{cifar.classes}/ in it, or leave --data out to download the set."
    )


def _blank(size: int, cifar: Cifar) -> Split:
    return _split(np.arange(size) % cifar.classes, lambda rows: np.zeros((len(rows), *_SHAPE), np.uint8))


def _split(labels: np.ndarray, read: Callable[[np.ndarray], np.ndarray]) -> Split:
    def pixels(rows: np.ndarray, side: int) -> np.ndarray:
        images = read(rows)
        if side == images.shape[-1]:
            return images
        parts = torch.from_numpy(images).split(1024)
        shrunk = [torch.nn.functional.adaptive_avg_pool2d(part.float(), side).round().byte() for part in parts]
        return torch.cat(shrunk).numpy()

    return Split(labels, pixels)


def _official(cifar: Cifar, place: Path) -> ImageSet | None:
    binary = [place / f"{name}.bin" for name in cifar.files]
    if all(path.is_file() for path in binary):
        batches = [_binary_batch(path.read_bytes(), cifar) for path in binary]
    elif all((place / name).is_file() for name in cifar.files):
        batches = [read_batch((place / name).read_bytes()) for name in cifar.files]
    elif (place / cifar.archive).is_file():
        # Nothing is unpacked to disk, so a member's name cannot place a file anywhere.
        with tarfile.open(place / cifar.archive) as archive:
            members = {
                name: read_batch(file.read())
                for member in archive
                if (name := Path(member.name).name) in cifar.files and (file := archive.extractfile(member))
            }
        batches = [members[name] for name in cifar.files]
    else:
        return None
    splits, contents = [], []
    for part in batches[:-1], batches[-1:]:
        flat, labels = (np.concatenate(arrays) for arrays in zip(*part, strict=True))
        if labels.min() < 0 or labels.max() >= cifar.classes:
            raise ValueError("a label is out of range")
        splits.append(_split(labels, flat.reshape(len(labels), *_SHAPE).__getitem__))
        contents += [flat, labels]
    return ImageSet(splits[0], splits[1], cifar.classes, fingerprint(a.tobytes() for a in contents), place)


def _binary_batch(content: bytes, cifar: Cifar) -> tuple[np.ndarray, np.ndarray]:
    # A CIFAR-100 record has its superclass in front of its label.
    records = np.frombuffer(content, np.uint8).reshape(-1, _PIXELS + (1 if cifar.classes == 10 else 2))
    return records[:, -_PIXELS:], records[:, -_PIXELS - 1].astype(np.int64)


def _parquet(cifar: Cifar, place: Path) -> ImageSet | None:
    files = [sorted(place.glob(f"{split}*.parquet")) for split in ("train", "test")]
    if not all(files):
        return None
    columns = pq.read_schema(files[0][0]).names
    image, label = ("img" if "img" in columns else "image", "fine_label" if "fine_label" in columns else "label")
    given = [pq.read_table(part, columns=[label])[label].to_numpy() for part in files]
    # Class ids follow the alphabetical order of the names, so names and numbers sort alike.
    names, labels = np.unique(np.concatenate(given), return_inverse=True)
    if len(names) != cifar.classes:
        return None
    encoded = [pq.read_table(part, columns=[image])[image].combine_chunks().field("bytes") for part in files]
    train, test = (
        _split(own, partial(_decoded, images, place))
        for own, images in zip(np.split(labels, [len(given[0])]), encoded, strict=True)
    )
    lossy = encoded[0][0].as_py().startswith(b"\xff\xd8")
    caveat = f"This copy of CIFAR-{cifar.classes} is stored as JPEG, so its pixels are not exact." * lossy
    identity = fingerprint(path.read_bytes() for part in files for path in part)
    return ImageSet(train, test, cifar.classes, identity, place, caveat=caveat)


def _decoded(images: Sequence[pa.Scalar], place: Path, rows: np.ndarray) -> np.ndarray:
    pixels = np.empty((len(rows), *_SHAPE), np.uint8)
    for slot, row in enumerate(rows.tolist()):
        try:
            pixels[slot] = np.asarray(open_image(images[row].as_py())).transpose(2, 0, 1)
        except (UnreadableImage, ValueError) as error:
            raise InputError(f"Row {row} in '{place}' is not a 32x32 image. Use a fresh copy.") from error
    return pixels
