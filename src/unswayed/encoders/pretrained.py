"""What image and text encoders share: look in the cache, compute the rest, keep it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from unswayed import ranks
from unswayed.data.dataset import Dataset
from unswayed.data.images import UnreadableImage
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.base import Encoded
from unswayed.encoders.cache import DTYPE, FeatureCache
from unswayed.encoders.engines import Int8Engine, TorchEngine, choose_engine
from unswayed.errors import InputError
from unswayed.progress import track

# Raise this when preprocessing changes, so that features cached before are not reused.
_PREPROCESSING_VERSION = 1
_CHUNK_ROWS = 512
_CHUNK_BYTES = 128 * 2**20
# Keeps prepared inputs apart from files and texts in the cache: it is not UTF-8, and starts no image format.
_PREPARED = b"\xffprepare"
_Preparer = Callable[[bytes], np.ndarray]


class PretrainedEncoder(ABC):
    def __init__(self, backbone: Backbone, variant: str, precision: str) -> None:
        self.backbone, self._precision = backbone, precision
        self._key = f"{backbone.fingerprint}-{variant}-v{_PREPROCESSING_VERSION}"

    @abstractmethod
    def network(self) -> nn.Module:
        """A new float32 network from a batch of prepared inputs to features."""

    @abstractmethod
    def prepare(self, content: bytes) -> np.ndarray:
        """One input as the network takes it."""

    @abstractmethod
    def encode_column(self, dataset: Dataset, column: str) -> Encoded: ...

    @abstractmethod
    def probes(self) -> list[np.ndarray]:
        """Prepared inputs on which a converted network is compared with the original."""

    @cached_property
    def engine(self) -> TorchEngine | Int8Engine:
        return choose_engine(self._key, self.network, self.probes, self._precision)

    def describe(self) -> dict[str, Any]:
        return {"backbone": self.backbone.name, "fingerprint": self.backbone.fingerprint}

    def save(self, folder: Path) -> dict[str, Any]:
        self.backbone.copy_to(folder / "encoders" / self.backbone.fingerprint)
        return self.describe() | {"precision": self._precision}

    @cached_property
    def width(self) -> int:
        with ThreadPoolExecutor(1) as thread:
            return self._unit(self.probes()[:1], thread).shape[1]

    def encode(
        self, read: Callable[[int], bytes], rows: int, description: str, prepare: _Preparer | None = None
    ) -> Encoded:
        """Encode `read(0)` to `read(rows - 1)`, to unit length. Several processes each take a share."""
        if len(precisions := set(ranks.from_all(self.engine.precision))) > 1:
            raise InputError(f"The nodes compute in {' and '.join(sorted(precisions))}. Pass --precision float32.")
        result = Encoded(np.zeros((rows, self.width), np.float32))
        self._encode_into(result, read, prepare or self.prepare, ranks.share(rows), description)
        ranks.fill_in(torch.from_numpy(result.array))
        parts = ranks.from_all((result.failures, result.computed))
        result.failures = {row: reason for failures, _ in parts for row, reason in failures.items()}
        result.computed = sum(computed for _, computed in parts)
        return result

    def encode_prepared(self, inputs: np.ndarray) -> np.ndarray:
        """The features of pixels or token ids."""
        kind, shape = inputs[0].dtype, (-1, *inputs[0].shape[1:])

        def restored(content: bytes) -> np.ndarray:
            return np.frombuffer(content, kind, offset=len(_PREPARED)).reshape(shape).copy()

        return self.encode(lambda row: _PREPARED + inputs[row].tobytes(), len(inputs), "Encoding", restored).array

    def _encode_into(
        self, result: Encoded, read: Callable[[int], bytes], prepare: _Preparer, rows: range, description: str
    ) -> None:
        """Holds a chunk of contents at a time."""
        cache = FeatureCache(f"{self._key}-{self.engine.precision}")
        with ThreadPoolExecutor(torch.get_num_threads()) as threads, track(description, len(rows)) as advance:
            row = rows.start
            while row < rows.stop:
                first, held, keys, contents = row, 0, {}, {}
                while row < min(rows.stop, first + _CHUNK_ROWS) and held < _CHUNK_BYTES:
                    try:
                        content = read(row)
                        keys[row] = hashlib.sha256(content).digest()[:16]
                        contents[keys[row]] = content
                        held += len(content)
                    except UnreadableImage as error:
                        result.failures[row] = str(error)
                    row += 1
                vectors = cache.read(list(contents))
                missing = [key for key in contents if key not in vectors]
                prepared = dict(
                    zip(missing, threads.map(partial(self._try, prepare), map(contents.get, missing)), strict=True)
                )
                if ready := {key: item for key, item in prepared.items() if not isinstance(item, str)}:
                    fresh = dict(zip(ready, self._unit(list(ready.values()), threads), strict=True))
                    cache.write(fresh)
                    vectors |= fresh
                    result.computed += len(fresh)
                for position, key in keys.items():
                    if key in vectors:
                        result.array[position] = vectors[key]
                    else:
                        result.failures[position] = str(prepared[key])
                advance(row - first)

    def _try(self, prepare: _Preparer, content: bytes) -> np.ndarray | str:
        try:
            return prepare(content)
        except UnreadableImage as error:
            return str(error)

    def _unit(self, inputs: list[np.ndarray], threads: ThreadPoolExecutor) -> np.ndarray:
        vectors = self.engine.run(inputs, threads)
        if not np.isfinite(vectors).all():
            raise InputError(f"The encoder '{self.backbone.name}' overflowed. Try --precision float32.")
        # Rounded as the cache rounds, so that a first run and a second give the same result.
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)).astype(DTYPE)
