import pytest
import torch

from unswayed.methods import MethodChoice
from unswayed.research import contract
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import Trainer


@pytest.fixture
def blobs():
    return contract.blobs


@pytest.fixture
def untrained(blobs):
    """Builds a trainer that has not taken a step."""

    def build(name, task=None, epochs=10, **options):
        torch.manual_seed(0)
        choice = MethodChoice.parse(name, options)
        recipe = Recipe(epochs, precision="float32")
        return Trainer(task or blobs()[0], choice.build, choice.regulariser(), recipe)

    return build
