"""Reading the Python version of CIFAR, which is pickled, without running anything that the file names."""

import io
import pickle
from typing import Any

import numpy as np

_ARRAY_PARTS = {"_reconstruct", "ndarray", "dtype"}


class _Inert:
    """Takes the place of numpy's constructors, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] != "numpy" or name not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        # A class of its own, since a pickle can also set attributes on the class that it is handed.
        return type(name, (_Inert,), {})


def read_batch(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The flat pixels and the labels."""
    batch = _DataOnly(io.BytesIO(content), encoding="bytes").load()
    _, shape, _, by_column, raw = batch[b"data"].state
    pixels = np.frombuffer(raw, np.uint8).reshape(shape, order="F" if by_column else "C")
    return pixels, np.array(batch[b"fine_labels" if b"fine_labels" in batch else b"labels"], np.int64)
