"""How far an exported model's probabilities lie from unswayed's own, on test rows of the benchmark data."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd

from unswayed import fit
from unswayed.integrations.onnx import export_onnx, onnx_inputs
from unswayed.integrations.onnx.export import in_float32

TEST_ROWS = {"labelme": 24, "agnews": 100, "adult": 5000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the benchmark data")
    data = parser.parse_args().data
    print("| Set | Test rows | File | Largest difference from float32 | From the default | Same class as the default |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, count in TEST_ROWS.items():
        rows = pd.read_csv(data / name / "test.csv").sample(count, random_state=0)
        with tempfile.TemporaryDirectory() as folder:
            model, path = fit(data / name / "train.csv", out=Path(folder, "run")).model, Path(folder, "model.onnx")
            for column in (column for column, kind in model.kinds.items() if kind == "image"):
                rows[column] = [data / name / file for file in rows[column]]
            export_onnx(model, path)
            (found,) = onnxruntime.InferenceSession(path).run(None, onnx_inputs(model, rows))
            exact, default = in_float32(model).predict_proba(rows), model.predict_proba(rows)
            gaps = " | ".join(f"{np.abs(found - own).max():.1g}" for own in (exact, default))
            same = (found.argmax(1) == default.argmax(1)).mean()
            print(f"| {name} | {count:,} | {path.stat().st_size / 1e6:.1f} MB | {gaps} | {same:.0%} |", flush=True)


if __name__ == "__main__":
    main()
