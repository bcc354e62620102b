import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from unswayed import InputError, UnswayedClassifier, hardware
from unswayed.data.views import ImageInputs, neutral_colour
from unswayed.encoders.raw import Pixels
from unswayed.learners.finetune import _ByLength, imitation
from unswayed.learners.memory import network_bytes
from unswayed.learners.scratch import ScratchLearner
from unswayed.methods import MethodChoice
from unswayed.models import registry
from unswayed.models.papers import Normalise
from unswayed.models.small import small_network, whitening_filters
from unswayed.settings import Settings
from unswayed.training.muon import Muon, orthogonalised


def test_whitened_patches_are_uncorrelated():
    generator = np.random.default_rng(0)
    pixels = (generator.integers(0, 150, (300, 1, 1, 1)) + generator.integers(0, 100, (300, 3, 8, 8))).astype(np.uint8)
    normalised = Normalise([0.5] * 3, [0.25] * 3)(torch.from_numpy(pixels))
    outputs = nn.functional.conv2d(normalised, whitening_filters(pixels), stride=2).transpose(0, 1).flatten(1)
    assert torch.allclose(outputs[:12] @ outputs[:12].T / outputs.shape[1], torch.eye(12), atol=0.01)
    assert torch.allclose(outputs[:12], -outputs[12:])


def test_a_network_of_grey_images_is_blind_to_colour():
    pixels = np.random.default_rng(0).integers(0, 256, (300, 1, 8, 8), np.uint8).repeat(3, 1)
    tint = torch.tensor([1.0, 0, -1]).view(1, 3, 1, 1).expand(1, 3, 2, 2)
    assert nn.functional.conv2d(tint, whitening_filters(pixels)).abs().max() < 1e-4


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0, 0), (1, 0.2, 0.2), (0, 0.3, 1), (0.1, 0.1, 0.1)])
def test_a_cutout_does_not_glare_once_whitened(tint):
    pixels = (np.random.default_rng(0).integers(0, 256, (300, 1, 8, 8)) * np.reshape(tint, (3, 1, 1))).astype(np.uint8)
    inputs = ImageInputs(torch.from_numpy(pixels))
    inputs.cutout, inputs.cover = 3, neutral_colour(pixels)
    view = Normalise([0.5] * 3, [0.25] * 3)(inputs.views(torch.arange(300), 1)[0])
    assert nn.functional.conv2d(view, whitening_filters(pixels)).abs().max() < 4
    assert inputs.cover.eq(127.5).all() == (tint == (1, 1, 1))


@pytest.mark.parametrize("size", [8, 9, 15, 23, 24, 32, 46, 64, 91, 130])
def test_the_small_network_takes_any_size_and_widens_for_many_classes(size):
    network = small_network(300, size)
    assert network(torch.randn(2, 3, size, size)).shape == (2, 300)
    assert network[-1].in_features >= 300


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_orthogonalising_applies_the_quintic_to_the_singular_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert orthogonalised(torch.tensor(matrix), torch.float64).numpy() == pytest.approx(left * values @ right, abs=1e-5)


def test_muon_is_nesterov_sgd_on_all_but_filters():
    ours, theirs, filters = (
        nn.Parameter(torch.ones(3)),
        nn.Parameter(torch.ones(3)),
        nn.Parameter(torch.ones(4, 2, 1, 1)),
    )
    muon = Muon([ours, filters], 0.1, 10, 1e-3, False)
    rate = muon.param_groups[1]["lr"] = 0.1 * muon.param_groups[1]["speed"]
    sgd = torch.optim.SGD([theirs], rate, 0.85, weight_decay=1e-2 / rate, nesterov=True)
    for gradient in torch.randn(4, 3, generator=torch.Generator().manual_seed(0)):
        ours.grad, theirs.grad, filters.grad = gradient.clone(), gradient.clone(), torch.zeros_like(filters)
        muon.step()
        sgd.step()
    assert torch.allclose(ours, theirs)
    assert filters.detach().square().sum() == pytest.approx(4)


def test_the_last_layer_starts_as_the_head():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(4000, 16)) + 3 * generator.normal(size=16)
    normalised = (features - features.mean(1, keepdims=True)) / features.std(1, keepdims=True)
    expected = torch.tensor(normalised @ generator.normal(size=(16, 3)) / 2 + [1, 0, -1]).softmax(1)
    layer = imitation(5 * features, expected.numpy()).double()
    assert torch.allclose((torch.tensor(normalised) @ layer[:, :-1].T + layer[:, -1]).softmax(1), expected, atol=0.02)


@pytest.mark.parametrize("rows", [2, 3, 20])
def test_texts_passed_by_length_keep_their_rows_and_lose_their_padding(rows):
    class Sum(nn.Module):
        cells = 0

        def forward(self, tokens):
            self.cells += tokens.numel()
            return tokens.clamp(min=0).sum(1)

    lengths, body = torch.arange(rows) * 7 % rows + 1, Sum()
    tokens = nn.utils.rnn.pad_sequence([torch.arange(length) + 1 for length in lengths], True, -1)
    assert _ByLength(body)(tokens).equal(lengths * (lengths + 1) // 2)
    assert body.cells == {2: 4, 3: 6, 20: 7 * 7 + 7 * 14 + 6 * 20}[rows]


@pytest.mark.parametrize(
    ("rows", "asked", "network", "epochs"),
    [
        (100, None, "small", 20),
        (10_000, None, "small", 30),
        (24_999, None, "small", 47),
        (25_000, None, "small-wide", 25),
        (10**7, None, "small-wide", 35),
        (10**7, "small", "small", 64),
        (100, "small-wide", "small-wide", 20),
    ],
)
def test_more_rows_buy_epochs_and_then_width(rows, asked, network, epochs):
    learner = ScratchLearner(Settings(train="scratch", backbone=asked), Pixels("image", 32), rows)
    assert (learner.architecture, learner._recipe(rows, MethodChoice.parse("auto")).epochs) == (network, epochs)


def test_fifty_thousand_small_images_cost_a_twentieth_of_the_papers_flops():
    learner = ScratchLearner(Settings(train="scratch"), Pixels("image", 32), 50_000)
    with FlopCounterMode(display=False) as counter:
        learner._build(10)(torch.rand(2, 3, 32, 32)).sum().backward()
    images = 50_000 * learner._recipe(50_000, MethodChoice.parse("auto")).epochs
    assert 1.1e15 < images * counter.get_total_flops() / 2 < 1.22e15


@pytest.mark.parametrize(
    ("name", "options", "second_view"), [("auto", {}, False), ("auto", {"psdr_alpha": 1}, True), ("ce+psdr", {}, True)]
)
def test_a_whole_network_gets_a_second_view_only_when_asked(name, options, second_view):
    assert (ScratchLearner.adapted(MethodChoice.parse(name, options)).regulariser() is not None) == second_view


def test_a_networks_bytes_are_its_weights_and_what_the_gradient_needs():
    network = nn.Sequential(nn.Linear(10, 20), nn.Tanh(), nn.Linear(20, 2))
    assert network_bytes(network, torch.zeros(10)) == (4 * (220 + 42), 4 * (10 + 20))


def test_a_method_whose_state_cannot_fit_is_refused_with_the_figure(monkeypatch, on_cpu):
    monkeypatch.setattr(hardware, "memory", lambda: 8e9)
    labels = np.arange(1_000_000) % 3000
    with pytest.raises(
        InputError, match=r"13\.9 GB of memory, and there are 8\.0.*12\.0 GB for the state of tcr \(use"
    ):
        UnswayedClassifier("tcr").fit(labels[:, None].astype(np.float32), labels)


def test_a_network_name_is_taken_once(monkeypatch):
    monkeypatch.setattr(registry, "NETWORKS", {})
    registry.register_network("mine")(nn.Identity)
    assert {"mine": nn.Identity} == registry.NETWORKS
    for name in "mine", "small", "small-wide":
        with pytest.raises(InputError, match="unused name"):
            registry.register_network(name)(nn.Identity)


def test_pictures_too_large_for_memory_are_refused_before_they_are_decoded(monkeypatch, on_cpu, toy, tmp_path, refusal):
    monkeypatch.setattr(hardware, "memory", lambda: 1e9)
    monkeypatch.setattr("unswayed.encoders.raw.Pixels.transform", lambda *_: pytest.fail("decoded"))
    toy.folder(tmp_path / "photos")
    assert "lower --image-size" in refusal("fit", "photos", "--train", "scratch", "--image-size", 512)
