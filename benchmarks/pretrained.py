"""`unswayed fit` on cifar10's `worst` labels: accuracy, and the F1 of the flags, for an encoder and an image size."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import f1_score
from whole_job import write_tables

from unswayed import fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--image-size", type=int)
    arguments = parser.parse_args()
    truth = pd.read_parquet(arguments.data / "cifar10" / "train.parquet", columns=["label"])["label"].to_numpy()
    with tempfile.TemporaryDirectory() as scratch:
        train, test = write_tables(arguments.data, "cifar10", None, Path(scratch))
        run = fit(
            train, test=test, out=Path(scratch, "run"), backbone=arguments.backbone, image_size=arguments.image_size
        )
    labels = run.labels.sort_values("row")
    f1 = f1_score(labels["given"].to_numpy() != truth, labels["flagged"].astype(bool))
    print(f"Accuracy {100 * run.summary['test_accuracy']:.2f}, F1 {100 * f1:.2f}")


if __name__ == "__main__":
    main()
