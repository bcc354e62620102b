"""Images a second over whole epochs, taking turns with a plain float32 loop with torchvision's transforms."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from statistics import median
from time import perf_counter

import torch
from PIL import Image
from scoring import print_row
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from unswayed import hardware
from unswayed.data.views import ImageInputs
from unswayed.methods import MethodChoice, Task
from unswayed.models.papers import Normalise
from unswayed.models.registry import NETWORKS
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer, train

CLASSES, BATCH, PAPERS_STEPS = 10, 128, 150 * 391
DEVICE = hardware.best_device()


class Pictures(Dataset):
    def __init__(self, pixels: Tensor, labels: Tensor) -> None:
        self.pixels, self.labels = pixels.permute(0, 2, 3, 1).contiguous().numpy(), labels.tolist()
        augment = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose([*augment, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[row])), self.labels[row]


def plain_epoch(name: str, pixels: Tensor, labels: Tensor, workers: int) -> Callable[[], None]:
    network = NETWORKS[name](CLASSES).to(DEVICE, memory_format=torch.contiguous_format)
    optimiser = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9)
    options = {"num_workers": workers, "persistent_workers": workers > 0, "pin_memory": DEVICE.type == "cuda"}
    loader = DataLoader(Pictures(pixels, labels), BATCH, shuffle=True, **options)

    @torch.backends.cudnn.flags(enabled=True)
    def epoch() -> None:
        for images, targets in loader:
            loss = torch.nn.functional.cross_entropy(network(images.to(DEVICE)), targets.to(DEVICE))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()

    return epoch


def seconds_an_epoch(name: str, rows: int, turns: int, workers: int) -> tuple[float, float, float]:
    """The plain loop's median, unswayed's, and unswayed's first epoch, which is left out of the medians."""
    pixels, labels = torch.randint(256, (rows, 3, 32, 32), dtype=torch.uint8), torch.randint(CLASSES, (rows,))
    plain, clock = plain_epoch(name, pixels, labels, workers), [perf_counter()]

    def build() -> torch.nn.Module:
        return torch.nn.Sequential(Normalise([0.5] * 3, [0.25] * 3), NETWORKS[name](CLASSES))

    def take_turn(run: Trainer) -> dict[str, float]:
        clock.append(perf_counter())
        plain()
        clock.append(perf_counter())
        if len(run.history) > turns:
            raise StopIteration
        return {}

    task = Task(ImageInputs(pixels.to(DEVICE), 4, True), labels.to(DEVICE), CLASSES, build)
    with suppress(StopIteration):
        train(task, MethodChoice.parse("ce"), Recipe(PAPERS_STEPS * BATCH // rows, BATCH), 0, take_turn)
    spans = [after - before for before, after in pairwise(clock)]
    return median(spans[3::2]), median(spans[2::2]), spans[0]


def main() -> None:
    on_cpu, parser = DEVICE.type == "cpu", argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet32", "preact-resnet18"])
    parser.add_argument("--rows", type=int, default=640 if on_cpu else 50_000)
    parser.add_argument("--turns", type=int, default=5 if on_cpu else 3)
    parser.add_argument("--workers", type=int, default=0 if on_cpu else 8, help="of the plain loop's loader")
    arguments = parser.parse_args()
    print_row("Network", "Plain loop", "unswayed", "Ratio", "First epoch", header=True)
    for name in arguments.networks:
        plain, tuned, first = seconds_an_epoch(name, arguments.rows, arguments.turns, arguments.workers)
        speeds = (f"{arguments.rows / seconds:,.0f}" for seconds in (plain, tuned))
        print_row(name, *speeds, f"{plain / tuned:.1f}", f"{first:.1f} s")


if __name__ == "__main__":
    main()
