"""`unswayed fit` from files to flags, beside the same encoder in float32 eager mode followed by cleanlab.

Each side runs in a new process with an empty feature cache, so imports and encoding count. The encoder's
weights must be downloaded already. `first` includes converting the encoder, which happens once per machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd


def write_tables(data: Path, name: str, rows: int | None, folder: Path) -> list[Path]:
    if name == "cifar10":
        tables = [pd.read_parquet(data / name / f"{split}.parquet") for split in ("train", "test")]
        tables[0]["label"] = pd.read_csv(data / name / "noisy_labels.csv")["worst"]
    else:
        tables = [pd.read_csv(data / name / f"{split}.csv") for split in ("train", "test")]
    files = [folder / "train.parquet", folder / "test.parquet"]
    for table, file in zip(tables, files, strict=True):
        if "path" in table:
            table["path"] = [str(data.resolve() / name / path) for path in table["path"]]
        table.head(rows or len(table)).to_parquet(file)
    return files


def peer_job(train: str, test: str, out: str) -> None:
    """What a user of cleanlab writes."""
    import io

    import numpy as np
    import torch
    from cleanlab.classification import CleanLearning
    from PIL import Image
    from sklearn.linear_model import LogisticRegression

    tables = pd.read_parquet(train), pd.read_parquet(test)
    if "text" in tables[0]:
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        features = [encoder.encode(table["text"].tolist(), normalize_embeddings=True) for table in tables]
    else:
        import timm

        size = 224 if "path" in tables[0] else 112
        network = timm.create_model("vit_small_patch14_dinov2.lvd142m", True, num_classes=0, img_size=size).eval()
        transform = timm.data.create_transform(size, crop_pct=1.0, interpolation="bicubic")

        @torch.inference_mode()
        def encode(table: pd.DataFrame) -> np.ndarray:
            files = list(table["path"]) if "path" in table else [io.BytesIO(cell["bytes"]) for cell in table["image"]]
            batches = (
                [transform(Image.open(f).convert("RGB")) for f in files[i : i + 32]] for i in range(0, len(files), 32)
            )
            return torch.nn.functional.normalize(torch.cat([network(torch.stack(batch)) for batch in batches])).numpy()

        features = [encode(table) for table in tables]
    names, labels = np.unique(tables[0]["label"], return_inverse=True)
    learner = CleanLearning(LogisticRegression(max_iter=300), seed=0).fit(features[0], labels)
    Path(out).mkdir()
    learner.get_label_issues().to_csv(Path(out) / "labels.csv")
    accuracy = float(np.mean(names[learner.predict(features[1])] == tables[1]["label"]))
    (Path(out) / "summary.json").write_text(json.dumps({"test_accuracy": accuracy}))


def measure(command: list[object], cache: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    started, environment = time.perf_counter(), os.environ | {"UNSWAYED_CACHE": str(cache)}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([sys.executable, *map(str, command)], env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=["cifar10:2000", "labelme:400", "agnews:3000"], help="SET[:ROWS]")
    parser.add_argument("--float32", action="store_true", help="also run unswayed with --precision float32")
    arguments = parser.parse_args()
    print(f"--help: {min(measure(['-m', 'unswayed', '--help'], Path())[0] for _ in range(5)):.2f} s\n")
    print("| Job | Run | Seconds | Peak GB | Accuracy |\n|---|---|---|---|---|")
    for job in arguments.jobs:
        name, _, rows = job.partition(":")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            train, test = write_tables(arguments.data, name, int(rows or 0), folder)
            fit = ["-m", "unswayed", "fit", train, "--test", test]
            runs = {"cleanlab": [__file__, "--peer", train, test], "first": [*fit, "--out"], "again": [*fit, "--out"]}
            if arguments.float32:
                runs["float32"] = [*fit, "--precision", "float32", "--out"]
            for run, command in runs.items():
                seconds, peak = measure([*command, folder / run], folder / "cache")
                accuracy = json.loads((folder / run / "summary.json").read_text())["test_accuracy"]
                print(f"| {job} | {run} | {seconds:.1f} | {peak:.2f} | {100 * accuracy:.2f} |", flush=True)


if __name__ == "__main__":
    peer_job(*sys.argv[2:]) if sys.argv[1:2] == ["--peer"] else main()
