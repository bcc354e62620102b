"""What every registered method must do, with and without PSDR."""

import json
from dataclasses import replace

import pytest
import torch
from torch import nn

from unswayed import hardware
from unswayed.data.views import ImageInputs
from unswayed.methods import METHODS, MethodChoice
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import train

VARIANTS = [(name, {}) for name in METHODS] + [("mentornet", {"mentor": "data-driven"})]
CHOICES = [MethodChoice.parse(name + end, options) for name, options in VARIANTS for end in ("", "+psdr")]
every = pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: "-".join([choice.name, *choice.options.values()]))


def trained(task, choice, epochs, **settings):
    defaults = {"batch_size": 64, "optimiser": "adam", "rate": 0.03, "precision": "float32"}
    run = train(task, choice, Recipe(epochs, **defaults | settings), seed=0)
    assert len(run.history) == epochs
    json.dumps([run.history, run.method.facts], allow_nan=False)
    for probabilities in (run.record, run.predict()):
        torch.testing.assert_close(probabilities.sum(1).cpu(), torch.ones(len(task.labels)))
    return run


def accuracy(probabilities, truth):
    return (probabilities.argmax(1).cpu() == truth).float().mean()


def as_images(task):
    def network():
        stem = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        return nn.Sequential(*stem, nn.BatchNorm1d(4), nn.Linear(4, 3)).to(memory_format=torch.channels_last)

    shape, generator = (len(task.labels), 3, 5, 5), torch.Generator().manual_seed(0)
    pixels = torch.randint(256, shape, dtype=torch.uint8, generator=generator).to(task.labels.device)
    return replace(task, inputs=ImageInputs(pixels, 1, True), build_network=network)


@every
def test_learns_the_true_classes_of_noisy_and_unlabelled_rows(blobs, choice):
    task, truth = blobs(222, dropout=0.1, unlabelled=30)
    assert (task.labels == truth)[:-30].float().mean() < 0.8
    run = trained(task, choice, 8)
    assert accuracy(run.predict(), truth) > 0.9
    assert accuracy(run.record, truth) > 0.85


@pytest.mark.parametrize("name", ["coteaching", "coteaching+psdr"])
def test_coteaching_learns_with_sgd_as_with_adam(blobs, name):
    task, truth = blobs(192, dropout=0.1)
    run = trained(task, MethodChoice.parse(name), 8, optimiser="sgd", rate=0.1, weight_decay=1e-3)
    assert accuracy(run.predict(), truth) > 0.9


@every
def test_runs_on_images_with_batch_norm_in_mixed_precision(blobs, choice, monkeypatch):
    monkeypatch.setattr(hardware, "fast_dtype", lambda device: torch.bfloat16)
    trained(as_images(blobs(16, unlabelled=1)[0]), choice, 2, optimiser="sgd", precision="auto")


@every
def test_runs_for_one_epoch_on_two_rows_with_a_class_missing(blobs, choice):
    trained(as_images(blobs(2, noise=0)[0]), choice, 1)


@every
@pytest.mark.parametrize("offset", [0, 1], ids=["all-clean", "all-noisy"])
def test_survives_a_confident_network_that_accepts_every_label_or_none(blobs, choice, offset):
    def confident():
        layer = nn.Linear(6, 3)
        layer.weight.data = 100 * torch.eye(3).repeat(1, 2)
        return layer

    task, truth = blobs(12)
    trained(replace(task, labels=(truth + offset) % 3, build_network=confident), choice, 2)


@every
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_learns_on_cuda(blobs, choice):
    task, truth = blobs(222, dropout=0.1, unlabelled=30, device="cuda")
    assert accuracy(trained(task, choice, 8, precision="auto").predict(), truth) > 0.85
    trained(as_images(task), choice, 2, precision="auto")
