"""The report of a million rows: its cost to build, its size, and the time that Chromium takes to show its cards.

The data and the verdict are generated, with a fifth of the rows flagged. Nothing is trained.
"""

import argparse
import shutil
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

from unswayed.audit.ranking import Verdict
from unswayed.data.dataset import Dataset, Reading
from unswayed.data.images import ImageColumn
from unswayed.data.labels import Classes
from unswayed.report.findings import Findings, label_table, verdict_summary
from unswayed.report.page import write_report

CLASSES = 100
WIDTHS = {"table": 20, "text": 384, "photos": 384}


def dataset_of(kind: str, features: np.ndarray, folder: Path) -> Dataset:
    generator, rows = np.random.default_rng(0), len(features)
    cells, images = pd.DataFrame(index=range(rows)), {}
    if kind == "table":
        cells = pd.DataFrame(features, columns=[f"column {number}" for number in range(features.shape[1])])
    elif kind == "text":
        texts = [" ".join(map("word{}".format, generator.integers(1000, size=300))) for _ in range(100)]
        cells["text"] = pd.Categorical.from_codes(np.arange(rows) % 100, texts)
    else:
        for number in range(100):
            blotches = Image.fromarray(generator.integers(0, 256, (48, 64, 3), np.uint8))
            blotches.resize((640, 480), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
        images["photo"] = ImageColumn.from_cells((f"{row % 100}.jpg" for row in range(rows)), folder)
    kinds = dict.fromkeys(cells, "number" if kind == "table" else "text") | dict.fromkeys(images, "image")
    return Dataset(list(map(str, range(rows))), kinds, cells, images, None, reading=Reading())


def findings_of(kind: str, rows: int, folder: Path) -> Findings:
    generator, classes = np.random.default_rng(0), Classes([f"class {number}" for number in range(CLASSES)])
    true, p_wrong = generator.integers(CLASSES, size=rows), generator.random(rows) ** 3
    given = np.where(p_wrong > 0.5, (true + generator.integers(1, CLASSES, rows)) % CLASSES, true)
    joint = np.bincount(true * CLASSES + given).reshape(CLASSES, CLASSES).astype(float)
    verdict = Verdict(p_wrong, true, p_wrong > 0.5, joint, "good")
    features = generator.random((rows, WIDTHS[kind]), np.float32)
    dataset = dataset_of(kind, features, folder)
    table = label_table(dataset.ids, classes, given, verdict)
    return Findings(verdict_summary(classes, given, verdict), table, joint, dataset, features=features)


def opened(path: Path) -> tuple[float, str]:
    """Seconds until the cards are painted, as the median of three tabs, and the number of suspects held."""
    with sync_playwright() as playwright:
        browser, seconds = (
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]),
            [],
        )
        for _ in range(3):
            page = browser.new_page()
            page.goto(path.as_uri())
            painted = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
            seconds.append(page.evaluate(painted) / 1000)
            assert page.locator(".card").count() > 0
            held = page.inner_text("[data-list=suspects] span")
            page.close()
    return float(np.median(seconds)), held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--kinds", nargs="+", choices=WIDTHS, default=list(WIDTHS))
    arguments = parser.parse_args()
    columns = "Inputs", "Suspects held", "CPU seconds to build", "Peak MB to build", "MB on disk", "Seconds to open"
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for kind in arguments.kinds:
        with tempfile.TemporaryDirectory() as folder:
            findings, path = findings_of(kind, arguments.rows, Path(folder)), Path(folder, "report.html")
            started = time.process_time()
            write_report(findings, path)
            seconds = time.process_time() - started
            tracemalloc.start()  # It slows the work down, so that is done twice.
            write_report(findings, path)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            del findings
            opening, held = opened(path)
            megabytes = f"{peak / 1e6:.0f} | {path.stat().st_size / 1e6:.1f}"
            print(f"| {kind} | {held} | {seconds:.1f} | {megabytes} | {opening:.1f} |", flush=True)


if __name__ == "__main__":
    main()
