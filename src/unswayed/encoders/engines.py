"""Running a frozen network as fast as the hardware allows."""

import logging
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from unswayed import hardware
from unswayed.files import cache_folder, staged

PADDING = -1
_LEAST_COSINE_TO_FLOAT32 = 0.95
_TABLE_ROWS_KEPT = 1000


class TorchEngine:
    """Batches in PyTorch: for accelerators, and for networks that 8-bit weights do not suit."""

    def __init__(self, build: Callable[[], nn.Module], device: torch.device, dtype: torch.dtype) -> None:
        self._build, self._device, self._dtype = build, device, dtype
        self.precision = str(dtype).removeprefix("torch.")

    @cached_property
    def _network(self) -> nn.Module:
        network = self._build().eval().to(self._device, self._dtype)
        return network.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(self, inputs: Sequence[np.ndarray], threads: Executor) -> np.ndarray:
        # Texts of like length share a batch, so little is spent on padding.
        order = np.argsort([len(item) for item in inputs], kind="stable")
        size = 32 if self._device.type == "cpu" else 128
        outputs = []
        for start in range(0, len(order), size):
            items = [torch.from_numpy(inputs[row]) for row in order[start : start + size].tolist()]
            batch = pad_sequence(items, True, PADDING) if items[0].ndim == 1 else torch.stack(items)
            outputs.append(self._network(batch.to(self._device)).float())
        return torch.cat(outputs).cpu().numpy()[np.argsort(order)]


class Int8Engine:
    """ONNX Runtime with 8-bit weights, one input per call and one call per core.

    Activations are scaled by their range within a call. In a batch, a row's features would depend on its
    neighbours, and a cache could not be exact.
    """

    def __init__(self, path: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.precision = _int8_name()

    def run(self, inputs: Sequence[np.ndarray], threads: Executor) -> np.ndarray:
        return np.stack(list(threads.map(self.run_one, inputs)))

    def run_one(self, item: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"input": item[None]})[0][0]


def choose_engine(
    key: str, build: Callable[[], nn.Module], probes: Callable[[], list[np.ndarray]], precision: str
) -> TorchEngine | Int8Engine:
    """The engine for the network that `build` makes and `key` names. `probes` gives sample inputs."""
    device = hardware.best_device()
    if precision == "float32":
        return TorchEngine(build, device, torch.float32)
    if device.type == "cpu":
        path = cache_folder("networks") / f"{key}-{_int8_name()}.onnx"
        unsuited = path.with_suffix(".unsuited")
        if path.exists():
            with suppress(Exception):  # ONNX Runtime's errors share no base class. A damaged file is made anew.
                return Int8Engine(path)
        if not unsuited.exists():
            if _convert(build, probes, path):
                return Int8Engine(path)
            unsuited.touch()
    return TorchEngine(build, device, hardware.fast_dtype(device))


def trace_to_onnx(network: nn.Module, example: tuple[torch.Tensor, ...], path: Path, **options: Any) -> None:
    """The tracing exporter takes 2 s where the default one takes ten times that."""
    # It turns its log on whatever it is told, and on failure that prints the whole graph from C++.
    with patch.object(torch._C, "_jit_set_onnx_log_enabled"), torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, example, path, dynamo=False, **options)


def _int8_name() -> str:
    return "int7" if hardware.int8_sums_saturate() else "int8"


def _convert(build: Callable[[], nn.Module], probes: Callable[[], list[np.ndarray]], path: Path) -> bool:
    """Write the network to `path` with 8-bit linear layers, if that is faster and keeps its outputs."""
    network, inputs = build().eval(), probes()
    if _weights_in(network, nn.Linear) < 4 * _weights_in(network, nn.Conv2d):
        return False
    batches = [torch.from_numpy(probe[None]) for probe in inputs]
    silenced = logging.root.manager.disable
    logging.disable(max(silenced, logging.WARNING))
    try:
        with staged(path) as draft, torch.no_grad(), warnings.catch_warnings(action="ignore"):
            expected = torch.cat([network(batch) for batch in batches])
            axes = {"input": {1: "length"}} if inputs[0].ndim == 1 else {}
            tables = _shorten_tables(network)
            example = batches[0].clamp(max=_TABLE_ROWS_KEPT - 1) if axes else batches[0]
            trace_to_onnx(network, (example,), draft, input_names=["input"], dynamic_axes=axes)
            del network
            _quantise(draft, tables)
            found = torch.from_numpy(np.stack(list(map(Int8Engine(draft).run_one, inputs))))
            if not torch.cosine_similarity(found, expected).mean() >= _LEAST_COSINE_TO_FLOAT32:
                raise ArithmeticError("8-bit weights change this network's outputs")
    except OSError, MemoryError:
        raise
    except Exception:  # Any network can be named, and the exporter fails on some in its own ways.
        return False
    finally:
        logging.disable(silenced)
    return True


def _weights_in(network: nn.Module, kind: type[nn.Linear | nn.Conv2d]) -> int:
    return sum(layer.weight.numel() for layer in network.modules() if isinstance(layer, kind))


def _shorten_tables(network: nn.Module) -> dict[str, np.ndarray]:
    """Take out long lookup tables, such as a vocabulary's: conversion would copy them often and change nothing."""
    tables = {}
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Embedding) and len(layer.weight) > _TABLE_ROWS_KEPT:
            tables[f"{name}.weight"] = layer.weight.detach().numpy()
            layer.weight = nn.Parameter(layer.weight[:_TABLE_ROWS_KEPT].clone())
    return tables


def _quantise(path: Path, tables: dict[str, np.ndarray]) -> None:
    """Rewrite the ONNX file with 8-bit linear layers, and with `tables` put back whole."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(path, path, ["MatMul"], per_channel=True, reduce_range=hardware.int8_sums_saturate())
    model = onnx.load(path)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for name in list(tables):
        stored[name].dims[0] = len(tables[name])
        stored[name].raw_data = tables.pop(name).astype("<f4", copy=False).tobytes()
    onnx.save(model, path)
