import numpy as np
import pytest
import torch
from torch import nn

from unswayed.methods import MethodChoice, neighbours
from unswayed.methods.neighbours import Neighbours
from unswayed.models.features import with_features
from unswayed.models.registry import NETWORKS
from unswayed.models.small import small_network
from unswayed.training import snapshot
from unswayed.training.recipe import Recipe
from unswayed.training.trainer import train


@pytest.mark.parametrize("seed", range(5))
def test_the_vote_is_that_of_the_ten_likest_recent_rows_other_than_the_row_itself(seed, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_RECENT_ROWS", 200)
    generator, panel, earlier = np.random.default_rng(seed), Neighbours(260), []
    places, labels = generator.normal(size=(260, 5)), generator.integers(-1, 3, 260)
    for step in range(7):
        index = generator.permutation(260)[:50]
        own, targets = generator.dirichlet([1, 1, 1], 50), generator.dirichlet([6, 2, 1], 50)
        found = panel.consult(*map(torch.tensor, (index, labels[index], places[index], own, targets))).numpy()
        centred = places[index] - places[index].mean(0)
        directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
        if step == 0:
            assert found == pytest.approx(own)
        for line, row in enumerate(index if step >= 4 else ()):
            others = sorted((one for one in earlier if one[0] != row), key=lambda one: -one[1] @ directions[line])
            company = sum(target for _, _, target in earlier)
            fewest = min(company[c] for c in (own[line].argmax(), labels[row]) if c >= 0)
            share, vote = 0.8 * min(1, fewest / 100), np.mean([target for _, _, target in others[:10]], 0)
            assert found[line] == pytest.approx((1 - share) * own[line] + share * vote)
        earlier = [*zip(index, directions, targets, strict=True), *earlier][:200]


@pytest.mark.parametrize("build", [lambda: small_network(3, 8), lambda: NETWORKS["resnet32"](3)])
def test_the_features_follow_the_networks_own_logits(build):
    network, images = nn.Sequential(nn.Identity(), build()).eval(), torch.randn(4, 3, 8, 8)
    logits, features = with_features(network)(images).tensor_split([3], 1)
    assert logits.equal(network(images)) and features.equal(network[1][:-1](images))


def test_a_network_with_a_forward_of_its_own_is_left_whole():
    class Doubling(nn.Sequential):
        def forward(self, inputs):
            return 2 * super().forward(inputs)

    network = Doubling(nn.Linear(2, 3))
    assert with_features(network) is network


def test_auto_asks_the_neighbours_once_it_has_judged_the_noise(blobs):
    filled = []

    def watch(run):
        filled.append(round(float(run.method.neighbours.recent[2].sum())) if run.method.neighbours.recent else 0)
        return {}

    train(blobs(90)[0], MethodChoice.parse("auto"), Recipe(4, 16, "adamw", 0.02), 0, watch)
    assert filled == [0, 0, 90, 90]


def test_a_checkpoint_from_before_the_neighbours_is_taken_up(untrained):
    earlier, later = untrained("auto").method, untrained("auto").method
    del earlier.neighbours
    earlier.memory.fill_(-1)
    snapshot.restore_module(later, snapshot.module_state(earlier), torch.device("cpu"))
    assert later.memory.equal(earlier.memory) and later.neighbours.recent == []
