"""The scikit-learn face: arrays and data frames in, no files."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from unswayed.audit.belief import Belief, belief_from
from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import logarithm
from unswayed.audit.ranking import Verdict, judge
from unswayed.data.cells import listed
from unswayed.data.dataset import Kind
from unswayed.data.labels import UNLABELLED, UNSEEN, Classes
from unswayed.data.reading import read_dataset, read_like
from unswayed.data.sets import is_data_set, read_rows
from unswayed.data.weights import Reordered, checked_weights, order_by_content, training_rows
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.base import Encoded
from unswayed.encoders.features import Features, Pretrained
from unswayed.errors import InputError
from unswayed.job import gather_evidence
from unswayed.learners.classifier import FeatureClassifier
from unswayed.learners.head import HeadLearner
from unswayed.learners.wrapped import WrappedClassifier, rows_of, steadied
from unswayed.methods import MethodChoice
from unswayed.settings import Settings


class UnswayedClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that withstands wrong labels, and says which they are.

    `X` is an array, a sparse matrix, a data frame of numbers, categories, dates, text and image paths, or a Hugging
    Face or torch data set. A missing value in `y` marks an unlabelled row. With `estimator`, that classifier
    is made robust in place of unswayed's own.

    After `fit`: `label_issues_` (given, suggested, p_wrong and flagged, in input order), `noise_matrix_`
    ([true class, given label]), `noise_rate_`, `expected_precision_`, `reliability_` and `classes_`.
    """

    _columns: pd.Index
    _kinds: dict[str, Kind] | None
    _features: Features | None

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

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        trusted: Any = None,
        votes: Any = None,
        groups: Any = None,
    ) -> Self:
        """`trusted` marks rows known to be right; `votes` lists each row's votes; `groups` names related rows.

        A data set brings its own labels; `y` may name their column. A row of weight 0 is judged and not learned from.
        """
        method, state = MethodChoice.parse(self.method, self.options), self.random_state
        seed = int(state) if isinstance(state, Integral) else int(check_random_state(state).randint(2**31))
        settings = Settings(backbone=self.backbone, epochs=self.epochs, seed=seed)
        if self.estimator is not None and method != MethodChoice.parse("auto"):
            raise InputError("A method trains unswayed's own network. Leave it at 'auto' when passing an estimator.")
        self._kinds = self._features = None
        self._label = y if isinstance(y, str) else None
        if is_data_set(X):
            X, own_labels = read_rows(X).split(self._label)
            y = own_labels if y is None or self._label else y
        inputs, labels = self._checked(X, reset=True), _labels(y)
        if inputs.shape[0] != len(labels):
            raise InputError(f"X has {inputs.shape[0]:,} rows and y has {len(labels):,}. Give one label per row.")
        self._classes, weights = Classes.infer(labels), checked_weights(sample_weight, len(labels))
        evidence = gather_evidence(self._classes, labels, trusted, votes, groups)
        if len(np.unique(evidence.labels[(evidence.labels >= 0) & (weights > 0)])) < 2:
            raise InputError("The rows with a sample_weight above 0 hold fewer than two classes. Weigh more rows.")
        verdict = self._train(inputs, evidence, weights, method, settings)
        index = next((part.index for part in (X, y) if isinstance(part, pd.DataFrame | pd.Series)), None)
        self.classes_ = self._classes.decode(np.arange(len(self._classes)))
        self.label_issues_ = _issue_table(self._classes, evidence, verdict, index)
        self.noise_matrix_, self.noise_rate_ = verdict.noise_matrix, verdict.noise_rate
        self.expected_precision_, self.reliability_ = verdict.expected_precision, verdict.reliability
        return self

    def _train(
        self, inputs: Any, evidence: Evidence, weights: np.ndarray, method: MethodChoice, settings: Settings
    ) -> Verdict:
        """The verdict on every input row, in input order."""
        self._model: WrappedClassifier | FeatureClassifier
        learner = None
        if self.estimator is None and isinstance(inputs, pd.DataFrame):
            dataset = read_dataset(inputs, label=None, kinds=self.kinds)
            learner = HeadLearner.for_data(dataset if weights.all() else dataset.take(weights > 0), settings)
            self._kinds, self._features = dataset.kinds, learner.encoding
            inputs = _whole(learner.encoding.transform(dataset))
        own = self.estimator is None
        order = order_by_content(inputs, evidence.labels, weights) if own else np.arange(len(weights))
        rows, left = training_rows(weights, order)
        taught: Any = Reordered(inputs, rows) if own and isinstance(inputs, np.ndarray) else rows_of(inputs, rows)
        known = replace(evidence.take(rows), weights=left)
        if learner is not None:
            self._model, verdict = learner.classifier, learner.fit(taught, known, method, settings.seed).verdict
        elif own:
            self._model = FeatureClassifier()
            verdict = self._model.fit(taught, known, method, settings.seed, self.epochs).verdict
        else:
            self._model = WrappedClassifier(self.estimator)
            verdict = self._model.fit(taught, known, settings.seed)
        parts = [(rows, verdict)]
        if len(left_out := np.flatnonzero(weights == 0)):
            scores = logarithm(steadied(self._model.predict_proba(rows_of(inputs, left_out))))
            belief = Belief(scores, verdict.noise_matrix, 0.0, verdict.reliability != "weak")
            parts.append((left_out, judge(evidence.take(left_out), belief)))
        return _in_input_order(parts, len(weights))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each true class, in the order of `classes_`."""
        check_is_fitted(self, "classes_")
        if is_data_set(X):
            rows = read_rows(X)
            X = rows.split(rows.label_column(self._label))[0]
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

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows. As in `fit`, a data set brings its own labels."""
        if is_data_set(X) and (y is None or isinstance(y, str)):
            X, y = read_rows(X).split(y or self._label)
        predicted, given = self.predict_proba(X).argmax(1), self._classes.encode(_labels(y))
        if len(given) != len(predicted) or (given == UNLABELLED).all():
            raise InputError(f"Scoring needs labels, one for each of the {len(predicted):,} rows.")
        weights = checked_weights(sample_weight, len(given)) * (given != UNLABELLED)
        return float(np.average(predicted == given, weights=weights))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if (features := state.get("_features")) is not None:
            encoders = {column: _at_rest(encoder) for column, encoder in features.pretrained.items()}
            state["_features"] = replace(features, pretrained=encoders)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for encoder in getattr(state.get("_features"), "pretrained", {}).values():
            encoder.backbone = _found_again(encoder.backbone)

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
        raise InputError(
            "Each row of probabilities must be at least 0 and sum to 1. Give every class, and apply softmax to logits."
        )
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


def _in_input_order(parts: list[tuple[np.ndarray, Verdict]], count: int) -> Verdict:
    """Each verdict is of the rows beside it, and the first holds the noise. A row's last copy speaks for it."""
    merged = {name: np.empty(count, getattr(parts[0][1], name).dtype) for name in ("p_wrong", "suggested", "flagged")}
    for rows, verdict in parts:
        for name, values in merged.items():
            values[rows] = getattr(verdict, name)
    return replace(parts[0][1], **merged)  # type: ignore[arg-type]


def _at_rest(encoder: Pretrained) -> Pretrained:
    """Without the sessions and networks that it opens on first use, which cannot be pickled."""
    resting = copy.copy(encoder)
    for name in vars(encoder):
        if isinstance(getattr(type(encoder), name, None), cached_property):
            delattr(resting, name)
    return resting


def _found_again(backbone: Backbone) -> Backbone:
    """A pickle names its encoder's files, and on another machine they lie elsewhere."""
    found = Backbone(backbone.name, backbone.folder) if backbone.folder.is_dir() else Backbone.find(backbone.name)
    if found.fingerprint != backbone.fingerprint:
        raise InputError(f"The encoder '{backbone.name}' is not the one that this model was fitted with. Fit it again.")
    return found


def _whole(encoded: Encoded) -> np.ndarray:
    for row, reason in sorted(encoded.failures.items()):
        raise InputError(f"Row {row} cannot be read ({reason}). Drop it, or use unswayed.fit, which skips such rows.")
    return encoded.array


def _issue_table(classes: Classes, evidence: Evidence, verdict: Verdict, index: pd.Index | None) -> pd.DataFrame:
    columns = {"given": classes.decode(evidence.labels), "suggested": classes.decode(verdict.suggested)}
    return pd.DataFrame(columns | {"p_wrong": verdict.p_wrong, "flagged": verdict.flagged}, index=index)
