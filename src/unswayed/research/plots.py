"""Plots of results, as PNG files. They need matplotlib, which is optional."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.files import staged
from unswayed.progress import say
from unswayed.research.tables import Result, distinct

Panels = Mapping[str, Callable[[Any], None]]
"""Each panel's title, and the function that draws it on its axes."""

TRACED_ROWS = {"right1": "right label", "right2": "right label", "wrong1": "wrong label", "wrong2": "wrong label"}
"""`write_probabilities` reads "NAME_true" and "NAME_given" from each epoch, for these names."""


def write_curves(
    results: Sequence[Result], path: Path, title: str, *, training: bool = False, start: float = 0.0
) -> Path | None:
    """Mean test accuracy by epoch from `start` (a share of the run) on, with a panel for each column.

    `training` adds the agreement with the given labels. Like every writer here, it returns None if it has
    nothing to draw, or no matplotlib.
    """
    styles = _styles(results)

    def draw(members: list[Result], axes: Any) -> None:
        for result in members:
            epochs, mean, deviation = _curve(result, "test_accuracy", start)
            style = styles[result.row]
            axes.plot(epochs, mean, marker="o" if len(epochs) == 1 else "", **style)
            axes.fill_between(epochs, mean - deviation, mean + deviation, color=style["color"], alpha=0.15, lw=0)
            if training:
                dotted = style | {"linestyle": ":", "label": f"{result.row}, on the training labels"}
                axes.plot(*_curve(result, "agreement", start)[:2], **dotted)
        _by_epoch(axes, "Accuracy (%)" if training else "Test accuracy (%)")

    groups = _grouped(results, lambda result: ", ".join(filter(None, [result.group, result.column])))
    return _write({name: partial(draw, members) for name, members in groups.items()}, path, title)


def write_sweep(results: Sequence[Result], path: Path, title: str, swept: str) -> Path | None:
    """Last-epoch accuracy against the columns, which are numbers, with a panel for each group."""
    styles = _styles(results)

    def draw(members: list[Result], axes: Any) -> None:
        for row, line in _grouped(members, lambda result: result.row).items():
            points = sorted((float(r.column), np.mean(r.accuracies()), _spread(r.accuracies())) for r in line)
            axes.errorbar(*zip(*points, strict=True), marker="o", **styles[row])
        axes.set(xlabel=swept, ylabel="Last-epoch test accuracy (%)")
        axes.set_xticks(sorted({float(result.column) for result in members}))

    groups = _grouped(results, lambda result: result.group)
    return _write({name: partial(draw, members) for name, members in groups.items()}, path, title)


def write_probabilities(results: Sequence[Result], path: Path, title: str) -> Path | None:
    """The first run's predictions for single training rows by epoch, a line of panels for each result."""

    def draw(result: Result, name: str, axes: Any) -> None:
        first = Result(result.row, result.column, result.histories[:1])
        axes.plot(*_curve(first, f"{name}_true")[:2], color="C0", label="true class")
        if name.startswith("wrong"):
            axes.plot(*_curve(first, f"{name}_given")[:2], color="C3", linestyle="--", label="wrong label")
        axes.set_ylim(-2, 102)
        _by_epoch(axes, "Probability (%)")

    panels = {
        f"{result.row}: image {number}, {kind}": partial(draw, result, name)
        for result in results
        if result.histories
        for number, (name, kind) in enumerate(TRACED_ROWS.items(), 1)
    }
    return _write(panels, path, title, len(TRACED_ROWS))


def _grouped(results: Sequence[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        if result.histories:
            groups[key(result)].append(result)
    return groups


def _styles(results: Sequence[Result]) -> dict[str, dict[str, str]]:
    """A method with PSDR is dashed, in the colour of the method without."""
    bases = {r.row: r.row.removesuffix("+PSDR").removesuffix("+psdr") for r in results}
    order, styles = distinct(bases.values()), {}
    for row, base in bases.items():
        lap, colour = divmod(order.index(base), 10)
        dashes = ("-", "--", "-.", ":")[(2 * lap + (row != base)) % 4]
        styles[row] = {"color": f"C{colour}", "linestyle": dashes, "label": row}
    return styles


def _spread(values: Sequence[float]) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def _curve(result: Result, key: str, start: float = 0.0) -> np.ndarray:
    """Three rows: the epochs, and the mean and deviation over the runs in percent."""
    values = defaultdict(list)
    for history in result.histories:
        for entry in history:
            if key in entry and entry["epoch"] >= start * history[-1]["epoch"]:
                values[entry["epoch"]].append(100 * entry[key])
    points = [(epoch, np.mean(runs), _spread(runs)) for epoch, runs in sorted(values.items())]
    return np.array(points).reshape(-1, 3).T


def _by_epoch(axes: Any, measure: str) -> None:
    axes.set(xlabel="Epoch", ylabel=measure)
    axes.locator_params(axis="x", integer=True)


def _write(panels: Panels, path: Path, title: str, across: int | None = None) -> Path | None:
    if not panels:
        return None
    if find_spec("matplotlib") is None:
        say("Plots need matplotlib: pip install 'unswayed[plots]', then run this command again.")
        return None
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    across = across or (len(panels) if len(panels) <= 3 else min(4, math.ceil(len(panels) / 2)))
    down, width = math.ceil(len(panels) / across), max(7.0, 4.2 * across)
    # A dollar sign in a name is text, not a formula.
    with rc_context({"text.parse_math": False}), staged(path) as draft:
        figure = Figure((width, 3 * down + 1.3), layout="constrained")
        legend: dict[str, Any] = {}
        for place, (name, draw) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(down, across, place)
            draw(axes)
            axes.set_title(name, fontsize=10)
            axes.grid(alpha=0.25)
            legend |= {label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.suptitle(textwrap.fill(title, int(10 * width)))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=across + 1, frameon=False)
        figure.savefig(draft, dpi=130)
    return path
