"""Several processes on one job: started here for `--devices`, or by torchrun.

Every process runs the same code on the same data. Only the first one reports and writes.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import torch
import torch.distributed as dist

from unswayed import hardware
from unswayed.errors import InputError
from unswayed.progress import showing
from unswayed.settings import Settings

# One process may find its rows in the cache while another encodes for hours.
_PATIENCE = timedelta(days=1)
# A process group that the caller made is not ours to use, so this stays (0, 1) beside one.
_place: ContextVar[tuple[int, int]] = ContextVar("place", default=(0, 1))


class _Dismissed(BaseException):
    """This process has done its part."""


def rank() -> int:
    return _place.get()[0]


def count() -> int:
    return _place.get()[1]


def share(rows: int, of: int | None = None) -> range:
    """The rows that fall to this process, or to process `of`."""
    own = rank() if of is None else of
    return range(rows * own // count(), rows * (own + 1) // count())


def from_all[T](value: T) -> list[T]:
    values: list[Any] = [value] * count()
    if count() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first[T](value: T) -> T:
    values = [value]
    if count() > 1:
        dist.broadcast_object_list(values)
    return values[0]


def fill_in(rows: torch.Tensor) -> None:
    """Each process has filled its share of `rows`. Give it the others' too."""
    for source in range(count() if count() > 1 else 0):
        if part := share(len(rows), source):
            dist.broadcast(rows[part.start : part.stop], source)


@contextmanager
def apart() -> Iterator[None]:
    """A block that every process works through by itself."""
    token = _place.set((0, 1))
    try:
        yield
    finally:
        _place.reset(token)


def go_on_alone() -> None:
    """End the other processes' part. Only the first returns."""
    if count() > 1:
        from_all(None)
        if rank():
            raise _Dismissed
        _place.set((0, 1))


@contextmanager
def under_torchrun() -> Iterator[None]:
    """Join the processes that torchrun started, if it did. The others leave the block once their part is done."""
    with ExitStack() as stack:
        if dist.is_available() and dist.is_torchelastic_launched() and int(os.environ["WORLD_SIZE"]) > 1:
            own, size, local = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
            _check_devices(int(os.environ["LOCAL_WORLD_SIZE"]))
            stack.enter_context(_joined(own, size, local, "env://"))
        yield


def on_devices[**P, T](modules: Callable[[], Iterable[str]]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Run a function in as many processes as its keyword `devices` says. The others first import `modules()`."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def run(*arguments: P.args, **keywords: P.kwargs) -> T:
            devices = Settings(devices=keywords.get("devices", 1)).devices  # type: ignore[arg-type]
            if devices == 1 or count() > 1:
                return function(*arguments, **keywords)
            return _launch(partial(run, *arguments, **keywords), devices, set(modules()) - {"__main__"})

        return run

    return decorate


def serve() -> None:
    """The whole life of a process that `_launch` started."""
    own, size, address, modules = pickle.load(sys.stdin.buffer)
    for module in modules:
        import_module(module)
    work = pickle.load(sys.stdin.buffer)
    print(flush=True)
    # The first process stops reading here, and a full pipe would block.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with _joined(own, size, own, address):
        try:
            work()
        except Exception as error:
            # Said before leaving the group, which is when the first process looks.
            print(f"{type(error).__name__}: {error}", flush=True)


def _check_devices(devices: int) -> None:
    kind = hardware.best_device().type
    most = {"cuda": torch.cuda.device_count(), "cpu": max(2, os.cpu_count() or 1)}.get(kind, 1)
    if devices > most:
        raise InputError(f"This machine can run {most} {kind} processes at most, not {devices}. Lower --devices.")


@contextmanager
def _joined(own: int, size: int, local: int, address: str) -> Iterator[None]:
    if dist.is_initialized():
        raise InputError("This process is in a process group already. Leave devices at 1.")
    if torch.cuda.is_available():
        torch.cuda.set_device(local)
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, address, _PATIENCE, size, own)
    token = _place.set((own, size))
    try:
        with ExitStack() as stack:
            if own:
                stack.enter_context(showing(False))
            yield
    except _Dismissed:
        pass
    except RuntimeError as error:
        if "by peer" not in str(error):
            raise
        raise ChildProcessError("Another process of this run stopped.") from error
    finally:
        _place.reset(token)
        dist.destroy_process_group()


def _launch[T](work: Callable[[], T], devices: int, modules: set[str]) -> T:
    """This process is the first. The others are new interpreters, so the caller's script is not run again."""
    _check_devices(devices)
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(max(1, threads // devices))
        if "GLOO_SOCKET_IFNAME" not in os.environ and os.name == "posix":
            # No other machine has any business with these processes.
            os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
            stack.callback(os.environ.pop, "GLOO_SOCKET_IFNAME")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address, log = (folder / "meeting").as_uri(), stack.enter_context((folder / "log").open("a+b"))
        others = [stack.enter_context(_started(log)) for _ in range(1, devices)]
        try:
            for own, (orders, _) in enumerate(others, 1):
                with suppress(BrokenPipeError), orders:
                    orders.write(pickle.dumps((own, devices, address, modules)) + pickle.dumps(work))
            if not all(answers.readline() for _, answers in others):
                raise ChildProcessError("Another process of this run did not start.")
            with _joined(0, devices, 0, address):
                return work()
        except ChildProcessError as error:
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise ChildProcessError(f"{error} {last or 'It may have run out of memory.'}") from error


@contextmanager
def _started(log: IO[bytes]) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A serving process's input and output. It is ended with the block."""
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    command, pipe = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=os.environ | environment) as process:
        assert process.stdin and process.stdout
        try:
            yield process.stdin, process.stdout
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            process.kill()
