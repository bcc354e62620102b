"""What the drop-in losses cost: per step beside a ResNet-32 step, as the data set grows, and to import.

Times are the process's CPU time. A loss is timed alone, forward and backward, because its cost is far below the
jitter of a whole step. Each call follows a pass over 64 MB, so that it starts with cold caches as after a network.
"""

import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from time import process_time

import torch
from torch import nn

from unswayed import Recorder
from unswayed.losses import AutoLoss, TCRLoss
from unswayed.models.papers import PAPER_NETWORKS

BATCH, CLASSES = 128, 10
SIZES = (5_000, 50_000, 500_000, 5_000_000)
IMPORT = "import time, torch; t = time.process_time(); import unswayed.losses; print(time.process_time() - t)"


def milliseconds(work: Callable[[], object], repeats: int, before: Callable[[], object] = tuple) -> float:
    times = []
    for _ in range(repeats + 1):
        before()
        began = process_time()
        work()
        times.append(process_time() - began)
    return 1000 * statistics.median(times[1:])


def resnet_step() -> float:
    network = PAPER_NETWORKS["resnet32"](CLASSES)
    optimiser = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9)
    images, labels = torch.randn(BATCH, 3, 32, 32), torch.randint(CLASSES, (BATCH,))

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images), labels).backward()
        optimiser.step()

    return milliseconds(step, 5)


def call(module: nn.Module, rows: int) -> float:
    logits, flush = torch.randn(BATCH, CLASSES, requires_grad=True), torch.zeros(2**24)
    if hasattr(module, "set_epoch"):
        module.set_epoch(0)

    def work() -> None:
        index = torch.randint(rows, (BATCH,))
        value = module(logits, index % CLASSES, *[index] * hasattr(module, "set_epoch"))
        if value is not None:
            value.backward()

    return milliseconds(work, 40, partial(flush.add_, 1))


def main() -> None:
    torch.manual_seed(0)
    step = resnet_step()
    print(f"ResNet-32 step, batch {BATCH}, float32, threads: {torch.get_num_threads()}: {step:.0f} ms\n")
    print("| ms per call |", " | ".join(f"{rows:,} rows" for rows in SIZES), "| Most, of a step |")
    print("|---|" + "--:|" * (len(SIZES) + 1))
    builders = {
        "CrossEntropyLoss": lambda rows: nn.CrossEntropyLoss(),
        "TCRLoss": lambda rows: TCRLoss(rows, CLASSES, squeeze_from=0),
        "AutoLoss": lambda rows: AutoLoss(rows, CLASSES, 100),
        "Recorder": lambda rows: Recorder(rows, CLASSES),
    }
    for name, build in builders.items():
        times = [call(build(rows), rows) for rows in SIZES]
        print(f"| `{name}` |", " | ".join(f"{time:.2f}" for time in times), f"| {max(times) / step:.2%} |")
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(3)]
    print(f"\nimport unswayed.losses, after torch: {1000 * statistics.median(imports):.0f} ms")


if __name__ == "__main__":
    main()
