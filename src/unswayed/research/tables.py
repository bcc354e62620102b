"""Tables of test accuracy, as Markdown and CSV."""

import re
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from unswayed.data.writing import write_csv
from unswayed.files import staged

History = Sequence[Mapping[str, float]]
"""One run's epochs. Each has "epoch", and those that were tested have "test_accuracy" from 0 to 1."""


@dataclass(frozen=True)
class Result:
    row: str
    column: str
    histories: Sequence[History] = ()
    """One for each seed; none for a cell that was not run."""
    noise_rate: float | None = None
    paper: str = ""
    """The published accuracy in percent, as printed."""
    group: str = ""
    """Results of one group share a table."""

    def accuracies(self, *, best: bool = False) -> list[float]:
        """Each run's test accuracy in percent, at its last or its best tested epoch."""
        runs = [[e["test_accuracy"] for e in history if "test_accuracy" in e] for history in self.histories]
        return [100 * (max(run) if best else run[-1]) for run in runs]


def distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def mean_and_deviation(values: Sequence[float]) -> tuple[float | None, float | None]:
    """The sample standard deviation, which one value does not have."""
    return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def summary(results: Sequence[Result]) -> pd.DataFrame:
    """One line for each result, in percent."""
    measures = ["last_mean", "last_sd", "best_mean", "best_sd", "noise_rate"]
    lines = [
        (
            *(result.group, result.row, result.column, "run" if result.histories else "not run"),
            len(result.histories),
            *mean_and_deviation(result.accuracies()),
            *mean_and_deviation(result.accuracies(best=True)),
            None if result.noise_rate is None else 100 * result.noise_rate,
            result.paper,
        )
        for result in results
    ]
    frame = pd.DataFrame(lines, columns=["group", "row", "column", "status", "runs", *measures, "paper"])
    return frame.astype(dict.fromkeys(measures, float)).round(2)


def markdown(results: Sequence[Result], title: str, notes: Sequence[str] = ()) -> str:
    counts = {len(result.histories) for result in results} - {0}
    runs = "" if len(counts) != 1 else ", from one run" if counts == {1} else f" over {max(counts)} runs"
    spread = ", mean ± standard deviation" if max(counts, default=0) > 1 else ""

    def accuracy(result: Result, best: bool) -> str:
        mean, deviation = mean_and_deviation(result.accuracies(best=best))
        text = "not run" if mean is None else f"{mean:.2f}"
        text += "" if deviation is None else f" ± {deviation:.2f}"
        text += f" (n={len(result.histories)})" if result.histories and len(counts) > 1 else ""
        return text + (f" (paper {_plain(result.paper)})" if result.paper and not best else "")

    parts = [
        f"# {_plain(title)}",
        f"Test accuracy in percent{spread}{runs}. "
        "The best epoch is picked on the test rows, so it is an upper bound and not a result to expect.",
        "\n".join(f"- {_plain(note)}" for note in notes),
    ]
    for group in distinct(result.group for result in results):
        members = [result for result in results if result.group == group]
        parts += [
            f"## {_plain(group)}" if group else "",
            _grid("Last epoch", members, lambda result: accuracy(result, False)) + _noise_line(members),
            _grid("Best epoch", members, lambda result: accuracy(result, True)),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def write_table(
    results: Sequence[Result], stem: Path, title: str, notes: Sequence[str] = (), scale: str | None = None
) -> list[Path]:
    """Write `stem`.md and `stem`.csv. `scale`, if given, is the first column of the CSV file."""
    page, sheet, frame = Path(f"{stem}.md"), Path(f"{stem}.csv"), summary(results)
    if scale is not None:
        frame.insert(0, "scale", scale)
    write_csv(frame, sheet)
    with staged(page) as draft:
        draft.write_text(markdown(results, title, notes), "utf-8")
    return [page, sheet]


def _grid(corner: str, results: Sequence[Result], show: Callable[[Result], str]) -> str:
    cells = {(result.row, result.column): show(result) for result in results}
    columns = distinct(result.column for result in results)
    lines = [[corner, *map(_plain, columns)], ["---"] * (1 + len(columns))]
    for row in distinct(result.row for result in results):
        lines.append([_plain(row), *(cells.get((row, column), "") for column in columns)])
    return "\n".join(map(_line, lines))


def _noise_line(results: Sequence[Result]) -> str:
    cells = []
    for column in distinct(result.column for result in results):
        rates = sorted(r.noise_rate for r in results if r.column == column and r.noise_rate is not None)
        cells.append(" to ".join(distinct(f"{rate:.1%}" for rate in rates[:1] + rates[-1:])))
    return "\n" + _line(["*Realised noise rate*", *cells]) if any(cells) else ""


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))
