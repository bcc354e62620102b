"""Each method's own rule against an independent calculation."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from unswayed.errors import InputError
from unswayed.methods import Batch
from unswayed.methods.correction import anchor_matrix
from unswayed.methods.d2l import intrinsic_dimension
from unswayed.methods.objective import objective
from unswayed.training.trainer import Trainer

FIRST, SECOND = 2 * torch.randn(2, 20, 3, generator=torch.Generator().manual_seed(1))
BATCH = Batch(torch.arange(20), torch.arange(20) % 3, [])


def ce(logits, labels=BATCH.labels):
    logits = logits.detach().double().numpy()
    return np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), labels.numpy()]


def gradient_of(loss, network):
    parts = torch.autograd.grad(loss, list(network.parameters()), retain_graph=True)
    return torch.cat([part.flatten() for part in parts])


def loss_of(run, batch, unlabelled=None):
    return objective(run.method, run.regulariser, run.networks, batch, unlabelled, torch.float32)[0]


def with_batch_norm(task):
    layers = lambda: nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 3))  # noqa: E731
    return replace(task, build_network=layers)


@pytest.fixture
def pilots(monkeypatch):
    """Every pilot run made during the test."""
    made, pilot = [], Trainer.pilot
    monkeypatch.setattr(Trainer, "pilot", lambda *args, **kw: made.append(pilot(*args, **kw)) or made[-1])
    return made


@pytest.mark.parametrize(("epoch", "kept"), [(0, 20), (1, 19), (5, 16), (10, 12), (199, 12)])
def test_coteaching_trains_each_network_on_its_peers_choice(untrained, epoch, kept):
    method = untrained("coteaching", epochs=200, noise_rate=0.4).method
    method.start_epoch(epoch)
    first, second = method.losses([FIRST, SECOND], BATCH)
    for actual, own, peer in [(first, FIRST, SECOND), (second, SECOND, FIRST)]:
        assert_allclose(actual, ce(own) * (ce(peer) <= sorted(ce(peer))[kept - 1]), atol=1e-6)


def test_coteaching_estimates_a_missing_noise_rate(untrained, blobs, pilots):
    untrained("coteaching", noise_rate=0.1)
    assert not pilots
    task, truth = blobs(600)
    estimate = untrained("coteaching", task, epochs=20).method.facts["noise_rate"]
    assert estimate == pytest.approx((task.labels != truth).float().mean().item(), abs=0.08)
    assert [pilot.epochs for pilot in pilots] == [5]


@pytest.mark.parametrize(("disputed", "divisor"), [(0, 2), (1, 2), (7, 7), (20, 20)])
def test_decoupling_learns_from_disagreements(untrained, disputed, divisor):
    method, other = untrained("decoupling").method, torch.cat([FIRST[:disputed].roll(1, 1), FIRST[disputed:]])
    assert_allclose(method.losses([FIRST, other], BATCH)[0], ce(FIRST), atol=1e-6)
    method.start_epoch(1)
    for actual, own in zip(method.losses([FIRST, other], BATCH), [FIRST, other], strict=True):
        assert actual.mean().item() == pytest.approx(ce(own)[:disputed].sum() / divisor, abs=1e-6)


def test_mixup_blends_rows_and_labels_alike(untrained):
    method, shares = untrained("mixup").method, []
    batch = replace(BATCH, views=[torch.eye(20), 2 * torch.eye(20)])
    for _ in range(200):
        mixed = method.prepare(batch)
        shares.append(mixed.views[0].diag().min().item())
    # With one-hot rows, a view is the matrix that mixed them.
    blend = mixed.views[0]
    assert_close(blend.sum(0), torch.ones(20))
    assert_close(mixed.views[1], 2 * blend)
    expected = cross_entropy(FIRST, blend @ torch.eye(3)[BATCH.labels], reduction="none")
    assert_close(method.losses([FIRST], mixed)[0], expected)
    assert np.mean(shares) == pytest.approx(0.5, abs=0.03)
    assert np.var(shares) == pytest.approx(1 / (4 * (2 * 8 + 1)), rel=0.3)


def test_mixup_refuses_token_ids(untrained):
    with pytest.raises(InputError, match="token ids"):
        untrained("mixup").method.prepare(replace(BATCH, views=[torch.ones(20, 4, dtype=torch.long)]))


def test_anchors_lie_just_below_the_97th_percentile_unless_the_class_is_rare():
    p = np.random.default_rng(0).dirichlet([1, 1, 1], 250)
    thresholds = np.percentile(p, 97, axis=0, method="higher")
    anchors = [*np.where(p < thresholds, p, 0).argmax(0)[:2], p[:, 2].argmax()]
    probabilities = torch.tensor(p)
    assert_allclose(anchor_matrix(probabilities, torch.tensor([0.5, 0.49, 0.01])), p[anchors])
    assert_allclose(probabilities, p)


def test_forward_estimates_an_asymmetric_matrix(untrained, blobs):
    task, truth = blobs(900)
    flipped = (truth == 0) & (torch.arange(900) % 10 < 3)
    matrix = untrained("forward", replace(task, labels=truth + flipped), pilot=1).method.facts["matrix"]
    assert_allclose(matrix, [[0.7, 0.3, 0], [0, 1, 0], [0, 0, 1]], atol=0.15)


def test_a_given_matrix_is_used_without_a_pilot(untrained, pilots):
    matrix = np.array([[0.6, 0.4, 0], [0, 1, 0], [0.2, 0, 0.8]])
    method = untrained("forward", matrix=matrix, blend=0.25).method
    corrupted = FIRST.softmax(1).numpy() @ (0.25 * np.eye(3) + 0.75 * matrix)
    assert_allclose(method.losses([FIRST], BATCH)[0], -np.log(corrupted[range(20), BATCH.labels]), atol=1e-5)
    assert not pilots
    with pytest.raises(InputError, match="for 2 classes"):
        untrained("backward", matrix=[[1, 0], [0, 1]])


def test_backward_repairs_an_estimate_that_has_no_inverse(untrained, monkeypatch):
    monkeypatch.setattr(Trainer, "predict", lambda self: torch.full((60, 3), 1 / 3))
    assert np.linalg.cond(untrained("backward").method.facts["matrix"]) <= 100


def test_the_predefined_mentor(untrained):
    method, threshold = untrained("mentornet", epochs=100).method, 0
    logits, labels = 2 * torch.randn(4000, 3), torch.arange(4000) % 3
    losses = ce(logits, labels)
    for epoch, dropped in [(0, 0.5), (17, 0.5), (18, 0.05), (89, 0.05), (90, 0.05)]:
        method.start_epoch(epoch)
        actual = method.losses([logits], Batch(labels, labels, []))[0].numpy()
        threshold = 0.5 * threshold + 0.5 * np.percentile(losses, 70)
        weights = (losses <= threshold) if epoch < 90 else (1 - losses + threshold).clip(0, 1)
        expected = losses if epoch < 18 else weights * losses
        assert_allclose(actual[actual > 0], expected[actual > 0], atol=1e-4)
        assert (actual[expected > 0] == 0).mean() == pytest.approx(dropped, abs=0.03)


def test_the_data_driven_mentor_learns_the_chance_that_a_label_is_right(untrained, blobs, monkeypatch):
    task, truth = blobs(300)
    method = untrained("mentornet", task, mentor="data-driven", noise_rate=0.4).method
    # Right labels get 0.8 and wrong ones 0.1, except that a third of the rows get 1/3 for every label.
    beliefs = torch.where(truth[:, None] == 0, 1 / 3, 0.1 + 0.7 * torch.eye(3)[truth])
    monkeypatch.setattr(Trainer, "predict", lambda self, index: beliefs[index])
    method.start_epoch(2)
    weights = method.weights(-torch.tensor([0.8, 1 / 3, 0.1]).log())
    assert_allclose(weights.detach(), [1, 0.6, 0], atol=0.03)


def test_intrinsic_dimension():
    points = np.random.default_rng(0).normal(size=(40, 4))
    distances = [sorted(math.dist(point, other) for other in points)[1:21] for point in points]
    expected = [-20 / sum(math.log(r / near[-1]) for r in near) for near in distances]
    assert_allclose(intrinsic_dimension(torch.tensor(points), 20), expected)
    assert intrinsic_dimension(torch.tensor([[0.0]] * 30 + [[1.0]] * 2), 20).isfinite().all()


def test_d2l_measures_what_the_last_layer_receives(untrained, blobs):
    run = untrained("d2l")
    features = run.networks[0][:2](run.task.inputs.plain(torch.arange(60)))
    assert run.method.measure() == pytest.approx(intrinsic_dimension(features, 20).mean().item(), rel=1e-4)
    with pytest.raises(InputError, match="linear layer"):
        untrained("d2l", replace(blobs()[0], build_network=nn.PReLU)).method.measure()


def test_d2l_rolls_back_once_at_the_turning_point(untrained):
    run = untrained("d2l", epochs=30, watch_from=0.1)
    # The jump in epoch 3 is too early to count, and the rise in epoch 9 is within two deviations.
    dimensions = [9, 8, 7, 20, 6, 5, 4, 5, 4, 6, 8, 30]
    method, bias = run.method, run.networks[0][2].bias.data
    method.measure = iter(dimensions).__next__
    for epoch, dimension in enumerate(dimensions):
        bias.fill_(epoch)
        method.start_epoch(epoch)
        assert bias[0] == (9 if epoch == 10 else epoch)
        trust = math.exp(-epoch / 30 * dimension / 4) if epoch >= 10 else 1
        expected = trust * ce(FIRST) + (1 - trust) * ce(FIRST, FIRST.argmax(1))
        assert_allclose(method.losses([FIRST], BATCH)[0], expected, atol=1e-5)
    assert method.facts == {"turning_epoch": 10}


def test_bilevel_steps_along_the_parts_weighted_gradients(untrained, blobs):
    run = untrained("bilevel", with_batch_norm(blobs(noise=0.6, unlabelled=9)[0]))
    network, batch = run.networks[0], run.method.prepare(run.batch(torch.arange(24)))
    assert batch.labels.equal(run.task.labels[:3].repeat(8))
    assert len(batch.index.unique()) > 12
    judge, *others = (
        gradient_of(cross_entropy(network(rows), batch.labels[:3]), network) for rows in batch.views[0].split(3)
    )
    weights = [float(judge @ other / (other.norm() ** 2 + 0.01)) for other in others]
    assert min(weights) < 0 < max(weights)
    expected = sum(w * other for w, other in zip(weights, others, strict=True)) / sum(map(abs, weights))
    assert_close(gradient_of(loss_of(run, batch), network), expected)


def test_reweight_weighs_rows_by_agreement_with_trusted_gradients(untrained, blobs):
    run = untrained("reweight", with_batch_norm(blobs()[0]))
    batch, trusted = run.batch(torch.arange(20, 50)), run.batch(torch.arange(6))
    twin = copy.deepcopy(run.networks[0])
    rows = cross_entropy(twin(batch.views[0]), batch.labels, reduction="none")
    running_mean = twin[1].running_mean.clone()
    direction = gradient_of(cross_entropy(twin(trusted.views[0]), trusted.labels), twin)
    agreement = torch.stack([gradient_of(row, twin) @ direction for row in rows]).clamp(min=0)
    assert 0 < agreement.count_nonzero() < 30
    expected, loss = rows @ agreement / agreement.sum(), loss_of(run, batch)
    assert_close(loss, expected)
    assert_close(gradient_of(loss, run.networks[0]), gradient_of(expected, twin))
    assert_close(run.networks[0][1].running_mean, running_mean)


def test_reweight_takes_no_step_when_no_row_agrees(untrained, blobs):
    run = untrained("reweight", replace(blobs()[0], trusted=torch.arange(60) == 0))
    batch = replace(run.batch(torch.tensor([0, 0])), labels=torch.tensor([1, 1]))
    assert not gradient_of(loss_of(run, batch), run.networks[0]).any()


@pytest.mark.parametrize(("name", "options"), [("reweight", {}), ("mentornet", {"mentor": "data-driven"})])
@pytest.mark.parametrize("trusted", [None, torch.zeros(60, dtype=torch.bool), torch.arange(60) >= 55])
def test_methods_that_need_labelled_trusted_rows_say_so(untrained, blobs, name, options, trusted):
    with pytest.raises(InputError, match="--trusted"):
        untrained(name, replace(blobs(unlabelled=5)[0], trusted=trusted), **options)


def test_joint_retrains_a_fresh_network_on_the_last_epochs_predictions(untrained, pilots, monkeypatch):
    seen, step = [], Trainer.step

    def watched(trainer, index, unlabelled):
        result = step(trainer, index, unlabelled)
        seen.append(result[2].softmax(1)[index.argsort()])
        return result

    monkeypatch.setattr(Trainer, "step", watched)
    run = untrained("joint", epochs=20, window=0.1)
    (pilot,) = pilots
    assert len(seen) == 20 and pilot.method.loss.relabel_from == 7
    assert not pilot.networks[0][0].weight.equal(run.networks[0][0].weight)
    expected = cross_entropy(FIRST, (seen[-1] + seen[-2])[:20] / 2, reduction="none")
    assert_close(run.method.losses([FIRST], BATCH)[0], expected)
    untrained("joint", retrain=False)
    assert len(pilots) == 1


def test_schedules_are_the_papers_at_the_papers_lengths(untrained):
    assert untrained("tcr", epochs=150).method.loss.squeeze_from == 80
    assert untrained("tcr", epochs=15).method.loss.squeeze_from == 8
    assert untrained("tcr", squeeze_at="none").method.loss.squeeze_from is None
    assert untrained("temporal-ensembling", epochs=300).method.loss.ramp_epochs == pytest.approx(80, abs=0.2)
    assert untrained("d2l", epochs=150).method.first_epoch == 45
    joint = untrained("joint", epochs=200, retrain=False).method.loss
    assert (joint.relabel_from, joint.window) == (70, 10)
    sop = untrained("sop", epochs=300).method.loss
    assert (sop.lr_u, sop.lr_v, sop.table.rows[0, 0]) == (1 / 128, 10 / 128, 1e-8)


def test_sops_start_in_a_short_run_leaves_many_classes_their_gradient(untrained, blobs):
    method = untrained("sop", replace(blobs()[0], num_classes=1000), epochs=5).method
    logits = torch.zeros(20, 1000, requires_grad=True)
    method.losses([logits], BATCH)[0].sum().backward()
    assert logits.grad[0, 0] < -0.9


@pytest.mark.parametrize("unlabelled", [0, 4])
def test_psdr_covers_discarded_and_unlabelled_rows(untrained, blobs, unlabelled):
    task = blobs(dropout=0.3, unlabelled=4)[0]
    run = untrained("coteaching+psdr", task, noise_rate=0.5, psdr_alpha=3)
    run.method.start_epoch(5)
    batch, extra = run.batch(torch.arange(10)), run.batch(torch.arange(56, 56 + unlabelled))
    expected = 0
    for own, peer in [run.networks, run.networks[::-1]]:
        kept = ce(peer(batch.views[0]), batch.labels).argsort()[:5]
        p, q = (own(torch.cat(views)).softmax(1) for views in zip(batch.views, extra.views, strict=True))
        expected += -p[kept, batch.labels[kept]].log().sum() / 10 + 3 * (p * (p / q).log()).sum() / len(p)
    loss = loss_of(run, batch, extra if unlabelled else None)
    assert_close(loss, expected)
    for network in run.networks:
        assert_close(gradient_of(loss, network), gradient_of(expected, network))
