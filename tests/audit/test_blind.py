import numpy as np
import pytest

from unswayed.audit.belief import Belief
from unswayed.audit.blind import noise_is_blind
from unswayed.audit.calibration import calibrate
from unswayed.audit.evidence import Evidence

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
    assert not noise_is_blind(scores, (truth + 7 * wrong) % CLASSES)


def test_mistakes_on_likely_classes_are_not_blind(twins):
    scores, truth, wrong, generator = twins
    likely = np.argsort(-scores, axis=1)[np.arange(ROWS), generator.integers(1, 28, ROWS)]
    assert not noise_is_blind(scores, np.where(wrong, likely, truth))


def test_right_labels_are_not_blind(twins):
    assert not noise_is_blind(*twins[:2])
