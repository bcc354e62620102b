"""The GPU's step: replayed graphs and compiled kernels give what plain calls give."""

from dataclasses import replace

import pytest
import torch
from torch import nn

from unswayed.methods import METHODS, MethodChoice
from unswayed.models.small import small_network
from unswayed.research.contract import as_images, blobs
from unswayed.training import trainer
from unswayed.training.recipe import Recipe
from unswayed.training.replay import is_known
from unswayed.training.runtime import compiled

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
RECIPE = Recipe(5, 16, "adamw", 0.02, schedule="cosine")
# These draw numbers on the host, or take gradients of their own.
NEVER_REPLAYED = {"mixup", "bilevel", "reweight"}


def images(network=None):
    return as_images(blobs(170, unlabelled=15, device="cuda")[0], network, side=8)


def both_ways(monkeypatch, task, method, recipe=RECIPE):
    runs = []
    for least_steps in 1, 1000:
        monkeypatch.setattr(trainer, "_STEPS_WORTH_REPLAYING", least_steps)
        runs.append(trainer.train(task, MethodChoice.parse(method), recipe, 0))
    assert runs[0].history == runs[1].history
    assert runs[0].record.equal(runs[1].record)
    assert runs[1].replay is None
    return runs[0].replay.replayed if runs[0].replay else 0


@needs_cuda
@pytest.mark.parametrize("name", METHODS)
def test_replayed_steps_equal_plain_ones_and_never_wait_for_the_host(name, monkeypatch):
    replayed = both_ways(monkeypatch, images(), name + "+psdr")
    assert replayed == 0 if name in NEVER_REPLAYED else replayed >= 25


@needs_cuda
def test_the_small_network_is_replayed_with_muon(monkeypatch):
    task = images(lambda: small_network(3, 8))
    assert both_ways(monkeypatch, task, "auto", replace(RECIPE, optimiser="muon")) >= 25


@needs_cuda
def test_images_on_the_host_are_read_for_every_step(monkeypatch):
    task = images()
    task.inputs.pixels = task.inputs.pixels.cpu().numpy()
    assert both_ways(monkeypatch, task, "ce") == 0


def test_a_users_own_code_is_never_skipped():
    class Counting(nn.Identity):
        pass

    assert is_known([small_network(3, 8)])
    assert not is_known([small_network(3, 8), nn.Sequential(Counting())])


@needs_cuda
def test_the_compiled_pass_gives_the_eager_gradients_for_two_views():
    torch.manual_seed(0)
    network, views, gradients = small_network(10, 8).cuda(), torch.randn(2, 16, 3, 8, 8, device="cuda"), []
    for run in network, compiled(network):
        network.zero_grad()
        (run(views[0]) - run(views[1])).square().mean().backward()
        gradients.append(network[-1].weight.grad.clone())
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()
