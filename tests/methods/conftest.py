import pytest
import torch
from torch import nn

from unswayed.data.views import FeatureInputs
from unswayed.methods import MethodChoice, Task
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer


@pytest.fixture
def blobs():
    """Builds a task of three clusters, and their true classes. The first tenth of the rows is trusted."""

    def build(rows=60, noise=0.3, dropout=0.0, unlabelled=0, device="cpu"):
        generator, truth = torch.Generator().manual_seed(0), torch.arange(rows) % 3
        features = 4 * (torch.eye(3).repeat(1, 2)[truth] - 1 / 3) + torch.randn(rows, 6, generator=generator)
        trusted = torch.arange(rows) < max(1, rows // 10)
        wrong = (torch.rand(rows, generator=generator) < noise) & ~trusted
        labels = (truth + wrong * torch.randint(1, 3, (rows,), generator=generator)) % 3
        labels[rows - unlabelled :] = -1
        inputs = FeatureInputs(features.to(device) / 2, dropout)
        return Task(inputs, labels.to(device), 3, small_network, trusted.to(device)), truth

    return build


def small_network():
    return nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 3))


@pytest.fixture
def untrained(blobs):
    """Builds a trainer that has not taken a step."""

    def build(name, task=None, epochs=10, **options):
        torch.manual_seed(0)
        choice = MethodChoice.parse(name, options)
        recipe = Recipe(epochs, precision="float32")
        return Trainer(task or blobs()[0], choice.build, choice.regulariser(), recipe)

    return build
