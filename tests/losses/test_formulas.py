"""Each loss's value and gradient against the paper's formula, worked in numpy."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from unswayed import losses
from unswayed.errors import InputError

LABELS = np.array([0, 2, 1, 1, 0])
ROWS, CLASSES = len(LABELS), 3
ONE_HOT = np.eye(CLASSES)[LABELS]
MATRIX = np.array([[0.7, 0.3, 0.0], [0.1, 0.5, 0.4], [0.05, 0.15, 0.8]])
EPOCHS = np.random.default_rng(0).normal(0, 1.5, (6, ROWS, CLASSES))
LOGITS = EPOCHS[0]


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def ce(target, p):
    return -(target * np.log(p)).sum(1)


def at_label(p):
    return (p * ONE_HOT).sum(1)


def predicted(p):
    return np.eye(CLASSES)[p.argmax(1)]


def slope(function, point):
    nudges = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    rises = [function(point + nudge).sum() - function(point - nudge).sum() for nudge in nudges]
    return np.reshape(rises, point.shape) / 2e-6


def run(loss, logits, epoch=0):
    """Each row's loss and the gradient of their sum. Rows come in another order each epoch."""
    leaf = torch.tensor(logits, requires_grad=True)
    order = torch.tensor(np.random.default_rng(epoch).permutation(ROWS))
    loss.reduction = "none"
    loss.set_epoch(epoch)
    values = loss(leaf[order], torch.tensor(LABELS)[order], order)
    values.sum().backward()
    return values[order.argsort()].detach().numpy(), leaf.grad.numpy()


def check(loss, formula, logits=LOGITS, epoch=0):
    values, gradient = run(loss, logits, epoch)
    assert_allclose(values, formula(softmax(logits)), atol=1e-5)
    assert_allclose(gradient, slope(lambda point: formula(softmax(point)), logits), atol=1e-5)
    return gradient


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (losses.LabelLoss(), lambda p: ce(ONE_HOT, p)),
        (losses.SoftBootstrapLoss(), lambda p: ce(0.95 * ONE_HOT + 0.05 * p, p)),
        (losses.HardBootstrapLoss(), lambda p: ce(0.8 * ONE_HOT + 0.2 * predicted(p), p)),
        (losses.GCELoss(), lambda p: (1 - at_label(p) ** 0.7) / 0.7),
        (losses.GCELoss(1.0), lambda p: 1 - at_label(p)),
        (losses.SCELoss(), lambda p: 0.1 * ce(ONE_HOT, p) + ce(p, ONE_HOT.clip(np.exp(-9.21)))),
        (losses.SCELoss(6, 0.1, -4), lambda p: 6 * ce(ONE_HOT, p) + 0.1 * ce(p, ONE_HOT.clip(np.exp(-4)))),
        (losses.ForwardLoss(MATRIX), lambda p: -np.log((p * MATRIX[:, LABELS].T).sum(1))),
        (losses.BackwardLoss(MATRIX), lambda p: ce(np.linalg.inv(MATRIX)[LABELS], p)),
    ],
)
def test_losses_without_state(loss, formula):
    check(loss, formula)


def test_closed_form_gradients():
    p = softmax(LOGITS)
    entropy_slope = p * ((p * np.log(p)).sum(1, keepdims=True) - np.log(p))
    assert_allclose(run(losses.SoftBootstrapLoss(0.6), LOGITS)[1], 0.6 * (p - ONE_HOT) + 0.4 * entropy_slope)
    assert_allclose(run(losses.HardBootstrapLoss(0.0), LOGITS)[1], p - predicted(p))
    assert_allclose(run(losses.GCELoss(), LOGITS)[1], at_label(p)[:, None] ** 0.7 * (p - ONE_HOT))
    assert_allclose(run(losses.GCELoss(1e-6), LOGITS)[1], p - ONE_HOT, atol=1e-5)


@pytest.mark.parametrize(("delay", "squeeze_from"), [(1, None), (1, 0), (1, 2), (3, 1), (0, None)])
def test_tcr_aims_at_the_prediction_of_delay_epochs_ago(delay, squeeze_from):
    loss, written = losses.TCRLoss(ROWS, CLASSES, squeeze_from=squeeze_from, delay=delay), []
    for epoch, logits in enumerate(EPOCHS):
        powers = softmax(logits) ** (1.1 if squeeze_from is not None and epoch >= squeeze_from else 1)
        written.append(powers / powers.sum(1, keepdims=True))
        target = ONE_HOT if epoch < delay else 0.1 * ONE_HOT + 0.9 * written[epoch - delay]
        gradient = check(loss, lambda p, target=target: ce(target, p), logits, epoch)
        assert_allclose(gradient, softmax(logits) - target, atol=1e-6)


def test_tcr_without_delay_is_scaled_cross_entropy():
    gradient = run(losses.TCRLoss(ROWS, CLASSES, delay=0), LOGITS)[1]
    assert_allclose(gradient, 0.1 * (softmax(LOGITS) - ONE_HOT), atol=1e-7)


def test_tcr_squeeze_is_first_felt_an_epoch_after_it_starts():
    plain, squeezed = (losses.TCRLoss(ROWS, CLASSES, squeeze_from=first) for first in (None, 2))
    same = [np.array_equal(run(plain, h, e)[0], run(squeezed, h, e)[0]) for e, h in enumerate(EPOCHS[:4])]
    assert same == [True, True, True, False]


def past_average(epoch, keep):
    """The exponential average of the epochs before this one, corrected for its start at zero."""
    total = sum((1 - keep) * keep ** (epoch - 1 - past) * softmax(EPOCHS[past]) for past in range(epoch))
    return total / (1 - keep**epoch)


def test_tcr_with_averaged_memory():
    loss = losses.TCRLoss(ROWS, CLASSES, momentum=0.6)
    for epoch, logits in enumerate(EPOCHS):
        target = 0.1 * ONE_HOT + 0.9 * past_average(epoch, 0.6) if epoch else ONE_HOT
        check(loss, lambda p, target=target: ce(target, p), logits, epoch)


def test_tcr_uses_the_label_for_a_row_it_has_not_seen():
    loss = losses.TCRLoss(ROWS, CLASSES)
    loss(torch.tensor(EPOCHS[1, 3:]), torch.tensor(LABELS[3:]), torch.tensor([3, 4]))
    target = np.vstack([ONE_HOT[:3], 0.1 * ONE_HOT[3:] + 0.9 * softmax(EPOCHS[1, 3:])])
    check(loss, lambda p: ce(target, p), epoch=1)


def test_temporal_ensembling():
    loss = losses.TemporalEnsemblingLoss(ROWS, CLASSES, ramp_epochs=4)
    for epoch, logits in enumerate(EPOCHS):
        weight = 30 * np.exp(-5 * max(0, 1 - epoch / 4) ** 2) if epoch else 0
        past = past_average(epoch, 0.6) if epoch else 0
        check(loss, lambda p, w=weight, z=past: ce(ONE_HOT, p) + w * ((p - z) ** 2).mean(1), logits, epoch)


def test_elr_updates_its_average_before_using_it():
    loss, average = losses.ELRLoss(ROWS, CLASSES), 0
    for epoch, logits in enumerate(EPOCHS):
        average = 0.7 * average + 0.3 * softmax(logits)
        check(loss, lambda p, t=average: ce(ONE_HOT, p) + 3 * np.log(1 - (t * p).sum(1)), logits, epoch)


def test_joint_replaces_the_labels_with_recent_predictions():
    loss = losses.JointLoss(ROWS, CLASSES, alpha=1.2, beta=0.8, relabel_from=2, window=3)
    for epoch, logits in enumerate(EPOCHS):
        soft = softmax(EPOCHS[max(0, epoch - 3) : epoch]).mean(0) if epoch >= 2 else ONE_HOT
        check(loss, lambda p, s=soft: ce(s, p) - 1.2 * np.log(p.mean(0)).mean() + 0.8 * ce(p, p), logits, epoch)


def test_sop_descends_its_own_parameters():
    def terms(p, u, v):
        absorbed = (u**2 * ONE_HOT).clip(0, 1) - (v**2 * (1 - ONE_HOT)).clip(0, 1)
        q = (p + absorbed).clip(1e-4)
        fit = -np.log(at_label(q / q.sum(1, keepdims=True)).clip(1e-4))
        return fit, ((predicted(p) + absorbed - ONE_HOT) ** 2).sum(1)

    loss = losses.SOPLoss(ROWS, CLASSES, lr_u=0.03, lr_v=0.1, start=0.2)
    u, v = np.full((ROWS, 1), 0.2), np.full((ROWS, CLASSES), 0.2)
    for epoch, logits in enumerate(EPOCHS):
        values, gradient = run(loss, logits, epoch)
        p = softmax(logits)
        assert_allclose(values, sum(terms(p, u, v)), atol=1e-4)
        assert_allclose(gradient, slope(lambda h, u=u, v=v: terms(softmax(h), u, v)[0], logits), atol=1e-4)
        u, v = (
            u - 0.03 * slope(lambda u, p=p, v=v: sum(terms(p, u, v)), u),
            v - 0.1 * slope(lambda v, p=p, u=u: terms(p, u, v)[1], v),
        )
        assert_allclose(loss.table.rows, np.where(ONE_HOT, u, v), atol=1e-5)


def test_sop_leaves_its_tiny_start_in_half_precision():
    loss = losses.SOPLoss(1, 2).half()
    loss(torch.tensor([[0.0, 3.0]]).half(), torch.tensor([0]), torch.tensor([0]))
    assert (loss.table.rows > 1.2e-8).all()


@pytest.mark.parametrize("detach_first", [False, True])
def test_psdr(detach_first):
    first, second = (torch.tensor(logits, requires_grad=True) for logits in EPOCHS[:2])
    p, q = softmax(EPOCHS[:2])
    divergence = (p * np.log(p / q)).sum(1)
    value = losses.PSDRLoss(2.0, detach_first=detach_first)(first, second)
    value.backward()
    assert value.item() == pytest.approx(2 * divergence.mean())
    assert_allclose(losses.PSDRLoss(reduction="none")(first, second).detach(), divergence)
    assert losses.PSDRLoss(reduction="sum")(first, second).item() == pytest.approx(divergence.sum())
    assert_allclose(second.grad, 2 * (q - p) / ROWS)
    if detach_first:
        assert first.grad is None
    else:
        assert_allclose(first.grad, 2 * p * (np.log(p / q) - divergence[:, None]) / ROWS)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (MATRIX.T, "sum to 1"),
        ([[1.2, -0.2], [0, 1]], "sum to 1"),
        ([[np.nan, 1], [0, 1]], "sum to 1"),
        (MATRIX[:2], "square"),
        ([[1], [0, 1]], "square"),
        ("identity", "square"),
        ([[0.5, 0.5], [0.5, 0.5]], "no inverse"),
    ],
)
def test_bad_matrices_are_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        losses.BackwardLoss(matrix)


quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)
some_logits = arrays(np.float64, (ROWS, CLASSES), elements=st.floats(-6, 6))


@quick
@given(some_logits)
def test_backward_is_unbiased_under_the_noise(logits):
    loss = losses.BackwardLoss(MATRIX, reduction="none")
    by_given = np.stack([loss(torch.tensor(logits), torch.full((ROWS,), given)) for given in range(CLASSES)])
    assert_allclose(MATRIX @ by_given, -np.log(softmax(logits)).T, atol=1e-4)


@quick
@given(some_logits, some_logits, st.floats(-50, 50))
def test_psdr_is_a_divergence(first, second, offset):
    psdr, first = losses.PSDRLoss(reduction="none"), torch.tensor(first)
    assert (psdr(first, torch.tensor(second)) > -1e-12).all()
    assert_allclose(psdr(first, first + offset), 0, atol=1e-12)


@quick
@given(some_logits, st.floats(1, 5))
def test_squeeze_sharpens_a_distribution(logits, gamma):
    loss = losses.TCRLoss(ROWS, CLASSES, gamma=gamma, squeeze_from=0)
    run(loss, logits)
    assert_allclose(loss.table.rows.sum(1), 1, atol=1e-6)
    assert (loss.table.rows.numpy().max(1) >= softmax(logits).max(1) - 1e-6).all()
