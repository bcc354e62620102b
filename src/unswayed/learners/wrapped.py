"""Any scikit-learn classifier with `predict_proba`, made robust."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from unswayed.audit.belief import belief_from
from unswayed.audit.calibration import calibrate
from unswayed.audit.clusters import fit_clusters
from unswayed.audit.duplicates import apart, copy_groups, looks_embedded
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import logarithm, softmax
from unswayed.audit.ranking import Verdict, judge
from unswayed.errors import InputError
from unswayed.learners.scaling import Scaler

_FOLDS = 5


class WrappedClassifier:
    """Judges each label by copies of the classifier that did not see it, then trains on the verdict."""

    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "predict_proba"):
            raise InputError(f"{type(estimator).__name__} has no predict_proba. Pass a classifier that has one.")
        self.estimator = estimator

    def fit(self, inputs: Any, evidence: Evidence, seed: int) -> Verdict:
        """`inputs` reach the classifier as they are, so that a pipeline can do its own preprocessing."""
        self.num_classes, self.seed, labels = evidence.num_classes, seed, evidence.labels
        if evidence.weights is not None and _weight_parameter(self.estimator) is None:
            name = type(self.estimator).__name__
            raise InputError(f"{name} takes no sample_weight. Use whole weights of up to 10, or another classifier.")
        given = np.ones(len(labels)) if evidence.weights is None else evidence.weights
        embedded = isinstance(inputs, np.ndarray) and inputs.dtype.kind == "f" and looks_embedded(inputs)
        evidence = replace(evidence, groups=apart(_copies(inputs), evidence.groups, embedded=embedded))
        folds, probabilities = (evidence.folds(_FOLDS, seed), np.ones((len(labels), self.num_classes), np.float32))
        for fold in np.unique(folds):
            taught, held = np.flatnonzero((folds != fold) & (labels >= 0)), np.flatnonzero(folds == fold)
            if len(np.unique(labels[taught])) > 1:
                model = self._trained(rows_of(inputs, taught), labels[taught], evidence.take(taught).weights)
                probabilities[held] = self._spread(model, rows_of(inputs, held))
        probabilities = _with_clusters(steadied(probabilities), inputs, evidence, seed)
        verdict = judge(evidence, belief_from(probabilities, evidence, seen=False))
        rows = np.flatnonzero(labels >= 0)
        # A flagged row changes sides only when its label is more likely wrong than right.
        moved = verdict.flagged & (verdict.p_wrong > 0.5)
        cleaned = np.where(moved, verdict.suggested, labels)[rows]
        cleaned = cleaned if len(np.unique(cleaned)) > 1 else labels[rows]
        certainty = 1 if verdict.reliability == "weak" else np.where(moved, verdict.p_wrong, 1 - verdict.p_wrong)
        self.model = self._trained(rows_of(inputs, rows), cleaned, (given * certainty)[rows])
        return verdict

    def predict_proba(self, inputs: Any) -> np.ndarray:
        return self._spread(self.model, inputs)

    def _trained(self, inputs: Any, labels: np.ndarray, weights: np.ndarray | None) -> Any:
        model, parameter = clone(self.estimator), _weight_parameter(self.estimator)
        options = {} if weights is None or parameter is None else {parameter: weights}
        unseeded = [
            name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
        ]
        return model.set_params(**dict.fromkeys(unseeded, self.seed)).fit(inputs, labels, **options)

    def _spread(self, model: Any, inputs: Any) -> np.ndarray:
        """A class that a fold lacks keeps its column."""
        found = model.predict_proba(inputs)
        probabilities = np.zeros((len(found), self.num_classes))
        probabilities[:, model.classes_] = found
        return probabilities


def _weight_parameter(estimator: Any) -> str | None:
    """The keyword by which `fit` takes weights. With metadata routing on, a pipeline takes none by this name."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = None if get_config()["enable_metadata_routing"] else _weight_parameter(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def steadied(probabilities: np.ndarray) -> np.ndarray:
    """Forests and neighbours give exact zeros, which no label could argue with."""
    floor = 0.01 / probabilities.shape[1] if (probabilities == 0).mean() > 0.01 else 1e-12
    return (probabilities + floor) / (probabilities + floor).sum(1, keepdims=True)


def _with_clusters(probabilities: np.ndarray, inputs: Any, evidence: Evidence, seed: int) -> np.ndarray:
    """An erratic classifier's own errors pass for noise. Where clusters explain the labels better, they join in."""
    numbers = inputs.to_numpy() if isinstance(inputs, pd.DataFrame) else inputs
    if numbers.ndim != 2 or numbers.dtype.kind not in "fiub":
        return probabilities
    features = Scaler.fit(numbers, together=False).transform(numbers)
    opinions = [logarithm(probabilities), fit_clusters(features, evidence, seed, refits=0).scores]
    fits = [calibrate(scores, evidence) for scores in opinions]
    opinions.append((fits[0].apply(opinions[0]) + fits[1].apply(opinions[1])) / 2)
    fits.append(calibrate(opinions[2], evidence))
    best = int(np.argmax([fitted.gain for fitted in fits]))
    return softmax(fits[best].apply(opinions[best]))[0]


def rows_of(inputs: Any, rows: np.ndarray) -> Any:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]


def _copies(inputs: Any) -> np.ndarray:
    if sparse.issparse(inputs):
        return copy_groups(inputs @ np.random.default_rng(0).random((inputs.shape[1], 2)))
    if isinstance(inputs, np.ndarray) and inputs.dtype != object:
        return copy_groups(inputs.reshape(len(inputs), -1))
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(inputs).astype(str), index=False))[0]
