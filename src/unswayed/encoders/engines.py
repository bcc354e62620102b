"""Running a frozen network as fast as the hardware allows."""

import logging
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from unswayed import hardware
from unswayed.files import cache_folder, staged

PADDING = -1
_LEAST_COSINE_TO_FLOAT32 = 0.95


class TorchEngine:
    """Batches in PyTorch: for accelerators, and for networks that 8-bit weights do not suit."""

    def __init__(self, build: Callable[[], nn.Module], device: torch.device, dtype: torch.dtype) -> None:
        self._build, self._device, self._dtype = build, device, dtype
        self.precision = str(dtype).removeprefix("torch.")

    @cached_property
    def _network(self) -> nn.Module:
        network = self._build().eval().to(self._device, self._dtype)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def run(self, inputs: Sequence[np.ndarray], threads: Executor) -> np.ndarray:
        # Texts of like length share a batch, so little is spent on padding.
        order = np.argsort([len(item) for item in inputs], kind="stable")
        size = 32 if self._device.type == "cpu" else 128
        outputs = []
        for start in range(0, len(order), size):
            items = [torch.from_numpy(inputs[row]) for row in order[start : start + size]]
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
        if not path.exists() and not unsuited.exists() and not _quantise(build().eval(), probes(), path):
            unsuited.touch()
        if path.exists():
            try:
                return Int8Engine(path)
            except Exception:  # ONNX Runtime's errors share no base class. The next run converts anew.
                path.unlink(missing_ok=True)
    return TorchEngine(build, device, hardware.fast_dtype(device))


def _int8_name() -> str:
    return "int7" if hardware.int8_sums_saturate() else "int8"


def _quantise(network: nn.Module, probes: list[np.ndarray], path: Path) -> bool:
    """Write `network` to `path` with 8-bit linear layers, if that is faster and keeps its outputs."""
    from onnxruntime.quantization import quantize_dynamic

    def weights_in(kind: type[nn.Linear | nn.Conv2d]) -> int:
        return sum(layer.weight.numel() for layer in network.modules() if isinstance(layer, kind))

    if weights_in(nn.Linear) < 4 * weights_in(nn.Conv2d):
        return False
    batches = [torch.from_numpy(probe[None]) for probe in probes]
    logging.disable(logging.WARNING)
    try:
        with staged(path) as draft, torch.no_grad(), warnings.catch_warnings(action="ignore"):
            exact, axes = (
                draft.with_suffix(".float32"),
                {"input": {1: "length"}} if probes[0].ndim == 1 else {},
            )
            expected = torch.cat([network(batch) for batch in batches])
            # The tracing exporter takes 2 s where the default one takes ten times that.
            torch.onnx.export(network, (batches[0],), exact, input_names=["input"], dynamic_axes=axes, dynamo=False)
            narrow = hardware.int8_sums_saturate()
            quantize_dynamic(exact, draft, ["MatMul"], per_channel=True, reduce_range=narrow)
            found = torch.from_numpy(np.stack(list(map(Int8Engine(draft).run_one, probes))))
            if not torch.cosine_similarity(found, expected).mean() >= _LEAST_COSINE_TO_FLOAT32:
                raise ArithmeticError("8-bit weights change this network's outputs")
    except OSError:
        raise
    except Exception:  # Any network can be named, and the exporter fails on some in its own ways.
        return False
    finally:
        logging.disable(logging.NOTSET)
    return True
