"""Where caches live, and writing that is all or nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_folder(name: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unswayed"
    folder = Path(os.environ.get("UNSWAYED_CACHE") or default) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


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
