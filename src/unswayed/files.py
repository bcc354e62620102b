"""Where caches and outputs go, and writing that is all or nothing."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from unswayed.errors import InputError


def cache_folder(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unswayed"
    folder = Path(os.environ.get("UNSWAYED_CACHE") or default).expanduser() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def output_folder(out: str | os.PathLike | None, default: str, taken: Callable[[Path], bool] = os.path.lexists) -> Path:
    """`out`, or else the first of `default`, `default-2`, ... that is not taken."""
    if out is not None:
        return Path(out).expanduser()
    candidates = (Path(default if number == 1 else f"{default}-{number}") for number in count(1))
    return next(folder for folder in candidates if not taken(folder))


def check_apart(folder: Path, *sources: object) -> None:
    """Writing inside a folder of images would add a class to it, and replacing an input would lose it."""
    for source in sources:
        # Path.exists raises for a very long name.
        if isinstance(source, str | os.PathLike) and source and os.path.exists(path := Path(source).expanduser()):  # noqa: PTH110
            inputs, outputs = path.resolve(), folder.resolve()
            if outputs.is_relative_to(inputs) or inputs.is_relative_to(outputs):
                raise InputError(f"The output '{folder}' overlaps the input '{source}'. Choose another --out.")


def check_replaceable(folder: Path) -> set[str]:
    """Refuse a place where `staged` could not put a folder. Returns the names that it holds now."""
    resolved = folder.resolve()
    if resolved == Path.cwd() or os.path.ismount(resolved):
        raise InputError(f"The output needs a folder of its own. Name one inside '{folder}' as --out.")
    parent = next(path for path in resolved.parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK) or (resolved.exists() and not resolved.is_dir()):
        raise InputError(f"A folder cannot be written at '{folder}'. Choose another --out.")
    return {path.name for path in resolved.iterdir()} - {".DS_Store"} if resolved.exists() else set()


def check_empty(folder: Path) -> None:
    if check_replaceable(folder):
        raise InputError(f"'{folder}' is not empty. Choose a new folder as --out.")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at. It takes `target`'s place only if the block finishes."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    workshop = Path(tempfile.mkdtemp(prefix=f".{target.name}.", suffix=".partial", dir=target.parent))
    draft, previous = workshop / target.name, workshop / f"{target.name}.previous"
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            target.rename(previous)
        draft.replace(target)
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(workshop, ignore_errors=True)
