import pytest
import torch
from torch import nn

from unswayed.models.papers import PAPER_NETWORKS, Normalise

# Counted by arithmetic from the published layouts, for 10 and for 100 classes.
COUNTS = {
    "preact-resnet18": (11_172_170, 11_218_340),
    "resnet32": (464_154, 470_004),
    "resnet34": (21_282_122, 21_328_292),
    "resnet44": (658_586, 664_436),
    "wrn-28-10": (36_479_194, 36_536_884),
}


@pytest.mark.parametrize("name", COUNTS)
def test_parameter_counts(name):
    with torch.device("meta"):
        counts = [sum(p.numel() for p in PAPER_NETWORKS[name](c).parameters()) for c in (10, 100)]
    assert tuple(counts) == COUNTS[name]


@pytest.mark.parametrize(
    ("name", "maps"), [("resnet32", (64, 8, 8)), ("wrn-28-10", (640, 8, 8)), ("resnet34", (512, 4, 4))]
)
def test_every_stage_after_the_first_halves_the_image(name, maps):
    with torch.device("meta"):
        assert PAPER_NETWORKS[name](10)[:-3](torch.zeros(2, 3, 32, 32)).shape[1:] == maps


@pytest.mark.parametrize("name", ["resnet32", "preact-resnet10-narrow"])
def test_an_odd_size_trains_every_weight(name):
    network = PAPER_NETWORKS[name](7)
    logits = network(torch.randn(3, 3, 9, 13))
    logits.square().sum().backward()
    assert logits.shape == (3, 7)
    assert isinstance(network[-1], nn.Linear)
    assert network[0].weight.is_contiguous(memory_format=torch.channels_last)
    assert all(p.grad.abs().sum() > 0 for p in network.parameters())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float64])
def test_normalise_takes_pixels_up_to_255(dtype):
    result = Normalise([0.0, 0.2, 1.0], [1.0, 0.5, 0.25])(torch.tensor([255, 102, 0], dtype=dtype)[:, None, None])
    torch.testing.assert_close(result.flatten(), torch.tensor([1.0, 0.4, -4.0]))
