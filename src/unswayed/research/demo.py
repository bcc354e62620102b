"""The main job on scikit-learn's digits, with noise injected, beside plain training."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from unswayed.files import check_empty, output_folder
from unswayed.progress import say
from unswayed.research.noise import Noise
from unswayed.workflow import FitResult, fit

_NOISE = "symmetric:0.4"
_TEST_ROWS = 450


@dataclass(frozen=True)
class Demo:
    ours: FitResult
    plain: FitResult
    wrong: int
    caught: int


def run_demo(out: Path | None = None) -> Demo:
    out = output_folder(out, "unswayed-demo")
    check_empty(out)
    is_wrong = _write_digits(out / "digits")
    say(f"Wrote handwritten digits to {out / 'digits'}, with {np.mean(list(is_wrong.values())):.0%} in a wrong folder.")
    plain = fit(out / "digits", out=out / "plain", train="scratch", method="ce")
    ours = fit(out / "digits", out=out / "run", train="scratch")
    caught = sum(is_wrong[name] for name in ours.labels.loc[ours.labels["flagged"], "id"])
    return Demo(ours, plain, sum(is_wrong.values()), caught)


def _write_digits(folder: Path) -> dict[str, bool]:
    """Returns whether each training file, by its id, lies in a wrong folder."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    test, train = order[:_TEST_ROWS], order[_TEST_ROWS:]
    given = digits.target.copy()
    given[train] = Noise.parse(_NOISE).apply(digits.target[train], 10, seed=0).labels
    names = [f"{label}/{row:04}.png" for row, label in enumerate(given)]
    for split, rows in ("train", train), ("test", test):
        for row in rows:
            path = folder / split / names[row]
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray((255 - digits.images[row] * 255 / 16).astype(np.uint8)).save(path)
    return {names[row]: bool(given[row] != digits.target[row]) for row in train}
