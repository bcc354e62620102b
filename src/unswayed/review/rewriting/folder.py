"""A folder of images: every file is copied, and a relabelled image goes to its new class's folder."""

import posixpath
import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from unswayed.data.cells import cell_text
from unswayed.data.dataset import Dataset
from unswayed.data.folders import above_classes, files_below
from unswayed.data.images import fold_path


def rewrite(source: Path, dataset: Dataset, labels: dict[int, str], dropped: set[int], target: Path) -> None:
    """`source` may hold more than the data set, such as test images. All of that is copied as it is."""
    images = dataset.images["image"]
    inside = images.folder.relative_to(source.absolute())
    above, taken = above_classes(images.paths), set(map(fold_path, images.paths))
    places: dict[Path, Path | None] = {inside / images.paths[row]: None for row in dropped}
    # A class's folder may have bytes in its name that its label spells otherwise.
    folders = {cell_text(name): name for name in {path.removeprefix(above).partition("/")[0] for path in images.paths}}
    for row, spelled in sorted(labels.items()):
        label = folders.get(spelled, spelled)
        path = next(path for path in new_paths(images.paths[row], above, label) if fold_path(path) not in taken)
        taken.add(fold_path(path))
        places[inside / images.paths[row]] = inside / path
    for name in map(Path, files_below(source, clutter=True)):
        # A broken link has nothing to copy, and a pipe would never end.
        if (place := places.get(name, name)) and (source / name).is_file():
            (target / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / name, target / place)


def new_paths(path: str, above: str, label: str) -> Iterator[str]:
    """Where an image may go, in order of preference. Classes often number their files alike."""
    old, _, rest = path.removeprefix(above).partition("/")
    old, rest = (old, rest) if rest else ("unlabelled", old)
    stem, suffix = posixpath.splitext(f"{above}{label}/{rest}")
    yield stem + suffix
    yield f"{stem}-from-{old}{suffix}"
    yield from (f"{stem}-from-{old}-{number}{suffix}" for number in count(2))
