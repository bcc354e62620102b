import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import softmax as reference_softmax

from unswayed.audit import calibration
from unswayed.audit.belief import Belief, belief_from, tempted
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import fitted_matrix, posterior, softmax, with_rates
from unswayed.audit.ranking import best_flags, judge

MATRIX = np.array([[0.7, 0.3, 0.0], [0.1, 0.8, 0.1], [0.05, 0.0, 0.95]])
seeded = settings(derandomize=True, max_examples=30, deadline=None)


def draw(probabilities, generator):
    return (probabilities.cumsum(1) > generator.random((len(probabilities), 1))).argmax(1)


def simulated(rows=8000, scale=4.0, matrix=MATRIX):
    """Scores that are exactly right, and labels that pass through `matrix`."""
    generator = np.random.default_rng(0)
    scores = (scale * generator.normal(size=(rows, 3))).astype(np.float32)
    truth = draw(reference_softmax(scores, 1), generator)
    return scores, truth, Evidence(draw(matrix[truth], generator), 3)


def test_softmax_matches_scipy():
    scores = np.random.default_rng(0).normal(size=(20, 4)) * 5
    probabilities, normalisers = softmax(scores)
    assert probabilities == pytest.approx(reference_softmax(scores, 1))
    assert normalisers == pytest.approx(np.log(np.exp(scores).sum(1)))


def test_posterior_is_bayes_rule_for_each_kind_of_evidence():
    prior = np.array([0.5, 0.3, 0.2])
    votes = np.array([[0, 0, 0], [0, 0, 0], [0, 0, 0], [3, 1, 0]], np.float32)
    evidence = Evidence(np.array([0, -1, 2, 0]), 3, np.array([False, False, True, False]), votes)
    by_votes = [0.5 * 0.7**3 * 0.3, 0.3 * 0.1**3 * 0.8, 0]
    expected = np.array([[0.5 * 0.7, 0.3 * 0.1, 0.2 * 0.05], prior, [0, 0, 1], by_votes])
    found = posterior(np.log(np.tile(prior, (4, 1))), evidence, MATRIX)
    assert found == pytest.approx(expected / expected.sum(1, keepdims=True), abs=1e-5)


def test_with_rates_keeps_where_errors_go():
    expected = np.array([[0.9, 0.1, 0], [0.25, 0.5, 0.25], [0, 0, 1]])
    assert with_rates(MATRIX, np.array([0.1, 0.5, 0])) == pytest.approx(expected)


def test_the_fitted_matrix_is_the_one_that_made_the_labels():
    scores, _, evidence = simulated()
    assert fitted_matrix(scores, evidence, 30) == pytest.approx(MATRIX, abs=0.03)


def test_calibration_recovers_sharpness_bias_and_noise():
    scores, _, evidence = simulated()
    fitted = calibration.calibrate(2 * scores + np.float32([1, 0, -1]), evidence)
    assert fitted.sharpness == pytest.approx(0.5, rel=0.15)
    assert fitted.bias - fitted.bias.mean() == pytest.approx([-0.5, 0, 0.5], abs=0.2)
    assert fitted.matrix == pytest.approx(MATRIX, abs=0.035)


def test_calibration_blames_no_noise_for_doubt():
    scores, _, evidence = simulated(scale=1.0, matrix=np.eye(3))
    assert calibration.calibrate(scores, evidence).matrix.diagonal().mean() > 0.97


def test_the_calibration_gradient_matches_finite_differences():
    scores, truth, evidence = simulated(60)
    trusted = np.arange(60) < 10
    votes = np.random.default_rng(0).integers(0, 2, (60, 3))
    evidence = Evidence(np.where(trusted, truth, evidence.labels), 3, trusted, votes, weights=1.0 + truth)
    arguments = scores, evidence, calibration._likelihood_of_errors(evidence, MATRIX + 0.01)
    point = np.array([-0.3, -1.0, 0.2, -0.1, 0.3, -1.5, -0.5, -2.0])

    def cost(at):
        return calibration._cost(at, *arguments)[0]

    central = (approx_fprime(point, cost, 0.01) + approx_fprime(point, cost, -0.01)) / 2
    assert calibration._cost(point, *arguments)[1] == pytest.approx(central, abs=0.02)


def test_only_mistakes_that_follow_the_input_count_as_tempted():
    scores, _, _ = simulated()
    generator, best = np.random.default_rng(1), scores.argmax(1)
    blind = draw(MATRIX[best], generator)
    misled = draw(reference_softmax(scores / 3, 1), generator)
    assert [tempted(scores, Evidence(labels, scores.shape[1])) for labels in (blind, misled, best)] == [0, 1, 0]


def test_too_few_mistakes_leave_the_presumption_standing():
    scores, _, _ = simulated(60)
    for labels in scores.argmax(1), draw(MATRIX[scores.argmax(1)], np.random.default_rng(1)):
        assert [tempted(scores, Evidence(labels, 3), presumed=presumed) for presumed in (False, True)] == [0, 1]


@pytest.mark.parametrize("lean", [0, 1])
def test_a_network_that_saw_its_labels_gives_their_rate_whether_or_not_it_leans_toward_them(lean):
    """The bold reading alone is 0.04 too high without a lean, and the cautious one 0.03 too low with it."""
    scores, truth, evidence = simulated(30_000, 5.0)
    belief = belief_from(reference_softmax(scores + lean * np.eye(3)[evidence.labels], 1), evidence, seen=True)
    assert judge(evidence, belief).noise_rate == pytest.approx((evidence.labels != truth).mean(), abs=0.015)


def test_a_verdict_worked_by_hand():
    scores = np.log(np.array([[0.9, 0.1], [0.9, 0.1], [0.2, 0.8]], np.float32))
    verdict = judge(Evidence(np.array([0, 1, -1]), 2), Belief(scores, np.array([[0.8, 0.2], [0.4, 0.6]]), 0.0))
    assert verdict.p_wrong == pytest.approx([0.04 / 0.76, 0.18 / 0.24, math.nan], nan_ok=True)
    assert verdict.suggested.tolist() == [0, 0, 1]
    assert verdict.flagged.tolist() == [False, True, False]
    assert verdict.joint == pytest.approx(np.array([[0.72 / 0.76, 0.75], [0.04 / 0.76, 0.25]]))
    assert verdict.expected_precision == pytest.approx(0.75)


def test_a_least_rate_raises_p_wrong_and_keeps_the_order():
    scores, _, evidence = simulated(500)
    plain, raised = (judge(evidence, Belief(scores, MATRIX + 0.01, 0.0, least_rate=rate)) for rate in (0, 0.3))
    assert plain.noise_rate < 0.25
    assert raised.noise_rate == pytest.approx(0.3, abs=1e-3)
    assert (np.diff(raised.p_wrong[np.argsort(plain.p_wrong)]) > -1e-6).all()


@seeded
@given(st.lists(st.floats(0.3, 1), min_size=1, max_size=12, unique=True))
def test_no_other_cut_has_a_higher_expected_f1(values):
    p_wrong = np.array(values)

    def expected_f1(flags):
        return 2 * p_wrong[flags].sum() / (flags.sum() + p_wrong.sum())

    assert expected_f1(best_flags(p_wrong)) == pytest.approx(max(expected_f1(p_wrong >= cut) for cut in values))


@seeded
@given(st.integers(0, 10**6), st.integers(2, 6), st.floats(0, 0.9))
def test_every_verdict_is_coherent(seed, classes, least_rate):
    generator = np.random.default_rng(seed)
    labels = np.concatenate([[0], generator.integers(-1, classes, 40)])
    evidence = Evidence(labels, classes, (generator.random(41) < 0.2) & (labels >= 0))
    scores = (30 * generator.normal(size=(41, classes))).astype(np.float32)
    matrix = generator.dirichlet(np.ones(classes), classes)
    verdict = judge(evidence, Belief(scores, matrix, 0.0, least_rate=least_rate))
    assert (np.isnan(verdict.p_wrong) == (labels < 0)).all()
    assert ((verdict.p_wrong >= 0) & (verdict.p_wrong <= 1))[labels >= 0].all()
    assert (verdict.suggested != labels)[verdict.flagged].all()
    assert (verdict.suggested == labels)[evidence.trusted].all()
    assert not verdict.flagged[evidence.trusted | (labels < 0)].any()
    assert verdict.joint.sum(0) == pytest.approx(np.bincount(labels[labels >= 0], minlength=classes), abs=1e-3)


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=60), st.integers(2, 5))
def test_folds_keep_groups_whole_and_spread_each_class(rows, count):
    labels, groups = np.array(rows).T
    grouped, free = Evidence(labels, 4, groups=groups).folds(count, 0), Evidence(labels, 4).folds(count, 0)
    assert all(len(set(grouped[groups == group])) == 1 for group in groups)
    assert all(np.ptp(np.bincount(free[labels == label], minlength=count)) <= 1 for label in labels)
