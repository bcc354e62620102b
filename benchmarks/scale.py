"""Time and peak memory on generated data, each size in a new process. A fifth of the labels is drawn at random."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from whole_job import measure

JOBS = [
    "estimator:100000:14",
    "estimator:1000000:14",
    "estimator:200000:5000",
    "table:30000:14",
    "table:300000:14",
    "images:2000:10",
    "images:20000:10",
]
WIDTH = 384


def generated(rows: int, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit-length features around class centres, the given labels, and the true ones."""
    generator = np.random.default_rng(0)
    centres = generator.standard_normal((classes, WIDTH), np.float32) * np.float32(0.12 * np.log(classes) ** 0.5 + 0.05)
    truth, features = generator.integers(classes, size=rows), np.empty((rows, WIDTH), np.float32)
    for part in np.array_split(np.arange(rows), rows // 10_000 + 1):
        block = centres[truth[part]] + generator.standard_normal((len(part), WIDTH), np.float32)
        features[part] = block / np.linalg.norm(block, axis=1, keepdims=True)
    return features, np.where(generator.random(rows) < 0.2, generator.integers(classes, size=rows), truth), truth


def estimator_job(rows: str, classes: str, out: str) -> None:
    from unswayed import UnswayedClassifier

    features, labels, truth = generated(int(rows), int(classes))
    flagged, wrong = UnswayedClassifier().fit(features, labels).label_issues_["flagged"].to_numpy(), labels != truth
    Path(out).write_text(json.dumps(2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum())))


def write_input(kind: str, rows: str, classes: str, path: str) -> None:
    features, labels, _ = generated(int(rows), int(classes))
    if kind == "table":
        pd.DataFrame(features).add_prefix("x").assign(label=labels).to_parquet(path)
        return
    for row, (numbers, label) in enumerate(zip(features, labels, strict=True)):
        (folder := Path(path) / str(label)).mkdir(parents=True, exist_ok=True)
        pixels = (128 + 800 * numbers[:192]).clip(0, 255).astype(np.uint8).reshape(8, 8, 3)
        Image.fromarray(pixels).resize((256, 256)).save(folder / f"{row}.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help="estimator, table or images, then :ROWS:CLASSES")
    print("| Job | Rows | Classes | Seconds | Peak GB | F1 |\n|---|---|---|---|---|---|")
    for job in parser.parse_args().jobs:
        kind, rows, classes = job.split(":")
        with tempfile.TemporaryDirectory() as scratch:
            folder, f1 = Path(scratch), ""
            if kind == "estimator":
                seconds, peak = measure([__file__, "--estimator", rows, classes, folder / "f1"], folder)
                f1 = f"{json.loads((folder / 'f1').read_text()):.3f}"
            else:
                data = folder / ("data.parquet" if kind == "table" else "data")
                # In a process of its own, since a child's peak counts what its parent held.
                measure([__file__, "--write", kind, rows, classes, data], folder)
                small = ["--image-size", "28"] * (kind == "images")
                seconds, peak = measure(["-m", "unswayed", "fit", data, *small, "--out", folder / "run"], folder)
        print(f"| {kind} | {int(rows):,} | {int(classes):,} | {seconds:.0f} | {peak:.2f} | {f1} |", flush=True)


if __name__ == "__main__":
    steps = {"--estimator": estimator_job, "--write": write_input}
    steps[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in steps else main()
