"""Time that each method spends beyond its forward and backward passes, on ResNet-32 on the CPU.

One clock runs through real training steps and stops whenever a network pass or the optimiser is at work, so
the figure is measured directly, not as the difference of two runs. It includes building and augmenting the
batch, which `ce` pays too. Pilot runs are training runs of their own and are left out.
"""

import argparse
import statistics
from time import perf_counter
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from unswayed.data.views import ImageInputs
from unswayed.methods import METHODS, MethodChoice, Task
from unswayed.methods.base import MethodFactory
from unswayed.models.papers import PAPER_NETWORKS
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer

STEPS_PER_EPOCH, CLASSES = 391, 10
# Joint's own work is in its first stage, which is otherwise a pilot run.
OPTIONS = {"joint": {"retrain": False}}


class OwnClock:
    def __init__(self) -> None:
        self.seconds, self._since = 0.0, perf_counter()

    def start(self) -> None:
        self._since = perf_counter()

    def stop(self, *_: object) -> None:
        if self._since:
            self.seconds += perf_counter() - self._since
        self._since = 0.0

    def after_forward(self, network: nn.Module, inputs: object, logits: Tensor) -> None:
        # The backward pass is the method's until it reaches the logits.
        logits.register_hook(self.stop)
        self.start()


class TimedTrainer(Trainer):
    """Pilots are not trained, and a pass over all rows is priced from one batch."""

    unspent_seconds = 0.0

    def pilot(self, method: MethodFactory, share: float, **_: Any) -> Trainer:
        pilot = TimedTrainer(self.task, method, self.regulariser, self.recipe)
        pilot.record = plausible_predictions(self.task.labels)
        return pilot

    def predict(self, index: Tensor | None = None) -> Tensor:
        if index is not None:
            return super().predict(index)
        began = perf_counter()
        super().predict(torch.arange(self.recipe.batch_size))
        self.unspent_seconds += (perf_counter() - began) * (STEPS_PER_EPOCH - 1)
        return plausible_predictions(self.task.labels)

    def time_epoch_hook(self, epoch: int) -> float:
        self.record, self.unspent_seconds = plausible_predictions(self.task.labels), 0.0
        began = perf_counter()
        self.method.start_epoch(epoch)
        return perf_counter() - began + self.unspent_seconds

    def time_step(self) -> tuple[float, float]:
        """Seconds of the whole step, and of the method's own work in it."""
        index = torch.randperm(len(self.task.labels))[: self.recipe.batch_size]
        clock, differentiate = OwnClock(), torch.autograd.grad

        def off_the_clock(*arguments: Any, **options: Any) -> tuple[Tensor, ...]:
            clock.stop()
            gradients = differentiate(*arguments, **options)
            clock.start()
            return gradients

        hooks = [self.optimiser.register_step_pre_hook(clock.stop)]
        for network in self.networks:
            hooks.append(network.register_forward_pre_hook(clock.stop))
            hooks.append(network.register_forward_hook(clock.after_forward))
        with patch("torch.autograd.grad", off_the_clock):
            began = perf_counter()
            clock.start()
            self.step(index)
            whole = perf_counter() - began
        for hook in hooks:
            hook.remove()
        return whole, clock.seconds


def plausible_predictions(labels: Tensor) -> Tensor:
    return (torch.randn(len(labels), CLASSES) + 2 * torch.eye(CLASSES)[labels]).softmax(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default=",".join([*METHODS, "ce+psdr", "coteaching+psdr"]))
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3, help="epoch hooks and steps timed per method")
    parser.add_argument("--size", type=int, default=32, help="side of the images in pixels")
    settings = parser.parse_args()

    torch.manual_seed(0)
    rows = STEPS_PER_EPOCH * settings.batch_size
    pixels = torch.randint(256, (rows, 3, settings.size, settings.size), dtype=torch.uint8)
    inputs, labels = ImageInputs(pixels, shift=4, mirror=True), torch.randint(CLASSES, (rows,))
    task = Task(inputs, labels, CLASSES, lambda: PAPER_NETWORKS["resnet32"](CLASSES), torch.arange(rows) < 1000)
    recipe = Recipe(settings.repeats, settings.batch_size, precision="float32")

    print(f"ResNet-32, batch {settings.batch_size}, float32, threads: {torch.get_num_threads()}\n")
    print("| Method | Step (ms) | Own work (ms) | Epoch hook per step (ms) | Overhead |")
    print("|---|--:|--:|--:|--:|")
    for name in settings.methods.split(","):
        choice = MethodChoice.parse(name, OPTIONS.get(name.partition("+")[0]))
        trainer = TimedTrainer(task, choice.build, choice.regulariser(), recipe)
        times = [(trainer.time_epoch_hook(epoch), *trainer.time_step()) for epoch in range(recipe.epochs)]
        hooks, steps, owns = zip(*times, strict=True)
        step, own = 1000 * statistics.median(steps), 1000 * statistics.median(owns)
        hook = 1000 * statistics.mean(hooks) / STEPS_PER_EPOCH
        share = (own + hook) / (step + hook)
        print(f"| `{name}` | {step:.0f} | {own:.2f} | {hook:.2f} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
