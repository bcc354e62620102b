"""cleanlab's CleanLearning, with its best setting for each figure."""

import time
import warnings
from typing import Any

import numpy as np
from cases import Case
from cleanlab.classification import CleanLearning
from scoring import mean, score
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression


def models(case: Case, seed: int) -> list[Any]:
    """The first is the one that is timed."""
    linear = [LogisticRegression(C=strength, max_iter=300) for strength in (1, 0.1 if case.tabular else 10)]
    return [*linear, HistGradientBoostingClassifier(random_state=seed)] if case.tabular else linear


def run_cleanlab(case: Case, model: Any, seed: int) -> dict[str, float]:
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        learner = CleanLearning(model, seed=seed).fit(case.features, case.labels)
    seconds, issues = time.perf_counter() - started, learner.get_label_issues()
    return score(
        case, learner.predict(case.test_features), 1 - issues["label_quality"], issues["is_label_issue"], seconds
    )


def run_peer(case: Case, seeds: int) -> dict[str, float]:
    runs = [[run_cleanlab(case, model, seed) for model in models(case, seed)] for seed in range(seeds)]
    settings = [mean(over_seeds) for over_seeds in zip(*runs, strict=True)]
    with warnings.catch_warnings(action="ignore"):
        clean = [
            model.fit(case.features, case.truth).score(case.test_features, case.test_labels)
            for model in models(case, 0)
        ]
    best = {figure: max(setting[figure] for setting in settings) for figure in ("accuracy", "f1", "ap")}
    return best | {"seconds": settings[0]["seconds"], "ceiling": 100 * float(np.max(clean))}
