"""How a run is scored, and how tables are printed."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from cases import Case
from sklearn.metrics import average_precision_score, f1_score

from unswayed import UnswayedClassifier


def score(case: Case, predictions: Any, suspicion: Any, flagged: Any, seconds: float) -> dict[str, float]:
    wrong, suspicion = case.wrong, np.asarray(suspicion, float)
    tenths = (10 * suspicion).astype(int).clip(0, 9)
    return {
        "accuracy": 100 * float(np.mean(predictions == case.test_labels)),
        "f1": float(f1_score(wrong, flagged, zero_division=0)),
        "ap": float(average_precision_score(wrong, suspicion)) if wrong.any() else 0.0,
        "seconds": seconds,
        "flagged": 100 * float(np.mean(flagged)),
        "rate": 100 * float(suspicion.mean()),
        "ece": float(np.abs(np.bincount(tenths, suspicion - wrong)).sum() / len(wrong)),
    }


def run_ours(case: Case, seed: int, fit: dict[str, Any] | None = None, **options: Any) -> dict[str, float]:
    started = time.perf_counter()
    model = UnswayedClassifier(random_state=seed, **options).fit(case.features, case.labels, **(fit or {}))
    seconds, issues = time.perf_counter() - started, model.label_issues_
    return score(case, model.predict(case.test_features), issues["p_wrong"], issues["flagged"], seconds)


def mean(runs: Iterable[dict[str, float]]) -> dict[str, float]:
    runs = list(runs)
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def print_row(*cells: object, header: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n" + "|---" * len(cells) + "|") * header, flush=True)
