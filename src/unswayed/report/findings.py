"""What a run found: the table of labels.csv, the verdict's part of summary.json, and all that the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unswayed.audit.ranking import Verdict
from unswayed.data.dataset import Dataset
from unswayed.data.labels import Classes


@dataclass(frozen=True)
class Findings:
    """The first three are enough for a page. Each of the others adds to it."""

    summary: dict[str, Any]
    """At least `verdict_summary`. The page also shows the other keys of summary.json that it finds."""
    labels: pd.DataFrame
    """From `label_table`."""
    joint: np.ndarray
    """The expected number of rows at [true class, given label]."""
    dataset: Dataset | None = None
    conflicts: Sequence[np.ndarray] = ()
    """Sets of rows with the same input and different labels."""
    test: Dataset | None = None
    leaks: Sequence[tuple[int, int]] = ()
    """(training row, test row) with the same input."""
    features: np.ndarray | None = None
    """Features or pixels of the rows that the verdict covers, in input order, to find similar rows by."""
    decided: pd.DataFrame | None = None
    """The lines of DECISIONS.csv that this run took. The page's download includes them."""


def label_table(
    ids: Sequence[str], classes: Classes, labels: np.ndarray, verdict: Verdict, judged: np.ndarray | None = None
) -> pd.DataFrame:
    """One line per row, most suspect first.

    `labels` are class codes, negative for an unlabelled row. If the verdict covers only some of the rows, `judged`
    is their mask or their positions.
    """

    def spread(values: np.ndarray, filler: object) -> np.ndarray:
        full = np.full(len(ids), filler, values.dtype)
        full[slice(None) if judged is None else judged] = values
        return full

    p_wrong = spread(verdict.p_wrong, np.nan)
    columns: dict[str, Any] = {
        "row": np.arange(len(ids)),
        "id": ids,
        "given": classes.decode(labels),
        "suggested": classes.decode(spread(verdict.suggested, -1)),
        "p_wrong": p_wrong.round(6),
        "flagged": spread(verdict.flagged, False),
    }
    return pd.DataFrame(columns).iloc[np.argsort(-p_wrong, kind="stable")].reset_index(drop=True)


def verdict_summary(classes: Classes, labels: np.ndarray, verdict: Verdict) -> dict[str, Any]:
    """`labels` are the class codes of all rows, negative for an unlabelled one."""
    return {
        "rows": len(labels),
        "unlabelled_rows": int((labels < 0).sum()),
        "classes": classes.names,
        "estimated_noise_rate": verdict.noise_rate,
        "flagged": int(verdict.flagged.sum()),
        "expected_precision": verdict.expected_precision,
        "reliability": verdict.reliability,
        "caution": verdict.caution,
    }
