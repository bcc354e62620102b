"""The scikit-learn face: arrays and data frames in, no files."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from unswayed.audit.belief import belief_from
from unswayed.audit.evidence import Evidence
from unswayed.audit.ranking import Verdict, judge
from unswayed.data.cells import listed
from unswayed.data.labels import UNSEEN, Classes
from unswayed.data.reading import read_dataset, read_like
from unswayed.encoders.base import Encoded
from unswayed.errors import InputError
from unswayed.job import gather_evidence
from unswayed.learners.classifier import FeatureClassifier
from unswayed.learners.head import HeadLearner
from unswayed.learners.wrapped import WrappedClassifier, steadied
from unswayed.methods import MethodChoice
from unswayed.settings import Settings


class UnswayedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that withstands wrong labels, and says which they are.

    `X` is an array, a sparse matrix, or a data frame of numbers, categories, dates, text and image paths.
    A missing value in `y` marks an unlabelled row. With `estimator`, that classifier is made robust in place
    of unswayed's own.

    After `fit`: `label_issues_` (given, suggested, p_wrong and flagged, in input order), `noise_matrix_`
    ([true class, given label]), `noise_rate_`, `expected_precision_`, `reliability_` and `classes_`.
    """

    _columns: pd.Index

    def __init__(
        self,
        method: str = "auto",
        *,
        options: Mapping[str, Any] | None = None,
        estimator: Any = None,
        epochs: int | None = None,
        backbone: str | Sequence[str] | None = None,
        kinds: Mapping[str, str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.options = options
        self.estimator = estimator
        self.epochs = epochs
        self.backbone = backbone
        self.kinds = kinds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, trusted: Any = None, votes: Any = None, groups: Any = None) -> Self:
        """`trusted` marks rows known to be right; `votes` lists each row's votes; `groups` names related rows."""
        method, state = MethodChoice.parse(self.method, self.options), self.random_state
        seed = int(state) if isinstance(state, Integral) else int(check_random_state(state).randint(2**31))
        settings = Settings(backbone=self.backbone, epochs=self.epochs, seed=seed)
        if self.estimator is not None and method != MethodChoice.parse("auto"):
            raise InputError("A method trains unswayed's own network. Leave it at 'auto' when passing an estimator.")
        self._kinds = self._features = None
        inputs, labels = self._checked(X, reset=True), _labels(y)
        if inputs.shape[0] != len(labels):
            raise InputError(f"X has {inputs.shape[0]:,} rows and y has {len(labels):,}. Give one label per row.")
        self._classes = Classes.infer(labels)
        evidence = gather_evidence(self._classes, labels, trusted, votes, groups)
        self._model: WrappedClassifier | FeatureClassifier
        if self.estimator is not None:
            self._model = WrappedClassifier(self.estimator)
            verdict = self._model.fit(inputs, evidence, seed)
        elif isinstance(inputs, pd.DataFrame):
            dataset = read_dataset(inputs, label=None, kinds=self.kinds)
            learner = HeadLearner.for_data(dataset, settings)
            self._kinds, self._features, self._model = dataset.kinds, learner.encoding, learner.classifier
            verdict = learner.fit(_whole(learner.encoding.transform(dataset)), evidence, method, seed).verdict
        else:
            self._model = FeatureClassifier()
            verdict = self._model.fit(inputs, evidence, method, seed, self.epochs).verdict
        index = next((part.index for part in (X, y) if isinstance(part, pd.DataFrame | pd.Series)), None)
        self.classes_ = self._classes.decode(np.arange(len(self._classes)))
        self.label_issues_ = _issue_table(self._classes, evidence, verdict, index)
        self.noise_matrix_, self.noise_rate_ = verdict.noise_matrix, verdict.noise_rate
        self.expected_precision_, self.reliability_ = verdict.expected_precision, verdict.reliability
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each true class, in the order of `classes_`."""
        check_is_fitted(self, "classes_")
        if self._features is not None and self._kinds is not None:
            frame = X if isinstance(X, pd.DataFrame) or len(self._kinds) == 1 else self._named(X)
            inputs = _whole(self._features.transform(read_like(frame, self._kinds)))
        else:
            inputs = self._checked(X, reset=False)
        probabilities = self._model.predict_proba(inputs).astype(np.float64)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, *, reset: bool) -> Any:
        if isinstance(X, pd.Series) or (isinstance(X, list) and X and isinstance(X[0], str)):
            if self.estimator is not None:
                return np.asarray(X, dtype=object)
            X = pd.DataFrame({"input": X})
        if isinstance(X, pd.DataFrame) and (reset or self.estimator is not None):
            self._columns = X.columns if reset else self._columns
            return validate_data(self, X, reset=reset, skip_check_array=True)
        kinds = [np.float32, np.float64] if self.estimator is None else None
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=kinds, ensure_all_finite="allow-nan")
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _named(self, X: Any) -> pd.DataFrame:
        if np.ndim(X) != 2 or np.shape(X)[1] != len(self._columns):
            raise InputError(f"This model was fitted on a data frame. Pass one with {listed(list(self._columns))}.")
        return pd.DataFrame(X, columns=self._columns)


def rank_labels(
    labels: Any, probabilities: Any, *, classes: Any = None, trusted: Any = None, votes: Any = None
) -> pd.DataFrame:
    """The table of `label_issues_`, from any model's probabilities for rows that it was not trained on.

    `probabilities` is [rows, classes], with columns in the order of `classes`: by default a data frame's column
    names, or the sorted labels. `attrs` holds `noise_rate`, `noise_matrix`, `expected_precision` and `reliability`.
    """
    given, values = _labels(labels), np.asarray(probabilities, dtype=np.float64)
    if values.ndim != 2 or len(values) != len(given):
        raise InputError(f"probabilities must have shape [{len(given)}, classes], not {list(values.shape)}.")
    if not ((values >= 0).all() and np.allclose(values.sum(1), 1, atol=0.02)):
        raise InputError("Each row of probabilities must be at least 0 and sum to 1. Apply softmax to logits.")
    known = Classes.infer(given)
    if classes is None and isinstance(probabilities, pd.DataFrame) and set(known.names) <= set(probabilities):
        classes = probabilities.columns
    if classes is None and len(known) < values.shape[1] and set(known.names) <= set(range(values.shape[1])):
        classes = range(values.shape[1])
    if classes is not None:
        known = Classes(pd.Series(classes).tolist(), known.dtype)
    evidence = gather_evidence(known, given, trusted, votes)
    if len(known) != values.shape[1] or (evidence.labels == UNSEEN).any():
        raise InputError(
            f"The {values.shape[1]} columns of probabilities do not match the labels. Name them with classes=."
        )
    verdict = judge(evidence, belief_from(steadied(values), evidence, seen=False))
    table = _issue_table(known, evidence, verdict, labels.index if isinstance(labels, pd.Series) else None)
    table.attrs = {name: getattr(verdict, name) for name in ("noise_rate", "expected_precision", "reliability")}
    table.attrs["noise_matrix"] = verdict.noise_matrix.tolist()
    return table


def _labels(y: Any) -> pd.Series:
    if y is None:
        raise InputError("UnswayedClassifier requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Series):
        return y.reset_index(drop=True)
    # A list keeps its types, where an array would turn a missing label among strings into "nan".
    return pd.Series(y if isinstance(y, list) and np.ndim(y) == 1 else column_or_1d(y, warn=True))


def _whole(encoded: Encoded) -> np.ndarray:
    for row, reason in sorted(encoded.failures.items()):
        raise InputError(f"Row {row} cannot be read ({reason}). Drop it, or use unswayed.fit, which skips such rows.")
    return encoded.array


def _issue_table(classes: Classes, evidence: Evidence, verdict: Verdict, index: pd.Index | None) -> pd.DataFrame:
    columns = {"given": classes.decode(evidence.labels), "suggested": classes.decode(verdict.suggested)}
    return pd.DataFrame(columns | {"p_wrong": verdict.p_wrong, "flagged": verdict.flagged}, index=index)
