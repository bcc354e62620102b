import numpy as np
import pytest

from unswayed.audit.belief import Belief, belief_from
from unswayed.audit.blind import blind_rate, look_flipped, tempting_share
from unswayed.audit.calibration import calibrate
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import softmax
from unswayed.audit.ranking import judge

ROWS, CLASSES = 8000, 40


@pytest.fixture
def twins():
    """Scores of a model that takes a quarter of the rows for their class's twin, at times confidently."""
    generator, truth = np.random.default_rng(0), np.arange(ROWS) % CLASSES
    scores, rows = generator.normal(size=(ROWS, CLASSES)), np.arange(ROWS)
    scores[rows, truth] += 30
    mistaken = generator.random(ROWS) < 0.25
    scores[rows, truth ^ 1] += 30 + np.where(
        mistaken, generator.uniform(0, 2, ROWS), -(generator.uniform(0, 3, ROWS) ** 2)
    )
    return scores, truth, generator.random(ROWS) < 0.2, generator


def test_a_models_errors_between_twin_classes_do_not_count_as_noise(twins):
    scores, truth, wrong, generator = twins
    evidence = Evidence((truth + wrong * generator.integers(1, CLASSES, ROWS)) % CLASSES, CLASSES)
    fitted = calibrate(scores, evidence)
    assert fitted.blind
    assert Belief.cautious(scores, evidence, fitted).noise_rate(evidence) == pytest.approx(wrong.mean(), abs=0.015)


def test_flips_to_an_unlike_class_are_not_blind(twins):
    scores, truth, wrong, _ = twins
    assert not blind_rate(scores, (truth + 7 * wrong) % CLASSES)


def test_mistakes_on_likely_classes_are_not_blind(twins):
    scores, truth, wrong, generator = twins
    likely = np.argsort(-scores, axis=1)[np.arange(ROWS), generator.integers(1, 28, ROWS)]
    assert not blind_rate(scores, np.where(wrong, likely, truth))


def test_right_labels_are_not_blind(twins):
    assert not blind_rate(*twins[:2])


def test_scattered_mistakes_cancel_and_tempting_ones_count(twins):
    scores, truth, wrong, generator = twins
    scattered = (truth + wrong * generator.integers(1, CLASSES, ROWS)) % CLASSES
    tempting = np.where(wrong, np.argsort(-scores, axis=1)[:, 2], truth)
    shares = [tempting_share(scores, labels) for labels in (scattered, tempting)]
    assert shares == pytest.approx([0, wrong.mean()], abs=0.04)
    found = belief_from(softmax(scores)[0], Evidence(tempting, CLASSES), seen=True)
    assert found.noise_rate(Evidence(tempting, CLASSES)) > 0.8 * wrong.mean()


@pytest.mark.parametrize(("rate", "sureness"), [(0, 2.5), (0, 4), (0.2, 2.5), (0.4, 2.5)])
def test_a_weak_new_networks_errors_do_not_count_as_noise(rate, sureness):
    """It is right on a half or two thirds of the rows, and errs even on its clearest fifth."""
    generator, rows = np.random.default_rng(0), 40_000
    scores = (sureness * generator.normal(size=(rows, CLASSES))).astype(np.float32)
    truth = (scores + generator.gumbel(size=scores.shape)).argmax(1)
    wrong = generator.random(rows) < rate
    evidence = Evidence((truth + wrong * generator.integers(1, CLASSES, rows)) % CLASSES, CLASSES)
    belief = belief_from(
        softmax(scores + 0.3 * np.eye(CLASSES, dtype=np.float32)[evidence.labels])[0], evidence, seen=True
    )
    assert judge(evidence, belief).noise_rate == pytest.approx(rate, abs=0.04)


def few_classes(sureness):
    generator = np.random.default_rng(0)
    scores = (sureness * generator.normal(size=(4000, 10))).astype(np.float32)
    return scores, (scores + generator.gumbel(size=scores.shape)).argmax(1), generator


@pytest.mark.parametrize(("rate", "sureness"), [(0, 1.5), (0, 3), (0.1, 1.5), (0.4, 1.5)])
def test_a_robust_network_that_is_still_weak_keeps_the_right_labels(rate, sureness):
    scores, truth, generator = few_classes(sureness)
    evidence = Evidence((truth + (generator.random(4000) < rate) * generator.integers(1, 10, 4000)) % 10, 10)
    belief = belief_from(softmax(scores)[0], evidence, seen=True, robust=True)
    assert belief.noise_rate(evidence) == pytest.approx(rate, abs=0.08)


def test_flips_stand_out_from_a_weak_networks_errors():
    scores, truth, generator = few_classes(3.5)
    assert not look_flipped(scores, truth)
    assert look_flipped(scores, (truth + (generator.random(4000) < 0.4)) % 10)
