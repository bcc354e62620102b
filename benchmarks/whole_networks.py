"""`unswayed fit` with each way to train: test accuracy, the flags' F1, training FLOPs and time.

A job is WAY:SET:METHOD. A set is a table set's name, or a CIFAR set with a rate of symmetric noise (cifar100/0.4)
or a column of noisy labels (cifar10/worst).
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scoring import print_row
from sklearn.metrics import f1_score
from torch.utils.flop_counter import FlopCounterMode
from whole_job import write_tables

from unswayed import fit
from unswayed.losses.auto import judging_epochs
from unswayed.methods.neighbours import MOST_RECENT_ROWS
from unswayed.research.noise import Noise
from unswayed.training.recipe import Recipe
from unswayed.workflow import FitResult

JOBS = [
    *(
        f"scratch:{name}:{method}"
        for name in ("cifar10/sym40", "cifar10/worst", "cifar100/0.4")
        for method in ("auto", "ce")
    ),
    *(
        f"{way}:{name}:auto"
        for name in ("cifar10/worst", "labelme", "banking77", "agnews", "trec")
        for way in ("head", "finetune")
    ),
]


def write_case(data: Path, case: str, rows: int | None, folder: Path) -> tuple[Path, Path, np.ndarray]:
    """The training file, the test file, and which labels are wrong."""
    name, _, noise = case.partition("/")
    if not noise:
        train, test = write_tables(data, name, rows, folder)
        return (
            train,
            test,
            (pd.read_parquet(train)["label"] != pd.read_csv(data / name / "truth.csv")["true_label"][:rows]).to_numpy(),
        )
    table = pd.read_parquet(data / name / "train.parquet")[:rows]
    names, truth = np.unique(table["label"], return_inverse=True)
    if noise[0].isalpha():
        table["label"] = pd.read_csv(data / name / "noisy_labels.csv")[noise]
    else:
        table["label"] = names[Noise.parse(f"symmetric:{noise}").apply(truth, len(names), 0).labels]
    table.to_parquet(folder / "train.parquet")
    return folder / "train.parquet", data / name / "test.parquet", table["label"].to_numpy() != names[truth]


def training_flops(run: FitResult) -> float:
    """Products in the passes, the optimiser and the search for neighbours. This spoils the run's network."""
    network, recipe = run.model.learner.network.cpu().train(), Recipe(**run.summary["training"]["recipe"])
    side, views = run.model.learner.size, 1 + bool(run.summary["settings"]["options"].get("psdr_alpha"))
    with FlopCounterMode(display=False) as passes:
        network(torch.rand(2, 3, side, side)).sum().backward()
    with FlopCounterMode(display=False) as update:
        recipe.build_optimiser([network]).step()
    rows = len(run.labels)
    steps = math.ceil(rows / recipe.batch_size)
    per_epoch = rows * views * passes.get_total_flops() / 2 + steps * update.get_total_flops()
    searches = max(0, recipe.epochs - min(judging_epochs(recipe.epochs))) * (
        run.summary["settings"]["method"] == "auto"
    )
    return recipe.epochs * per_epoch + searches * 2 * rows * min(rows, MOST_RECENT_ROWS) * network[-1][-1].in_features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--backbone")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments = parser.parse_args()
    print_row("Job", "Rows", "Seed", "Accuracy", "F1", "Wrong", "Estimated", "FLOPs", "Seconds", header=True)
    for job in arguments.jobs:
        way, case, method = job.split(":")
        settings = {"train": way, "method": method, "backbone": arguments.backbone, "epochs": arguments.epochs}
        with tempfile.TemporaryDirectory() as scratch:
            train, test, wrong = write_case(arguments.data, case, arguments.rows, Path(scratch))
            for seed in arguments.seeds:
                run = fit(train, test=test, out=Path(scratch, str(seed)), seed=seed, **settings)
                found, f1 = run.summary, f1_score(wrong, run.labels.sort_values("row")["flagged"].astype(bool))
                shares = found["test_accuracy"], f1, wrong.mean(), found["estimated_noise_rate"]
                flops = f"{training_flops(run):.3g}" if way == "scratch" else ""
                print_row(
                    job,
                    len(wrong),
                    seed,
                    *("" if share is None else f"{100 * share:.2f}" for share in shares),
                    flops,
                    found["timings"]["total"],
                )


if __name__ == "__main__":
    main()
