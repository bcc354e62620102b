"""UnswayedClassifier beside cleanlab on the same features: the table of cases, and the four ratios."""

import argparse
import json
from pathlib import Path

import numpy as np
from cases import CLEAN, FURTHER, MAIN, Builders
from peer import models, run_cleanlab, run_peer
from scoring import mean, print_row, run_ours

Figures = dict[str, dict[str, float]]


def ratios(ours: Figures, peer: Figures) -> dict[str, float]:
    """Ours over the peer's; lower is better."""

    def column(figures: Figures, key: str) -> np.ndarray:
        return np.array([figures[name][key] for name in ours])

    lost = [column(peer, "ceiling") - column(side, "accuracy") for side in (ours, peer)]
    return {
        "damage": float(np.mean(lost[0].clip(0) / lost[1].clip(1))),
        "F1 error": (1 - column(ours, "f1")).sum() / (1 - column(peer, "f1")).sum(),
        "ranking error": (1 - column(ours, "ap")).sum() / (1 - column(peer, "ap")).sum(),
        "time": column(ours, "seconds").sum() / column(peer, "seconds").sum(),
    }


def compare(builders: Builders, data: Path, seeds: int, peer: Figures, store: Path | None) -> None:
    ours: Figures = {}
    columns = "Case", "Ceiling", "Accuracy", "F1", "AP", "Seconds", "Noise: estimated / true", "ECE"
    print_row(*columns, header=True)
    for name, build in builders.items():
        case = build(data)
        if not ours:
            # Neither side is charged for its imports.
            run_ours(case.sample(300), 0)
            run_cleanlab(case.sample(300), models(case, 0)[0], 0)
        if name in peer:
            peer[name]["seconds"] = run_cleanlab(case, models(case, 0)[0], 0)["seconds"]
        else:
            peer[name] = run_peer(case, seeds)
            if store:
                store.write_text(json.dumps(peer, indent=1))
        own, other = ours.setdefault(name, mean(run_ours(case, seed) for seed in range(seeds))), peer[name]
        error = np.sqrt(other["accuracy"] * (100 - other["accuracy"]) / len(case.test_labels))
        formats = {"accuracy": ".1f", "f1": ".3f", "ap": ".3f", "seconds": ".1f"}
        pairs = [f"{own[key]:{digits}} / {other[key]:{digits}}" for key, digits in formats.items()]
        pairs[0] += " (below)" * bool(own["accuracy"] < other["accuracy"] - error)
        rates = f"{own['rate']:.1f} / {100 * case.wrong.mean():.1f}" + " injected" * case.injected
        print_row(name, f"{other['ceiling']:.1f}", *pairs, rates, f"{own['ece']:.3f}")
    print("\n" + ", ".join(f"{name} {value:.2f}" for name, value in ratios(ours, peer).items()) + "\n")


def correct_labels(data: Path, seeds: int) -> None:
    print_row("Correct labels", "Accuracy: auto / ce", "Flagged", header=True)
    for name, build in CLEAN.items():
        own, plain = (
            mean(run_ours(build(data), seed, method=method) for seed in range(seeds)) for method in ("auto", "ce")
        )
        print_row(name, f"{own['accuracy']:.2f} / {plain['accuracy']:.2f}", f"{own['flagged']:.2f}%")
    print()


def votes(data: Path, seeds: int) -> None:
    print_row("All votes / their majority", "Accuracy", "F1", "AP", header=True)
    for name in "labelme", "music":
        case = MAIN[name](data)
        sides = [mean(run_ours(case, seed, fit) for seed in range(seeds)) for fit in ({"votes": case.votes}, {})]
        formats = {"accuracy": ".1f", "f1": ".3f", "ap": ".3f"}
        print_row(name, *(" / ".join(f"{side[key]:{digits}}" for side in sides) for key, digits in formats.items()))
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parts = ["main", "further", "clean", "votes"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--peer-figures", type=Path, help="keep cleanlab's figures here; a later run only times it anew"
    )
    arguments = parser.parse_args()
    store = arguments.peer_figures
    peer = json.loads(store.read_text()) if store and store.exists() else {}
    print("Pairs are unswayed / cleanlab. (below) marks an accuracy more than a standard error under cleanlab's.\n")
    for part, builders in ("main", MAIN), ("further", FURTHER):
        if part in arguments.parts:
            compare(builders, arguments.data, arguments.seeds, peer, store)
    for part, show in ("clean", correct_labels), ("votes", votes):
        if part in arguments.parts:
            show(arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
