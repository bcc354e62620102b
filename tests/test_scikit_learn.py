"""The estimator among scikit-learn's tools."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from unswayed import InputError, UnswayedClassifier
from unswayed.data.weights import order_by_content

TRUTH = np.arange(150) % 3
FEATURES = 6 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(150, 3))
WRONG = np.arange(150) % 10 == 4
LABELS = (TRUTH + WRONG) % 3


def quick(**options):
    return UnswayedClassifier(epochs=10, **options)


@parametrize_with_checks([UnswayedClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_with_sparse_features_and_weights(toy):
    pipeline = make_pipeline(TfidfVectorizer(), quick())
    search = GridSearchCV(pipeline, {"unswayedclassifier__method": ["auto", "gce"]}, cv=2, error_score="raise")
    search.fit(toy.texts(), toy.labels(60, wrong=(7,)), unswayedclassifier__sample_weight=np.linspace(0.5, 2, 60))
    assert search.score(toy.texts(30, seed=1), toy.labels(30)) == 1
    assert search.best_estimator_[-1].label_issues_["p_wrong"].idxmax() == 7


def test_a_frame_with_text_and_categories_cross_validates_and_pickles(toy, backbones, tmp_path):
    frame = toy.table(60).assign(text=toy.texts()).astype({"shade": "category"})
    labels, encoder = frame.pop("label"), shutil.copytree(backbones.english, tmp_path / "encoder")
    assert cross_val_score(quick(), frame, labels, cv=2).min() > 0.9
    model = quick(backbone=str(encoder)).fit(frame, labels)
    pickled = pickle.dumps(model)
    assert (pickle.loads(pickled).predict_proba(frame) == model.predict_proba(frame)).all()
    shutil.copy(backbones.multilingual / "model.safetensors", encoder)
    with pytest.raises(InputError, match="not the one"):
        pickle.loads(pickled)


def test_the_order_of_the_rows_changes_nothing():
    order = np.random.default_rng(1).permutation(150)
    plain, shuffled = quick().fit(FEATURES, LABELS), quick().fit(FEATURES[order], LABELS[order])
    assert (plain.predict_proba(FEATURES) == shuffled.predict_proba(FEATURES)).all()
    assert (plain.label_issues_.to_numpy()[order] == shuffled.label_issues_.to_numpy()).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(arrays(float, (9, 3), elements=st.sampled_from([0.0, -0.0, 1.0, 2.0, -1.5])), st.permutations(range(9)))
def test_the_order_by_content_is_the_same_from_any_order_and_form(matrix, shuffle):
    labels, ones = np.arange(9) % 2, np.ones(9)
    first = order_by_content(matrix, labels, ones)
    second = np.array(shuffle)[order_by_content(sparse.csr_array(matrix[shuffle]), labels[shuffle], ones)]
    assert (matrix[first] == matrix[second]).all() and (labels[first] == labels[second]).all()


@pytest.mark.parametrize("inner", [None, LogisticRegression()])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_row_of_weight_zero_is_judged_and_not_learned_from(inner, form):
    kept = np.arange(150) < 120
    weighted = quick(estimator=inner).fit(form(FEATURES), LABELS, kept)
    without = quick(estimator=inner).fit(form(FEATURES[kept]), LABELS[kept])
    assert weighted.predict_proba(form(FEATURES)) == pytest.approx(without.predict_proba(form(FEATURES)), abs=1e-9)
    assert weighted.label_issues_["flagged"].tolist() == WRONG.tolist()


@pytest.mark.parametrize("inner", [None, LogisticRegression(), make_pipeline(StandardScaler(), LogisticRegression())])
@pytest.mark.parametrize("weight", [5, 7.5])
def test_weights_move_the_boundary(inner, weight):
    labels = np.arange(400) % 2
    features = 1.5 * labels[:, None] + np.random.default_rng(0).normal(size=(400, 1))
    shares = [
        quick(estimator=inner).fit(features, labels, weights).predict(features).mean()
        for weights in (None, np.where(labels, weight, 1))
    ]
    assert shares[1] > shares[0] + 0.1


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (quick(), -np.ones(150), "at least 0"),
        (quick(), np.full(150, np.nan), "finite"),
        (quick(), ["heavy"] * 150, "numbers"),
        (quick(), np.ones(3), "each of 150 rows"),
        (quick(), LABELS == 0, "fewer than two classes"),
        (quick(estimator=KNeighborsClassifier()), np.full(150, 0.5), "takes no sample_weight"),
    ],
)
def test_bad_weights_are_named(model, weights, message):
    with pytest.raises(InputError, match=message):
        model.fit(FEATURES, LABELS, weights)


def test_the_score_is_weighted_and_passes_over_unlabelled_rows():
    model = quick().fit(FEATURES, LABELS)
    assert model.score(FEATURES[:4], [0, 0, None, 7], sample_weight=[3, 1, 5, 2]) == pytest.approx(3 / 6)
