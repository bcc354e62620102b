"""What each part of the default earns: the ratios to cleanlab on the ten cases, with that part taken out."""

import argparse
import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from cases import MAIN
from scoring import mean, print_row, run_ours
from versus_cleanlab import ratios

from unswayed.learners import classifier, first_opinion

_guide = classifier._guide


def _fixed_targets(*arguments: Any) -> Any:
    guide = _guide(*arguments)
    return replace(guide, anchors=0 * guide.anchors + 1)


def _anchored_at(weight: float) -> tuple[Any, str, Any]:
    return first_opinion.Scorer, "row_anchors", lambda _, scores: np.full((len(scores), 1), weight, np.float32)


# Each variant is the method's options, and (owner, name, stand-in) for the parts that have no option.
VARIANTS: dict[str, tuple[dict[str, Any], list[tuple[Any, str, Any]]]] = {
    "everything": ({}, []),
    "no head": ({}, [_anchored_at(1)]),
    "no TCR memory": ({}, [(classifier, "_guide", _fixed_targets)]),
    "no PSDR": ({"psdr_alpha": 0}, []),
    "no anchor": ({}, [_anchored_at(0)]),
    "no refits": ({}, [(first_opinion, "_MOST_REFITS", 0)]),
    "no bold reading": ({}, [(first_opinion, "confirmed", lambda *_: 0.0), (first_opinion, "_CLEAR_EVENING", np.inf)]),
    "no trees": ({}, [(first_opinion, "trees_are_affordable", lambda *_: False)]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_figures", type=Path, help="as versus_cleanlab.py --peer-figures wrote it")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    peer, seeds = json.loads(arguments.peer_figures.read_text()), range(arguments.seeds)
    cases = {name: build(arguments.data) for name, build in MAIN.items()}
    print_row("Variant", "Damage", "F1 error", "Ranking error", header=True)
    for variant, (options, patches) in VARIANTS.items():
        with ExitStack() as stack:
            for target in patches:
                stack.enter_context(patch.object(*target))
            ours = {name: mean(run_ours(case, seed, options=options) for seed in seeds) for name, case in cases.items()}
        print_row(variant, *(f"{value:.2f}" for name, value in ratios(ours, peer).items() if name != "time"))


if __name__ == "__main__":
    main()
