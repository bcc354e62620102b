"""The noise matrix, the rates per class and the training curves, as numbers that the template draws."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_IN_MATRIX, _MOST_RATES, _MOST_POINTS = 14, 300, 200
_CURVES = {"agreement": "Agreement with the given labels", "test_accuracy": "Test accuracy", "loss": "Training loss"}


@dataclass(frozen=True)
class Cell:
    given: int
    true: int
    rows: float
    heat: float
    """From 0 to 1, among the mistakes."""


def matrix(joint: np.ndarray) -> list[list[Cell]]:
    """A line per given label. Of many classes, those of the commonest mistakes."""
    shown = list(range(len(joint))) if len(joint) <= _MOST_IN_MATRIX else _most_confused(joint)
    part = joint[np.ix_(shown, shown)]
    largest = max(3.0, (part - np.diag(part.diagonal())).max())
    return [
        [Cell(given, true, joint[true, given], min(1.0, joint[true, given] / largest)) for true in shown]
        for given in shown
    ]


def compact(rows: float) -> str:
    """In at most four characters, to fit a cell."""
    for unit, size in ("M", 1e6), ("k", 1e3):
        if rows >= 0.9995 * size:
            return f"{rows / size:.{int(rows < 9.95 * size)}f}{unit}"
    return f"{rows:.0f}"


def _most_confused(joint: np.ndarray) -> list[int]:
    """In the order of the mistakes, which keeps each pair together."""
    mistakes = []
    for true, counts in enumerate(joint):  # Line by line, since the matrix may fill much of the memory.
        largest = np.argpartition(-counts, 3)[:4]
        mistakes += [(-counts[given], true, int(given)) for given in largest if given != true]
    shown: dict[int, None] = {}
    for _, true, given in sorted(mistakes):
        if len(shown.keys() | {true, given}) <= _MOST_IN_MATRIX:
            shown |= {given: None, true: None}
    return list(shown)


def class_rates(given: np.ndarray, p_wrong: np.ndarray) -> list[dict[str, Any]]:
    """The mean `p_wrong` under each label, the highest first."""
    judged = ~np.isnan(p_wrong)
    rows = np.bincount(given[judged])
    rates = np.bincount(given[judged], p_wrong[judged]) / rows.clip(1)
    order = np.argsort(-rates, kind="stable")[:_MOST_RATES]
    return [{"code": int(code), "rows": rows[code], "rate": rates[code]} for code in order if rows[code]]


def curves(history: list[dict[str, float]], noise_rate: float | None) -> list[dict[str, Any]]:
    """Points lie in a square of 100, with y downward as in SVG."""
    drawn = []
    for key, title in _CURVES.items():
        known = [
            (epoch, entry[key]) for epoch, entry in enumerate(history, 1) if math.isfinite(_number(entry.get(key)))
        ]
        if len(known) < 2:
            continue
        epochs, values = np.array(known)[np.unique(np.linspace(0, len(known) - 1, _MOST_POINTS).astype(int))].T
        is_share = key != "loss"
        low, high = (0.0, 1.0) if is_share else (min(0.0, values.min()), max(1e-9, values.max()))
        across, down = (epochs - epochs[0]) / np.ptp(epochs), (high - values) / (high - low)
        drawn.append(
            {
                "title": title,
                "points": " ".join(f"{100 * x:.1f},{100 * y:.1f}" for x, y in zip(across, down, strict=True)),
                "epochs": (int(epochs[0]), int(epochs[-1])),
                "axis": ("0%", "100%") if is_share else (f"{low:.2g}", f"{high:.2g}"),
                "last": f"{values[-1]:.1%}" if is_share else f"{values[-1]:.3g}",
                "guide": 100 * noise_rate if key == "agreement" and noise_rate is not None else None,
            }
        )
    return drawn


def _number(value: float | None) -> float:
    return math.nan if value is None else value
