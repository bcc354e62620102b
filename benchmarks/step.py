"""Images a second through unswayed's training step, beside a plain float32 loop with torchvision's transforms."""

import argparse
from collections.abc import Callable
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
from unswayed.training.trainer import Trainer

ROWS, CLASSES, BATCH = 50_000, 10, 128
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


def plain_step(name: str, pixels: Tensor, labels: Tensor, workers: int) -> Callable[[], object]:
    network = NETWORKS[name](CLASSES).to(DEVICE, memory_format=torch.contiguous_format)
    optimiser = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9)
    batches = iter(DataLoader(Pictures(pixels, labels), BATCH, shuffle=True, num_workers=workers))

    def step() -> float:
        images, targets = next(batches)
        loss = torch.nn.functional.cross_entropy(network(images.to(DEVICE)), targets.to(DEVICE))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def tuned_step(name: str, pixels: Tensor, labels: Tensor) -> Callable[[], object]:
    def build() -> torch.nn.Module:
        return torch.nn.Sequential(Normalise([0.5] * 3, [0.25] * 3), NETWORKS[name](CLASSES))

    task = Task(ImageInputs(pixels.to(DEVICE), 4, True), labels.to(DEVICE), CLASSES, build)
    trainer = Trainer(task, MethodChoice.parse("ce").build, None, Recipe(150, BATCH))
    return lambda: trainer.step(torch.randint(ROWS, (BATCH,), device=DEVICE))


def images_a_second(step: Callable[[], object], steps: int) -> float:
    for count in max(2, steps // 4), steps:
        began = perf_counter()
        for _ in range(count):
            step()
        if DEVICE.type != "cpu":
            torch.accelerator.synchronize()
    return steps * BATCH / (perf_counter() - began)


def main() -> None:
    on_cpu, parser = DEVICE.type == "cpu", argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet32", "preact-resnet18"])
    parser.add_argument("--steps", type=int, default=8 if on_cpu else 300)
    parser.add_argument("--workers", type=int, default=0 if on_cpu else 4, help="of the plain loop's loader")
    arguments = parser.parse_args()
    data = torch.randint(256, (ROWS, 3, 32, 32), dtype=torch.uint8), torch.randint(CLASSES, (ROWS,))
    print_row("Network", "Plain loop", "unswayed", "Ratio", header=True)
    for name in arguments.networks:
        steps = plain_step(name, *data, arguments.workers), tuned_step(name, *data)
        plain, tuned = (images_a_second(step, arguments.steps) for step in steps)
        print_row(name, f"{plain:,.0f}", f"{tuned:,.0f}", f"{tuned / plain:.1f}")


if __name__ == "__main__":
    main()
