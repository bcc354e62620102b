"""Pixels and tokens, for networks that are trained whole."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unswayed.data.dataset import Dataset
from unswayed.data.images import UnreadableImage
from unswayed.encoders.base import Encoded, texts_of, zeros
from unswayed.encoders.image import square_pixels
from unswayed.encoders.text import TextEncoder
from unswayed.progress import track


@dataclass(frozen=True)
class Pixels:
    """uint8 [rows, 3, size, size], mapped from a temporary file when large."""

    column: str
    size: int

    def transform(self, dataset: Dataset) -> Encoded:
        images = dataset.images[self.column]
        result = Encoded(zeros((len(dataset), 3, self.size, self.size), np.uint8))

        def decode(row: int) -> None:
            try:
                result.array[row] = square_pixels(images.read(row), self.size)
            except UnreadableImage as error:
                result.failures[row] = f"{images.name(row)}: {error}"

        rows = range(len(dataset))
        with ThreadPoolExecutor(torch.get_num_threads()) as threads, track("Reading images", len(rows)) as advance:
            for start in rows[::512]:
                advance(len(list(threads.map(decode, rows[start : start + 512]))))
        return result

    def describe(self) -> dict[str, Any]:
        return {self.column: {"size": self.size}}

    def save(self, folder: Path) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Tokens:
    """One array of token ids per row."""

    column: str
    encoder: TextEncoder

    def transform(self, dataset: Dataset) -> Encoded:
        texts = texts_of(dataset, self.column)
        tokens = (self.encoder.prepare(text.encode(errors="replace")) for text in texts)
        return Encoded(np.fromiter(tokens, object, len(texts)))

    def describe(self) -> dict[str, Any]:
        return {self.column: self.encoder.describe()}

    def save(self, folder: Path) -> dict[str, Any]:
        return {"column": self.column}
