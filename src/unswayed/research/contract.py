"""What every method and network must do. The package's tests and `unswayed check` run the same checks."""

import copy
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from unswayed import hardware
from unswayed.data.views import FeatureInputs, ImageInputs
from unswayed.errors import unknown_name
from unswayed.methods import METHODS, MethodChoice, Task
from unswayed.methods.registry import PSDR_SUFFIX
from unswayed.models.papers import Normalise
from unswayed.models.registry import NETWORKS
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer, train

Builder = Callable[[int], nn.Module]


def blobs(
    rows: int = 60, noise: float = 0.3, dropout: float = 0.0, unlabelled: int = 0, device: str = "cpu"
) -> tuple[Task, Tensor]:
    """A task of three clusters, and their true classes. The first tenth of the rows is trusted."""
    generator, truth = torch.Generator().manual_seed(0), torch.arange(rows) % 3
    features = 4 * (torch.eye(3).repeat(1, 2)[truth] - 1 / 3) + torch.randn(rows, 6, generator=generator)
    trusted = torch.arange(rows) < max(1, rows // 10)
    wrong = (torch.rand(rows, generator=generator) < noise) & ~trusted
    labels = (truth + wrong * torch.randint(1, 3, (rows,), generator=generator)) % 3
    labels[rows - unlabelled :] = -1
    inputs = FeatureInputs(features.to(device) / 2, dropout)
    return Task(inputs, labels.to(device), 3, _two_layers, trusted.to(device)), truth


def as_images(task: Task, network: Callable[[], nn.Module] | None = None, side: int = 5) -> Task:
    """The same labels on random pixels, by default for a network with batch normalisation."""
    shape, generator = (len(task.labels), 3, side, side), torch.Generator().manual_seed(0)
    pixels = torch.randint(256, shape, dtype=torch.uint8, generator=generator).to(task.labels.device)
    return replace(task, inputs=ImageInputs(pixels, 1, True), build_network=network or _convolutional)


def trained(task: Task, choice: MethodChoice, epochs: int, **settings: Any) -> Trainer:
    """A finished run whose history and facts are finite JSON, and whose predictions are probabilities."""
    usual: dict[str, Any] = {"batch_size": 64, "optimiser": "adam", "rate": 0.03, "precision": "float32"}
    run = train(task, choice, Recipe(epochs, **usual | settings), seed=0)
    _require(len(run.history) == epochs, f"{len(run.history)} of {epochs} epochs ran")
    json.dumps([run.history, run.method.facts], allow_nan=False)
    for probabilities in (_record(run), run.predict()):
        torch.testing.assert_close(probabilities.sum(1).cpu(), torch.ones(len(task.labels)))
    return run


def accuracy(probabilities: Tensor, truth: Tensor) -> float:
    return float((probabilities.argmax(1).cpu() == truth).float().mean())


def learns_the_true_classes_of_noisy_and_unlabelled_rows(choice: MethodChoice) -> None:
    task, truth = blobs(222, dropout=0.1, unlabelled=30)
    run = trained(task, choice, 8)
    for name, found, least in [("model", run.predict(), 0.9), ("record", _record(run), 0.85)]:
        share = accuracy(found, truth)
        _require(share > least, f"the {name} is right on {share:.0%} of the rows, where over {least:.0%} is expected")


def runs_on_images_with_batch_norm_in_mixed_precision(choice: MethodChoice) -> None:
    with patch.object(hardware, "fast_dtype", return_value=torch.bfloat16):
        trained(as_images(blobs(16, unlabelled=1)[0]), choice, 2, optimiser="sgd", precision="auto")


def runs_on_features_of_16_bits(choice: MethodChoice) -> None:
    inputs = FeatureInputs(torch.linspace(-1, 1, 16 * 6).view(16, 6).half(), 0.1, torch.bfloat16)
    with patch.object(hardware, "fast_dtype", return_value=torch.bfloat16):
        trained(replace(blobs(16, unlabelled=1)[0], inputs=inputs), choice, 2, precision="auto")


def runs_for_one_epoch_on_two_rows_with_a_class_missing(choice: MethodChoice) -> None:
    trained(as_images(blobs(2, noise=0)[0]), choice, 1)


def survives_a_confident_network_that_accepts_every_label_or_none(choice: MethodChoice) -> None:
    def confident() -> nn.Module:
        layer = nn.Linear(6, 3)
        layer.weight.data = 100 * torch.eye(3).repeat(1, 2)
        return layer

    task, truth = blobs(12)
    for offset in (0, 1):
        trained(replace(task, labels=(truth + offset) % 3, build_network=confident), choice, 2)


def gives_the_same_result_for_the_same_seed(choice: MethodChoice) -> None:
    first, second = (trained(blobs(12, dropout=0.1)[0], choice, 2).predict() for _ in range(2))
    _require(first.equal(second), "two runs differ; draw random numbers from torch's own generator")


def gives_one_logit_per_class_for_any_batch(build: Builder) -> None:
    for rows, classes in [(1, 2), (3, 7)]:
        shape = list(build(classes).eval()(torch.randn(rows, 3, 32, 32)).shape)
        _require(shape == [rows, classes], f"the output's shape is {shape}, not {[rows, classes]}")


def trains_in_mixed_precision(build: Builder) -> None:
    built: list[nn.Module] = []

    def network() -> nn.Module:
        built.append(copy.deepcopy(fresh := nn.Sequential(Normalise([0.5] * 3, [0.25] * 3), build(3))))
        return fresh

    with patch.object(hardware, "fast_dtype", return_value=torch.bfloat16):
        run = trained(as_images(blobs(4)[0], network, 32), MethodChoice.parse("ce+psdr"), 1, precision="auto")
    pairs = zip(built[0].parameters(), run.networks[0].parameters(), strict=True)
    _require(any(not before.equal(after) for before, after in pairs), "no weight changed")


def is_restored_by_its_state_dict(build: Builder) -> None:
    first, second, images = build(3).eval(), build(3).eval(), torch.randn(2, 3, 32, 32)
    second.load_state_dict(first.state_dict())
    _require(first(images).allclose(second(images)), "a copy predicts otherwise; keep tensors as parameters or buffers")


METHOD_CHECKS = (
    learns_the_true_classes_of_noisy_and_unlabelled_rows,
    runs_on_images_with_batch_norm_in_mixed_precision,
    runs_on_features_of_16_bits,
    runs_for_one_epoch_on_two_rows_with_a_class_missing,
    survives_a_confident_network_that_accepts_every_label_or_none,
    gives_the_same_result_for_the_same_seed,
)
NETWORK_CHECKS = (gives_one_logit_per_class_for_any_batch, trains_in_mixed_precision, is_restored_by_its_state_dict)


def checks_for(name: str) -> dict[str, Callable[[], None]]:
    """The checks of a registered method, with and without PSDR, or of a network, by their titles. Each may raise."""
    cases: list[tuple[str, Callable[[Any], None], Any]]
    if name in NETWORKS:
        cases = [(name, check, NETWORKS[name]) for check in NETWORK_CHECKS]
    elif (base := name.lower().removesuffix(PSDR_SUFFIX)) in METHODS:
        choices = [MethodChoice.parse(base + suffix) for suffix in ("", PSDR_SUFFIX)]
        cases = [(choice.name, check, choice) for choice in choices for check in METHOD_CHECKS]
    else:
        raise unknown_name("method or network", name, [*METHODS, *NETWORKS])
    return {f"{title} {check.__name__.replace('_', ' ')}": partial(check, subject) for title, check, subject in cases}


def _record(run: Trainer) -> Tensor:
    return run.record[torch.arange(len(run.task.labels), device=run.device)]


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _two_layers() -> nn.Module:
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))


def _convolutional() -> nn.Module:
    stem = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*stem, nn.BatchNorm1d(4), nn.Linear(4, 3)).to(memory_format=torch.channels_last)
