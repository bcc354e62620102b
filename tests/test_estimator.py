import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from unswayed import InputError, UnswayedClassifier, rank_labels
from unswayed.methods import METHODS

TRUTH = np.arange(150) % 3
FEATURES = 6 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(150, 3))
WRONG = np.arange(150) % 10 == 4
LABELS = (TRUTH + WRONG) % 3


def quick(*arguments, **options):
    return UnswayedClassifier(*arguments, epochs=15, **options)


@pytest.mark.parametrize("names", [["007", "NA", "None"], [1, 5, 90], [0.5, 1.0, 2.5]])
def test_labels_come_back_as_typed(names):
    model = quick().fit(FEATURES, [names[label] for label in LABELS])
    assert model.classes_.tolist() == names
    assert [type(label) for label in model.predict(FEATURES[:3]).tolist()] == [type(name) for name in names]
    assert model.label_issues_["suggested"].tolist() == [names[label] for label in TRUTH]
    assert model.label_issues_["flagged"].tolist() == WRONG.tolist()


def test_booleans_stay_booleans():
    assert quick().fit(FEATURES, TRUTH == 0).predict(FEATURES[:2]).tolist() == [True, False]


def test_a_data_frame_keeps_its_index_and_may_be_reordered(toy):
    frame = toy.table(wrong=(4, 50)).set_index(pd.Index(np.arange(90)[::-1] * 2))
    model = quick().fit(frame.drop(columns="label"), frame["label"])
    assert list(model.label_issues_) == ["given", "suggested", "p_wrong", "flagged"]
    assert model.label_issues_.index.equals(frame.index)
    assert model.label_issues_.nlargest(2, "p_wrong").index.sort_values().equals(frame.index[[50, 4]])
    assert model.predict(frame[["shade", "height", "width"]]).tolist() == toy.labels(90)
    with pytest.raises(InputError, match="height"):
        model.predict(frame[["shade", "width"]])


def test_a_list_of_texts(toy, backbones):
    model = quick().fit(toy.texts(), toy.labels(60))
    assert model.score(toy.texts(30, seed=1), toy.labels(30)) > 0.9


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist])
def test_other_forms_of_one_matrix_give_its_result(form):
    expected = quick().fit(FEATURES, LABELS).predict_proba(FEATURES)
    assert quick().fit(form(FEATURES), LABELS).predict_proba(form(FEATURES)) == pytest.approx(expected, abs=1e-3)


def test_a_second_fit_equals_a_fresh_one_and_changes_no_input(toy):
    features, frame = FEATURES.astype(np.float32), toy.table()
    used = quick().fit(frame.drop(columns="label"), frame["label"]).fit(features, LABELS)
    fresh = quick().fit(features, LABELS)
    pd.testing.assert_frame_equal(used.label_issues_, fresh.label_issues_, check_exact=True)
    assert (used.predict_proba(features) == fresh.predict_proba(features)).all()
    assert (features == FEATURES.astype(np.float32)).all()
    assert not quick(random_state=1).fit(features, LABELS).label_issues_.equals(fresh.label_issues_)


def test_it_pickles_and_cross_validates():
    model = quick().fit(FEATURES, LABELS)
    assert (pickle.loads(pickle.dumps(model)).predict_proba(FEATURES) == model.predict_proba(FEATURES)).all()
    assert cross_val_score(quick(), FEATURES, TRUTH, cv=2).min() > 0.95


@pytest.mark.parametrize("method", [name + suffix for name in METHODS for suffix in ("", "+psdr")])
def test_every_method_learns_and_finds_the_wrong_labels(method):
    model = UnswayedClassifier(method, epochs=10).fit(FEATURES[:57], LABELS[:57], trusted=np.arange(57) % 10 < 2)
    assert model.score(FEATURES[57:], TRUTH[57:]) > 0.9
    assert WRONG[model.label_issues_.nlargest(6, "p_wrong").index].mean() > 0.8


@pytest.mark.parametrize("rows", [3, 4, 12])
def test_a_handful_of_rows_is_learned_as_labelled(rows):
    labels = np.arange(rows) % 2
    features = labels[:, None] + np.random.default_rng(0).normal(0, 0.01, (rows, 2))
    assert UnswayedClassifier().fit(features, labels).predict(features).tolist() == labels.tolist()


@pytest.mark.parametrize("inner", [RandomForestClassifier(30), KNeighborsClassifier(3), LogisticRegression()])
def test_any_classifier_can_be_made_robust(inner):
    model = UnswayedClassifier(estimator=inner).fit(FEATURES, LABELS)
    assert model.label_issues_["flagged"][WRONG].mean() > 0.9
    assert model.score(FEATURES, TRUTH) > 0.98
    assert not hasattr(inner, "classes_")


def test_a_wrapped_pipeline_gets_its_input_untouched(toy):
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression())
    model = UnswayedClassifier(estimator=pipeline).fit(toy.texts(), toy.labels(60, wrong=(7, 20)))
    assert set(model.label_issues_.nlargest(2, "p_wrong").index) == {7, 20}
    assert model.predict(toy.texts(6, seed=1)).tolist() == toy.labels(6)


@pytest.mark.parametrize(
    ("model", "labels", "extra", "message"),
    [
        (quick("tcrr"), LABELS, {}, "Did you mean 'tcr'"),
        (quick(), LABELS[1:], {}, "150 rows and y has 149"),
        (quick(), 0 * LABELS, {}, "only one class"),
        (quick(), FEATURES[:, 0], {}, "regression"),
        (quick(), LABELS, {"trusted": [True]}, "1 rows of trusted"),
        (quick(estimator=LinearSVC()), LABELS, {}, "no predict_proba"),
        (quick("tcr", estimator=LogisticRegression()), LABELS, {}, "Leave it at 'auto'"),
    ],
)
def test_bad_input_is_refused_by_its_cause(model, labels, extra, message):
    with pytest.raises(InputError, match=message):
        model.fit(FEATURES, labels, **extra)


def test_rank_labels_gives_the_same_table_from_probabilities():
    names, probabilities = np.array(["a", "b", "c"]), softmax(FEATURES, 1)
    labels = pd.Series(names[LABELS], index=np.arange(150) + 7)
    table = rank_labels(labels, probabilities)
    assert table.index.equals(labels.index)
    assert table["flagged"].tolist() == WRONG.tolist()
    assert table["suggested"].tolist() == names[TRUTH].tolist()
    assert table.attrs["noise_rate"] == pytest.approx(0.1, abs=0.01)
    reordered = rank_labels(labels, pd.DataFrame(probabilities, columns=names)[["c", "a", "b"]])
    assert reordered["p_wrong"].to_numpy() == pytest.approx(table["p_wrong"].to_numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("probabilities", "message"),
    [(FEATURES, "softmax"), (softmax(FEATURES, 1)[1:], "shape"), (softmax(FEATURES[:, :2], 1), "classes=")],
)
def test_rank_labels_refuses_what_is_not_probabilities_of_these_labels(probabilities, message):
    with pytest.raises(InputError, match=message):
        rank_labels(LABELS, probabilities)
