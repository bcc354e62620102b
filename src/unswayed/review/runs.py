"""A finished run, opened again to follow up on its review."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from unswayed.data.dataset import Reading
from unswayed.data.tables import read_table
from unswayed.data.writing import unguarded
from unswayed.errors import InputError
from unswayed.review.decisions import Decision, Decisions

_RANKING = ("row", "id", "given", "suggested", "p_wrong", "flagged")
_NEEDED = {"arguments", "rows", "classes", "columns", "ignored_columns", "settings", "flagged", "estimated_noise_rate"}


@dataclass(frozen=True)
class Run:
    folder: Path
    summary: dict[str, Any]

    @classmethod
    def open(cls, folder: str | os.PathLike) -> Self:
        folder = Path(folder).expanduser()
        try:
            summary = json.loads((folder / "summary.json").read_bytes())
        except OSError as error:
            raise InputError(f"There is no run in '{folder}'. Name the folder that `unswayed fit` wrote.") from error
        except ValueError:
            summary = None
        if not (isinstance(summary, dict) and summary.keys() >= _NEEDED):
            raise InputError(f"The summary.json in '{folder}' is damaged, or was not written by `unswayed fit`.")
        return cls(folder, summary)

    @property
    def reading(self) -> Reading:
        """Nothing is inferred again: in a corrected copy, a column that repeated the labels no longer does."""
        settings = self.summary["settings"]
        ignored = (name for name in self.summary["ignored_columns"] if name != settings["id_column"])
        return Reading(
            settings["label"], settings["id_column"], self.summary["columns"] | dict.fromkeys(ignored, "ignore")
        )

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """labels.csv, as text."""
        path = self.folder / "labels.csv"
        cells = read_table(path, _RANKING).cells
        if not set(_RANKING) <= set(cells):
            raise InputError(f"'{path}' has lost some of its columns. Fit the run again.")
        return cells

    def label_of(self, decision: Decision) -> str:
        """The label that this run had for a decision's row."""
        key, value = ("id", decision.id) if decision.row is None else ("row", decision.row)
        return unguarded(self._labels[key].get(str(value), ""))

    @cached_property
    def _labels(self) -> dict[str, dict[str, str]]:
        return {
            key: dict(zip(self.ranking[key].tolist(), self.ranking["given"].tolist(), strict=True))
            for key in ("row", "id")
        }

    def data(self, instead: str | os.PathLike | pd.DataFrame | None) -> str | os.PathLike | pd.DataFrame:
        if instead is not None:
            return instead
        place = self.summary["arguments"]["data"]
        if place is None:
            raise InputError(f"The run in '{self.folder}' was made from a data frame. Pass it again as data.")
        if not Path(place).exists():
            raise InputError(f"The run's data is no longer at '{place}'. Name its new place with --data.")
        return place


@dataclass(frozen=True)
class Revision:
    """What turns a fit into a refit."""

    run: Run
    decisions: Decisions
