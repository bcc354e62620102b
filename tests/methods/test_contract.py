"""What every registered method must do, with and without PSDR."""

import pytest
import torch

from unswayed.methods import METHODS, MethodChoice
from unswayed.research.contract import METHOD_CHECKS, accuracy, as_images, blobs, trained

VARIANTS = [(name, {}) for name in METHODS] + [("mentornet", {"mentor": "data-driven"})]
CHOICES = [MethodChoice.parse(name + end, options) for name, options in VARIANTS for end in ("", "+psdr")]
every = pytest.mark.parametrize("choice", CHOICES, ids=lambda choice: "-".join([choice.name, *choice.options.values()]))


@every
@pytest.mark.parametrize("check", METHOD_CHECKS)
def test_the_contract(check, choice):
    check(choice)


def test_copying_the_labels_would_not_meet_the_contract():
    task, truth = blobs(222, unlabelled=30)
    assert (task.labels == truth)[:-30].float().mean() < 0.8


@pytest.mark.parametrize("name", ["coteaching", "coteaching+psdr"])
def test_coteaching_learns_with_sgd_as_with_adam(name):
    task, truth = blobs(192, dropout=0.1)
    run = trained(task, MethodChoice.parse(name), 8, optimiser="sgd", rate=0.1, weight_decay=1e-3)
    assert accuracy(run.predict(), truth) > 0.9


@every
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_learns_on_cuda(choice):
    task, truth = blobs(222, dropout=0.1, unlabelled=30, device="cuda")
    assert accuracy(trained(task, choice, 8, precision="auto").predict(), truth) > 0.85
    trained(as_images(task), choice, 2, precision="auto")
