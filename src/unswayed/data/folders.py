"""Folders of images, with one sub-folder per class."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from unswayed.data.cells import cell_text, listed
from unswayed.data.dataset import Dataset, Reading
from unswayed.data.images import IMAGE_SUFFIXES, ImageColumn
from unswayed.data.tables import TABLE_SUFFIXES
from unswayed.errors import InputError

_TRAIN = ("train", "training")
_HELD_OUT = ("test", "testing", "val", "valid", "validation")  # in order of preference
_CLUTTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")


def find_splits[Source](source: Source) -> tuple[Source | Path, Path | None]:
    """For a folder with `train/` and `test/` above the classes, those two. Else `source` and None."""
    if not isinstance(source, str | os.PathLike) or not (root := Path(source).expanduser()).is_dir():
        return source, None
    folders = {folder.name.lower(): folder for folder in _sub_folders(root)}
    if len(folders) == 1 and (inner := find_splits(*folders.values()))[0] not in folders.values():
        return inner  # An archive unpacked into a folder of its own.
    train = next((folders[name] for name in _TRAIN if name in folders), None)
    held_out = [folders[name] for name in _HELD_OUT if name in folders]
    # Among cars and buses, `train` is a class.
    if train is None or not (held_out and (_sub_folders(train) or len(folders) == len(held_out) + 1)):
        return (train, None) if train and len(folders) == 1 and _sub_folders(train) else (source, None)
    return train, next((folder for folder in held_out if _sub_folders(folder)), None)


def read_folder(folder: Path, *, labelled: bool, column: str = "image") -> Dataset:
    """Every image below `folder`, sorted by path. The label is the name of the image's class folder."""
    files = sorted(files_below(folder))
    paths = [path for path in files if path.lower().endswith(IMAGE_SUFFIXES)]
    tables = [path for path in files if "/" not in path and path.lower().endswith(TABLE_SUFFIXES)]
    hint = f" To read a table in it, pass the file itself: {listed(tables, 4)}." if tables else ""
    if not paths:
        raise InputError(f"There are no images in the folder '{folder}'.{hint}")
    notes, labels = [], None
    if others := [path for path in files if not path.lower().endswith(IMAGE_SUFFIXES)]:
        notes.append(f"Files that are not images were left out: {listed(others, 3)}.")
    if labelled:
        above = above_classes(paths)
        classes = [path.removeprefix(above).rpartition("/")[0].partition("/")[0] for path in paths]
        found = set(classes) - {""}
        if not found or (len(found) == 1 and tables):
            raise InputError(f"'{folder}' has no class folders. Put each class's images in a sub-folder.{hint}")
        if empty := [entry.name for entry in _sub_folders(folder / above) if entry.name not in found]:
            notes.append(f"Folders without images are not classes: {listed(empty)}.")
        if loose := classes.count(""):
            notes.append(f"Images outside the class folders count as unlabelled: {loose:,}.")
        labels = pd.Series([cell_text(name) or None for name in classes], name="label")
    images = {column: ImageColumn.from_cells(paths, folder)}
    ids = [cell_text(path) for path in paths]
    cells = pd.DataFrame(index=range(len(ids)))
    return Dataset(ids, {column: "image"}, cells, images, labels, notes=notes, reading=Reading(), is_folder=True)


def above_classes(paths: Iterable[str]) -> str:
    """The folders around all classes, as an unpacked archive leaves them: `pets/` in `pets/cat/1.jpg`."""
    parents = {path.rpartition("/")[0] for path in paths}
    shared = posixpath.commonpath(list(parents))
    above = shared if len(parents) > 1 else posixpath.dirname(shared)
    return above and f"{above}/"


def _entries(folder: Path, clutter: bool = False) -> list[os.DirEntry]:
    try:
        with os.scandir(folder) as entries:
            return [
                entry for entry in entries if clutter or not (entry.name[0] == "." or entry.name.lower() in _CLUTTER)
            ]
    except OSError as error:
        raise InputError(f"Cannot read the folder '{folder}': {error.strerror}.") from error


def _sub_folders(folder: Path) -> list[Path]:
    return sorted(Path(entry) for entry in _entries(folder) if entry.is_dir())


def files_below(
    folder: Path, prefix: str = "", ancestors: frozenset[Path] = frozenset(), *, clutter: bool = False
) -> Iterator[str]:
    """The path of every file within `folder`. Hidden files and the like count only with `clutter`."""
    if (real := folder.resolve()) in ancestors:  # a link back to a folder above
        return
    for entry in _entries(folder, clutter):
        if entry.is_dir():
            yield from files_below(Path(entry), f"{prefix}{entry.name}/", ancestors | {real}, clutter=clutter)
        else:
            yield prefix + entry.name
