"""A short hash of a row's inputs, by which a decision finds out whether it meets the row that it was made on."""

import hashlib
import json
from contextlib import suppress

import numpy as np

from unswayed.data.cells import name_key
from unswayed.data.dataset import Dataset
from unswayed.data.images import UnreadableImage


def fingerprints(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """Taken from parsed values, so that the file's format and the order of its columns play no part."""
    names = sorted(dataset.kinds, key=name_key)
    numeric = [name for name in names if dataset.kinds[name] == "number"]
    written = [name for name in names if dataset.kinds[name] not in ("number", "image")]
    cells = dataset.cells.iloc[rows]
    with np.errstate(over="ignore"):
        # Spreadsheets round the last digits of a float64. Adding 0 turns -0 into 0.
        numbers = cells[numeric].to_numpy(np.float32) + np.float32(0)
    numbers = np.where(np.isnan(numbers), np.nan, numbers).astype("<f4")
    texts = cells[written].astype(object).where(cells[written].notna(), "").to_numpy()
    images = [dataset.images[name] for name in names if name in dataset.images]
    found = []
    for place, row in enumerate(rows):
        digest = hashlib.sha256(numbers[place].tobytes() + json.dumps(list(map(str, texts[place]))).encode())
        for column in images:
            with suppress(UnreadableImage):
                digest.update(column.read(row))
        found.append("x" + digest.hexdigest()[:12])  # Without a letter, a spreadsheet could take it for a number.
    return found
