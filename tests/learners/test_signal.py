import numpy as np
import pytest
from sklearn.datasets import load_digits

from unswayed.audit.evidence import Evidence
from unswayed.encoders.raw import Pixels
from unswayed.learners import ScratchLearner, signal
from unswayed.methods import MethodChoice
from unswayed.settings import Settings

DIGITS = load_digits(n_class=3)
PIXELS = (15 * DIGITS.images[:160, None]).astype(np.uint8).repeat(3, 1)


def verdict(labels):
    learner = ScratchLearner(Settings(train="scratch", epochs=12), Pixels("image", 8))
    return learner.fit(PIXELS, Evidence(labels, 3), learner.adapted(MethodChoice.parse("auto")), 0).verdict


@pytest.mark.parametrize("seed", [0, 1])
def test_a_new_network_does_not_judge_labels_that_are_chance(seed):
    found = verdict(np.random.default_rng(seed).integers(3, size=160))
    assert (found.reliability, found.flagged.sum()) == ("weak", 0)


def test_signal_that_the_first_epoch_misses_is_found_on_hidden_rows(monkeypatch):
    monkeypatch.setattr(signal, "_CLEAR_DEVIATIONS", 1000)
    wrong = np.arange(160) % 7 == 0
    found = verdict((DIGITS.target[:160] + wrong) % 3)
    assert found.flagged[wrong].mean() > 0.7 > 0.05 > found.flagged[~wrong].mean()


def test_plain_signal_costs_no_more_training(monkeypatch):
    monkeypatch.setattr(signal, "train", lambda *_: pytest.fail("trained again"))
    assert verdict(DIGITS.target[:160]).reliability == "good"
