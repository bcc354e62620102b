"""What reviewing the top of each ranking gains. The reviewer is simulated: it answers with the true label."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from cases import MAIN, Case
from cleanlab.classification import CleanLearning
from peer import models
from scoring import print_row
from sklearn.metrics import average_precision_score

from unswayed.audit.evidence import Evidence
from unswayed.audit.reviewed import ReviewedEvidence
from unswayed.learners.classifier import FeatureClassifier
from unswayed.methods import MethodChoice

BUDGETS = 100, 500, 2000


def cleanlabs_suspicion(case: Case, seed: int) -> np.ndarray:
    """Under whichever of its settings ranks best."""
    with warnings.catch_warnings(action="ignore"):
        issues = [
            CleanLearning(model, seed=seed).find_label_issues(case.features, case.labels)
            for model in models(case, seed)
        ]
    suspicions = [1 - table["label_quality"].to_numpy() for table in issues]
    return max(suspicions, key=lambda suspicion: average_precision_score(case.wrong, suspicion))


def trained(case: Case, evidence: Evidence, seed: int) -> tuple[np.ndarray, float]:
    """Each row's `p_wrong`, and the test accuracy."""
    model = FeatureClassifier()
    verdict = model.fit(case.features, evidence, MethodChoice.parse("auto"), seed).verdict
    return verdict.p_wrong, 100 * float(np.mean(model.predict_proba(case.test_features).argmax(1) == case.test_labels))


def accuracy_after(case: Case, rows: np.ndarray, seed: int) -> float:
    """Trained as `unswayed refit` trains."""
    reviewed = np.isin(np.arange(len(case.labels)), rows)
    evidence = Evidence(np.where(reviewed, case.truth, case.labels), int(case.truth.max()) + 1, reviewed)
    return trained(case, ReviewedEvidence.of(evidence, np.where(reviewed, case.labels, -1)), seed)[1]


def simulate(case: Case, seed: int) -> tuple[float, np.ndarray]:
    """The accuracy before, and [budgets, orders, (errors fixed, accuracy gained)]."""
    p_wrong, before = trained(case, Evidence(case.labels, int(case.truth.max()) + 1), seed)
    chance = np.random.default_rng([1, seed]).random(len(case.labels))
    orders = [np.argsort(-suspicion, kind="stable") for suspicion in (p_wrong, cleanlabs_suspicion(case, seed), chance)]
    figures = [
        [(case.wrong[order[:budget]].sum(), accuracy_after(case, order[:budget], seed) - before) for order in orders]
        for budget in BUDGETS
    ]
    return before, np.array(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=MAIN, default=["cifar10 worst", "agnews"])
    arguments = parser.parse_args()
    print("Triples are the orders of unswayed / cleanlab / chance. unswayed refits after each.\n")
    print_row(
        "Case",
        "Accuracy before",
        "Rows reviewed",
        "Errors fixed",
        "Accuracy gained",
        "Its largest standard error",
        header=True,
    )
    for name in arguments.cases:
        case = MAIN[name](arguments.data)
        before, figures = map(np.array, zip(*(simulate(case, seed) for seed in range(arguments.seeds)), strict=True))
        errors = figures[..., 1].std(0) / np.sqrt(max(1, arguments.seeds - 1))
        for budget, means, error in zip(BUDGETS, figures.mean(0), errors, strict=True):
            fixed, gained = (
                " / ".join(map(form.format, column))
                for form, column in zip(("{:,.0f}", "{:+.2f}"), means.T, strict=True)
            )
            print_row(name, f"{before.mean():.2f}", f"{budget:,}", fixed, gained, f"{error.max():.2f}")


if __name__ == "__main__":
    main()
