"""Steps replayed as CUDA graphs. Launching kernels one by one is most of a small network's step on a GPU."""

import gc
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# A replay skips the Python code. That of other packages may count steps or draw numbers of its own.
_KNOWN_PACKAGES = ("unswayed", "torch", "timm")


def is_known(modules: Iterable[nn.Module]) -> bool:
    packages = {type(part).__module__.partition(".")[0] for module in modules for part in module.modules()}
    return packages.issubset(_KNOWN_PACKAGES)


@dataclass(frozen=True)
class _Recording[Result]:
    graph: torch.cuda.CUDAGraph
    rows: list[Tensor]
    result: Result
    gradients: list[Tensor | None]


class Replay[Result]:
    """Stands in for `backward`, which takes row numbers and leaves gradients on `weights`.

    A size of batch is recorded once a call has run without the host. A result is valid until the next call.
    """

    def __init__(self, backward: Callable[..., Result], weights: list[nn.Parameter]) -> None:
        self._backward, self._weights = backward, weights
        self._stream = torch.cuda.Stream()
        self._recordable: set[tuple[int, ...]] = set()
        self._recordings: dict[tuple[int, ...], _Recording[Result]] = {}
        self._latest: _Recording[Result] | None = None
        self.replayed = 0

    def forget(self) -> None:
        """Call when a number that Python passes to the step may have changed."""
        self._recordable.clear()
        self._recordings.clear()

    def __call__(self, *rows: Tensor) -> Result:
        sizes = tuple(map(len, rows))
        if sizes not in self._recordable:
            return self._try(sizes, rows)
        if sizes not in self._recordings:
            self._recordings[sizes] = self._latest = self._record([part.clone() for part in rows])
        recording = self._recordings[sizes]
        for recorded, part in zip(recording.rows, rows, strict=True):
            recorded.copy_(part)
        recording.graph.replay()
        for weight, gradient in zip(self._weights, recording.gradients, strict=True):
            weight.grad = gradient
        self.replayed += 1
        return recording.result

    def _try(self, sizes: tuple[int, ...], rows: tuple[Tensor, ...]) -> Result:
        draws, mode = torch.get_rng_state(), torch.cuda.get_sync_debug_mode()
        with self._aside(), warnings.catch_warnings(record=True, action="always") as heard:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self._backward(*rows)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        waited = any("called a synchronizing" in str(warning.message) for warning in heard)
        if not waited and draws.equal(torch.get_rng_state()) and self._has_room():
            self._recordable.add(sizes)
        return result

    def _has_room(self) -> bool:
        """The graphs keep a step's memory for themselves."""
        return self._latest is not None or torch.cuda.mem_get_info()[0] > torch.cuda.memory_reserved()

    def _record(self, rows: list[Tensor]) -> _Recording[Result]:
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        # Freeing another run's graph would spoil the recording.
        gc.disable()
        with self._aside():
            # Graphs share their memory, which lasts only while one of them does.
            graph.capture_begin(self._latest.graph.pool() if self._latest else None, "thread_local")
            try:
                result = self._backward(*rows)
            finally:
                graph.capture_end()
                if collecting:
                    gc.enable()
        return _Recording(graph, rows, result, [weight.grad for weight in self._weights])

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """The default stream cannot be recorded."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)
