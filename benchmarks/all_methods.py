"""Every method, with and without PSDR, as a head on cached features."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, cifar10, cifar100
from scoring import mean, print_row, run_ours

from unswayed.methods import METHODS

CASES = {
    "cifar10-worst": lambda data: cifar10(data, "worst"),
    "cifar100-symmetric40": lambda data: cifar100(data).corrupted("symmetric:0.4"),
}
TRUSTED_ROWS = 1000


def variants(case: Case) -> list[tuple[str, str, dict[str, Any], dict[str, Any]]]:
    """(row, method, options, arguments of fit). The rows marked * are told something that the others are not."""
    confusion = np.zeros((case.truth.max() + 1,) * 2)
    np.add.at(confusion, (case.truth, case.labels), 1)
    matrix = {"matrix": confusion / confusion.sum(1, keepdims=True)}
    right = np.random.default_rng(0).choice(np.flatnonzero(~case.wrong), TRUSTED_ROWS, replace=False)
    trusted = {"trusted": np.isin(np.arange(len(case.labels)), right)}
    special = [
        ("forward, true matrix *", "forward", matrix, {}),
        ("mentornet, data-driven *", "mentornet", {"mentor": "data-driven"}, trusted),
        ("reweight *", "reweight", {}, trusted),
        ("tcr, no squeeze", "tcr", {"squeeze_at": None}, {}),
    ]
    return sorted(
        [(name, name, {}, {}) for name in METHODS if name != "reweight"] + special, key=lambda variant: variant[0]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.cases:
        case = CASES[name](arguments.data)
        print_row(name, "Accuracy", "F1", "Accuracy +psdr", "F1 +psdr", header=True)
        for row, method, options, fit in variants(case):
            if method not in arguments.methods:
                continue
            pair = [(method, options), (method + "+psdr", options)]
            if METHODS[method].includes_psdr:
                pair[0] = method, {"psdr_alpha": 0}
            seeds = range(arguments.seeds)
            runs = [
                mean(run_ours(case, seed, fit, method=full, options=given) for seed in seeds) for full, given in pair
            ]
            print_row(row, *(cell for run in runs for cell in (f"{run['accuracy']:.2f}", f"{run['f1']:.3f}")))
        print()


if __name__ == "__main__":
    main()
