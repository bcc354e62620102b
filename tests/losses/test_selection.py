"""The losses that choose rows, and those that estimate the noise."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax
from torch import nn
from torch.testing import assert_close

from unswayed.errors import InputError
from unswayed.losses import AutoLoss, CoTeachingLoss, DecouplingLoss, LabelLoss, MentorNetLoss
from unswayed.losses.record import Record

PAIR = 2 * torch.randn(2, 20, 3, generator=torch.Generator().manual_seed(0))
LABELS, INDEX = torch.arange(20) % 3, torch.arange(20).flip(0)
CE = -log_softmax(PAIR.numpy(), 2)[:, np.arange(20), LABELS]
PAIRED = {
    "coteaching": lambda **common: CoTeachingLoss(20, 3, 0.4, 1, **common),
    "decoupling": lambda **common: DecouplingLoss(1, **common),
}
paired = pytest.mark.parametrize("build", PAIRED.values(), ids=PAIRED)


def at(epoch, loss):
    loss.set_epoch(epoch)
    return loss


@pytest.mark.parametrize(("epoch", "kept"), [(0, 20), (5, 16), (10, 12), (30, 12)])
def test_coteaching_keeps_the_peers_smallest_losses(epoch, kept):
    chosen = np.sort(CE, 1)[:, kept - 1, None] >= CE
    found = at(epoch, CoTeachingLoss(20, 3, 0.4, reduction="none"))(tuple(PAIR), LABELS)
    np.testing.assert_allclose(found, CE * chosen[::-1], atol=1e-6)


def test_decoupling_takes_the_mean_over_disputed_rows():
    disputed = (PAIR[0].argmax(1) != PAIR[1].argmax(1)).numpy()
    assert at(0, DecouplingLoss(1))(PAIR, LABELS) == pytest.approx(CE.mean(1).sum(), rel=1e-5)
    assert at(1, DecouplingLoss(1))(PAIR, LABELS) == pytest.approx(CE[:, disputed].mean(1).sum(), rel=1e-5)


@paired
def test_two_networks_follow_torchs_conventions(build):
    rows, weight = at(1, build(reduction="none"))(PAIR, LABELS), torch.tensor([0.5, 2.0, 3.0])
    assert_close(at(1, build(reduction="sum"))(PAIR, LABELS), rows.sum())
    assert_close(at(1, build(weight=weight))(PAIR, LABELS), rows.sum(0) @ weight[LABELS] / weight[LABELS].sum())
    ignoring = at(1, build())(PAIR, LABELS.masked_fill(INDEX < 7, -100))
    assert_close(ignoring, at(1, build())(PAIR[:, :13], LABELS[:13]))
    assert at(1, build()).eval()(PAIR, LABELS) == pytest.approx(CE.mean(1).sum(), rel=1e-5)
    assert at(1, build()).bfloat16()(PAIR.bfloat16(), LABELS).dtype == torch.float32
    resumed = build()
    resumed.load_state_dict(at(1, build()).state_dict())
    assert_close(resumed(PAIR, LABELS), rows.mean(1).sum())
    with pytest.raises(InputError, match="two networks' logits"):
        resumed(PAIR[0], LABELS)


@pytest.mark.parametrize("build", [*PAIRED.values(), lambda: MentorNetLoss(select_from=1)])
@pytest.mark.parametrize("labels", [LABELS, (LABELS + 1) % 3, torch.full((20,), -100), LABELS[:1]])
def test_an_all_clean_all_noisy_or_empty_selection_stays_finite(build, labels):
    loss, logits = at(1, build()), (1e4 * torch.eye(3)[LABELS[: len(labels)]]).requires_grad_()
    value = loss(logits if isinstance(loss, MentorNetLoss) else (logits, logits), labels)
    value.backward()
    assert value.isfinite() and logits.grad.isfinite().all()
    assert all(state.isfinite().all() for state in loss.state_dict().values())


def test_the_mentor_keeps_rows_under_a_running_percentile():
    torch.manual_seed(0)
    loss, threshold = MentorNetLoss(0.6, select_from=1, soften_from=2, reduction="none"), 0
    logits, labels = 2 * torch.randn(4000, 3), torch.arange(4000) % 3
    plain = -log_softmax(logits.numpy(), 1)[np.arange(4000), labels]
    for epoch, dropped in enumerate([0.5, 0.05, 0.05]):
        found = at(epoch, loss)(logits, labels.masked_fill(labels == 2, -100)).numpy()
        threshold = (threshold + np.percentile(plain[labels != 2], 60)) / 2
        weights = [1, plain <= threshold, (1 - plain + threshold).clip(0, 1)][epoch]
        expected = plain * weights * (labels != 2).numpy()
        np.testing.assert_allclose(found[found > 0], expected[found > 0], atol=1e-4)
        assert (found[expected > 0] == 0).mean() == pytest.approx(dropped, abs=0.03)
    np.testing.assert_allclose(loss.eval()(logits, labels), plain, atol=1e-5)
    assert loss.threshold == pytest.approx(threshold, rel=1e-5)


def test_the_record_is_the_mean_from_the_second_visit_on():
    record, epochs = Record(21, 3), torch.randn(4, 20, 3, generator=torch.Generator().manual_seed(1))
    for logits in epochs:
        record(logits, LABELS.masked_fill(INDEX == 0, -100), INDEX)
    record(torch.full((20, 3), torch.inf), LABELS, INDEX)
    with torch.no_grad():
        record(PAIR[0], LABELS, INDEX + 100)
    np.testing.assert_allclose(record.probabilities[INDEX], softmax(epochs[1:].numpy(), 2).mean(0), atol=1e-6)
    assert record.labels.tolist() == [-1, *LABELS.flip(0)[1:].tolist(), -1]
    assert record.visits.tolist() == [4] * 20 + [0]
    with torch.no_grad():
        record(PAIR[0].clone().requires_grad_(), LABELS, INDEX)
    assert record.visits[0] == 5


def test_a_compiled_step_with_a_record_and_a_selection():
    def state_after(wrap):
        parts = nn.ModuleList([Record(20, 3, (2,)), at(1, CoTeachingLoss(20, 3, 0.4, 1))])
        step = wrap(lambda logits: (parts[0](logits[0], LABELS, INDEX), parts[1](logits, LABELS))[1])
        return [step(scale * PAIR) for scale in (1, 2, 3)], parts.state_dict()

    assert_close(state_after(torch.compile(backend="eager", fullgraph=True)), state_after(lambda step: step))


def noisy_blobs(rate):
    generator, truth = torch.Generator().manual_seed(0), torch.arange(900) % 3
    features = torch.randn(900, 40, generator=generator) + 4 * torch.eye(3, 40)[truth]
    wrong = torch.rand(900, generator=generator) < rate
    return features, (truth + wrong * torch.randint(1, 3, (900,), generator=generator)) % 3, truth


def train(loss, features, labels, networks=1, epochs=20):
    torch.manual_seed(0)
    models = nn.ModuleList(nn.Sequential(nn.Linear(40, 64), nn.ReLU(), nn.Linear(64, 3)) for _ in range(networks))
    optimiser = torch.optim.Adam(models.parameters(), 0.003)
    for epoch in range(epochs):
        loss.set_epoch(epoch)
        for index in torch.randperm(len(labels)).split(64):
            optimiser.zero_grad()
            loss(torch.stack([model(features[index]) for model in models]).squeeze(0), labels[index], index).backward()
            optimiser.step()
    return models[0](features).argmax(1)


@pytest.mark.parametrize("rate", [0, 0.3])
def test_coteaching_estimates_a_rate_that_is_not_given(rate):
    features, labels, truth = noisy_blobs(rate)
    loss, resumed = CoTeachingLoss(900, 3, ramp_epochs=3), CoTeachingLoss(900, 3, ramp_epochs=3)
    train(loss, features, labels, networks=2, epochs=5)
    assert loss.noise_rate == pytest.approx((labels != truth).float().mean().item(), abs=0.05)
    resumed.load_state_dict(loss.state_dict())
    assert at(4, resumed).noise_rate == loss.noise_rate


@pytest.mark.parametrize("rate", [0, 0.3])
def test_auto_measures_the_noise_and_does_not_memorise_it(rate):
    features, labels, truth = noisy_blobs(rate)
    loss = AutoLoss(900, 3, epochs=20)
    robust, plain = ((train(one, features, labels) == truth).float().mean() for one in (loss, LabelLoss()))
    assert robust > max(0.92, plain + (0.05 if rate else -0.01))
    assert 1 - loss.noise_matrix.diagonal().mean() == pytest.approx(rate, abs=0.1)


@pytest.mark.parametrize(("epochs", "weights"), [(18, [0, 1]), (36, [0.5, 0.5]), (72, [0.75, 0.25])])
def test_a_longer_run_of_auto_averages_more_predictions(epochs, weights):
    loss = AutoLoss(20, 3, epochs, gamma=2, reduction="none")
    for epoch, logits in enumerate([3 * PAIR[1], *PAIR]):
        loss.set_epoch(epoch)
        loss(logits, LABELS, INDEX)
    target = np.average(softmax(PAIR.numpy(), 2), 0, weights) ** 2
    expected = -(target * log_softmax(PAIR[0].numpy(), 1)).sum(1) / target.sum(1)
    loss._log_by_label.rows.zero_()
    np.testing.assert_allclose(loss(PAIR[0], LABELS, INDEX), expected, atol=1e-5)


def test_autos_target_is_bayes_rule_on_the_last_prediction():
    loss, matrix = AutoLoss(20, 3, 100, gamma=2, reduction="none"), [[0.7, 0.2, 0.1], [0.1, 0.5, 0.4], [0.1, 0.1, 0.8]]
    np.testing.assert_allclose(loss(PAIR[0], LABELS, INDEX), CE[0], atol=1e-5)
    loss._log_by_label.rows = torch.tensor(matrix).T.log()
    target = softmax(PAIR[0].numpy(), 1) ** 2 * np.array(matrix)[:, LABELS].T
    expected = -(target * log_softmax(PAIR[1].numpy(), 1)).sum(1) / target.sum(1)
    np.testing.assert_allclose(loss(PAIR[1], LABELS, INDEX), expected, atol=1e-5)
