"""Progress bars and notes on stderr. The library is silent until a caller enters `showing`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_console: ContextVar[Console | None] = ContextVar("console", default=None)
_SECONDS_BETWEEN_LOG_LINES = 30


@contextmanager
def showing(enabled: bool = True) -> Iterator[None]:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    token = _console.set(console if enabled else None)
    try:
        yield
    finally:
        _console.reset(token)


def say(line: str) -> None:
    if console := _console.get():
        console.print(line)


@contextmanager
def track(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of work done."""
    console = _console.get()
    if console is None:
        yield lambda amount: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    time_left = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, time_left, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=total)
        logged = monotonic()

        def advance(amount: int) -> None:
            nonlocal logged
            bar.advance(task, amount)
            # A log file cannot redraw a bar, so it gets a line now and then.
            if not console.is_terminal and monotonic() - logged > _SECONDS_BETWEEN_LOG_LINES:
                logged, state = monotonic(), bar.tasks[0]
                left = "" if state.time_remaining is None else f", {duration(state.time_remaining)} left"
                console.print(f"{description}: {state.completed:,.0f} of {total:,}{left}")

        yield advance


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
