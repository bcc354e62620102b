"""What the default says about labels in the situations that mislead such tools."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import average_precision_score

from unswayed import UnswayedClassifier
from unswayed.audit.evidence import Evidence
from unswayed.learners.first_opinion import first_opinion

KINDS = pytest.mark.parametrize("kind", ["table", "embedding"])


def clusters(sizes, gap, kind="table", seed=0):
    """Unit Gaussians whose centres lie about `gap` apart."""
    generator, truth = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    width = 8 if kind == "table" else 96
    centres = np.random.default_rng(99).normal(size=(len(sizes), width))
    if len(sizes) <= width:
        centres = np.linalg.qr(centres.T)[0].T
    centres *= gap / np.sqrt(2) / np.linalg.norm(centres, axis=1, keepdims=True)
    features = centres[truth] + generator.normal(size=(len(truth), width))
    return (features if kind == "table" else features / np.linalg.norm(features, axis=1, keepdims=True)), truth


def flipped(truth, rate, seed=1):
    generator, classes = np.random.default_rng(seed), truth.max() + 1
    return (truth + (generator.random(len(truth)) < rate) * generator.integers(1, classes, len(truth))) % classes


@KINDS
@pytest.mark.parametrize("rate", [0.1, 0.4])
def test_p_wrong_is_calibrated_and_gives_the_noise_rate(kind, rate):
    features, truth = clusters([600] * 5, 5, kind)
    labels = flipped(truth, rate)
    model = UnswayedClassifier().fit(features, labels)
    p_wrong, wrong = model.label_issues_["p_wrong"].to_numpy(), labels != truth
    assert model.noise_rate_ == pytest.approx(wrong.mean(), abs=0.03)
    assert np.abs(np.bincount((p_wrong * 9.999).astype(int), p_wrong - wrong)).sum() / len(wrong) < 0.05
    assert model.expected_precision_ == pytest.approx(wrong[model.label_issues_["flagged"]].mean(), abs=0.08)
    assert model.reliability_ == "good"


@KINDS
def test_the_noise_matrix_has_true_classes_in_its_rows(kind):
    features, truth = clusters([500] * 3, 6, kind)
    labels = np.where((truth == 0) & (np.arange(1500) % 10 < 3), 2, truth)
    matrix = UnswayedClassifier().fit(features, labels).noise_matrix_
    assert matrix == pytest.approx(np.array([[0.7, 0, 0.3], [0, 1, 0], [0, 0, 1]]), abs=0.04)


@KINDS
@pytest.mark.parametrize(("classes", "gap"), [(2, 1), (2, 2), (4, 2)])
def test_overlapping_classes_with_right_labels_get_few_flags_and_a_caution(kind, classes, gap):
    model = UnswayedClassifier().fit(*clusters([3000 // classes] * classes, gap, kind))
    assert model.label_issues_["flagged"].mean() < 0.03
    assert model.reliability_ == "overlap"


def test_an_erratic_wrapped_classifier_does_not_take_overlap_for_noise():
    model = UnswayedClassifier(estimator=RandomForestClassifier(30)).fit(*clusters([500, 500], 2))
    assert model.label_issues_["flagged"].mean() < 0.03


@KINDS
@pytest.mark.parametrize(("sizes", "gap"), [([1900, 100], 3), ([5000, 10], 6)])
def test_a_rare_class_is_neither_flagged_nor_erased(kind, sizes, gap):
    features, truth = clusters(sizes, gap, kind)
    model = UnswayedClassifier().fit(features, truth)
    assert model.label_issues_["flagged"][truth == 1].mean() <= 0.1
    assert model.label_issues_["flagged"][truth == 0].mean() <= 0.005
    new, new_truth = clusters([200, 200], gap, kind, seed=5)
    assert model.predict(new[new_truth == 1]).mean() > 0.4


@pytest.mark.parametrize(
    ("kind", "estimator", "jitter"),
    [("table", None, 0), ("embedding", None, 0), ("embedding", None, 0.005), ("table", RandomForestClassifier(30), 0)],
)
def test_copies_do_not_vouch_for_each_other(kind, estimator, jitter):
    features, truth = clusters([100] * 4, 6, kind)
    labels = flipped(truth, 0.2)
    copies = np.tile(features, (3, 1))
    copies += jitter * np.random.default_rng(0).normal(size=copies.shape)
    if jitter:
        copies /= np.linalg.norm(copies, axis=1, keepdims=True)
    flagged = UnswayedClassifier(estimator=estimator).fit(copies, np.tile(labels, 3)).label_issues_["flagged"]
    assert flagged[np.tile(labels != truth, 3)].mean() > 0.85


def test_rows_of_one_group_do_not_vouch_for_each_other():
    features, truth = clusters([40] * 3, 6)
    labels, groups = flipped(truth, 0.2), np.repeat(np.arange(120), 12)
    rows = features[groups] + 0.1 * np.random.default_rng(0).normal(size=(len(groups), 8))
    wrong = (labels != truth)[groups]
    recalls = [
        UnswayedClassifier().fit(rows, labels[groups], groups=known).label_issues_["flagged"][wrong].mean()
        for known in (None, groups)
    ]
    assert recalls[1] > 0.8 > recalls[0]


def test_a_thousand_tiny_classes_still_rank_wrong_labels_first():
    features, truth = clusters(np.random.default_rng(0).integers(3, 11, 1000), 14, "embedding")
    labels = flipped(truth, 0.1)
    issues = UnswayedClassifier(epochs=3).fit(features, labels).label_issues_
    assert average_precision_score(labels != truth, issues["p_wrong"]) > 0.9


@KINDS
@pytest.mark.parametrize(("method", "rows", "classes"), [("auto", 200, 2), ("auto", 2000, 5), ("ce", 300, 3)])
def test_inputs_without_signal_give_no_verdict(kind, method, rows, classes):
    model = UnswayedClassifier(method).fit(*clusters([rows // classes] * classes, 0, kind))
    assert model.reliability_ == "weak"
    assert not model.label_issues_["flagged"].any()


def test_refitted_clusters_do_not_find_signal_in_their_own_echo():
    generator, verdicts = np.random.default_rng(0), []
    for _ in range(40):
        features = (generator.normal(size=(200, 96)) / np.arange(1, 97) ** 0.5).astype(np.float32)
        evidence = Evidence(generator.integers(2, size=200), 2)
        verdicts.append(first_opinion(features - features.mean(0), evidence, 0, embedded=True).belief.informative)
    assert sum(verdicts) <= 1


def test_right_labels_on_digits_cost_nothing():
    features, truth = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(1).permutation(len(truth)), [1200])
    ours, plain = (UnswayedClassifier(method).fit(features[train], truth[train]) for method in ("auto", "ce"))
    assert ours.label_issues_["flagged"].mean() <= 0.01
    assert ours.score(features[test], truth[test]) >= plain.score(features[test], truth[test]) - 0.005


@pytest.mark.parametrize("rate", [0, 0.25])
@pytest.mark.parametrize("shape", ["rings", "rules"])
def test_tables_with_curved_boundaries_match_boosted_trees(shape, rate):
    features = np.random.default_rng(0).normal(size=(5000, 12))
    truth = ((features[:, 0] > 0.3) ^ (features[:, 1] > -0.5) ^ (features[:, 2] > 1)).astype(int)
    if shape == "rings":
        features[:, :2], truth = make_circles(5000, noise=0.1, factor=0.5, random_state=0)
    labels = flipped(truth[:3000], rate)
    ours, trees = (
        model.fit(features[:3000], labels) for model in (UnswayedClassifier(), HistGradientBoostingClassifier())
    )
    assert ours.score(features[3000:], truth[3000:]) >= trees.score(features[3000:], truth[3000:]) - 0.01
    assert ours.noise_rate_ == pytest.approx(rate, abs=0.03)


@KINDS
def test_unlabelled_rows_get_suggestions_and_no_flags(kind):
    features, truth = clusters([300] * 3, 6, kind)
    known = np.arange(900) % 10 == 0
    issues = UnswayedClassifier().fit(features, np.where(known, flipped(truth, 0.1), np.nan)).label_issues_[~known]
    assert (issues["suggested"] == truth[~known]).mean() > 0.93
    assert issues["p_wrong"].isna().all() and issues["given"].isna().all() and not issues["flagged"].any()


def test_trusted_rows_are_never_flagged():
    features, truth = clusters([200] * 3, 6)
    labels, trusted = flipped(truth, 0.2), np.arange(600) % 20 == 0
    issues = UnswayedClassifier().fit(features, labels, trusted=trusted).label_issues_
    assert (labels != truth)[trusted].any()
    assert not issues["flagged"][trusted].any() and (issues["p_wrong"][trusted] == 0).all()
    assert (issues["suggested"][trusted] == labels[trusted]).all()


def test_trusted_rows_show_noise_that_the_labels_alone_hide():
    trusted, errors = np.arange(3000) % 3 == 0, []
    for seed in range(4):
        features, truth = clusters([1500] * 2, 1.5, seed=seed)
        labels = np.where(trusted, truth, flipped(truth, 0.25, seed + 10))
        models = [UnswayedClassifier(epochs=3).fit(features, labels, trusted=known) for known in (trusted, None)]
        errors.append([abs(model.noise_rate_ - (labels != truth).mean()) for model in models])
    with_trust, without = np.mean(errors, 0)
    assert with_trust < min(0.04, without / 2)


def test_votes_beat_their_majority():
    features, truth = clusters([300] * 4, 2.5)
    votes = np.stack([flipped(truth, 0.4, seed) for seed in range(3)], 1)
    majority = np.array([max(row, key=list(row).count) for row in votes])
    fits = [UnswayedClassifier().fit(features, majority, votes=given).label_issues_ for given in (votes, None)]
    precisions = [average_precision_score(majority != truth, issues["p_wrong"]) for issues in fits]
    assert precisions[0] > precisions[1] + 0.02
    assert (fits[0]["suggested"] == truth).mean() > (majority == truth).mean() + 0.1


@pytest.mark.parametrize("seed", range(4))
def test_a_small_plain_table_does_not_lose_to_its_idle_columns(seed):
    generator, truth = np.random.default_rng(seed), np.arange(1240) % 3
    features = generator.normal(size=(1240, 10)) + np.eye(2, 10)[0] * 4 * truth[:, None]
    features[:, 1] += 6 * (truth == 1)
    model = UnswayedClassifier(random_state=seed).fit(features[:240], flipped(truth[:240], 0.15, seed))
    assert model.score(features[240:], truth[240:]) > 0.975
