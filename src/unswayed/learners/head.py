"""The default way to train: frozen encoders, and a small classifier on their cached features."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from unswayed.audit.evidence import Evidence
from unswayed.data.dataset import Dataset
from unswayed.encoders.features import Features
from unswayed.learners.base import Learner, Outcome, Watcher
from unswayed.learners.classifier import FeatureClassifier
from unswayed.learners.memory import Needs
from unswayed.methods import MethodChoice
from unswayed.settings import Settings


class HeadLearner(Learner):
    encoding: Features
    # A step of a head is over before processes could exchange its gradients.
    trains_on_all_ranks = False

    def __init__(self, features: Features, classifier: FeatureClassifier, epochs: int | None = None) -> None:
        self.encoding, self.classifier, self.epochs = features, classifier, epochs

    @classmethod
    def for_data(cls, dataset: Dataset, settings: Settings) -> Self:
        return cls(Features.fit(dataset, settings), FeatureClassifier(settings.precision), settings.epochs)

    def fit(
        self, array: np.ndarray, evidence: Evidence, method: MethodChoice, seed: int, watcher: Watcher | None = None
    ) -> Outcome:
        # A table's columns may be an embedding that the user made, which the classifier can tell.
        embedded = True if self.encoding.pretrained else None
        options: dict[str, Any] = {"embedded": embedded, "watcher": watcher, "checkpoint": self.checkpoint}
        return self.classifier.fit(array, evidence, method, seed, self.epochs, **options)

    def memory_needed(self, rows: int, classes: int, method: MethodChoice) -> Needs:
        # As encoded, and as scaled in half the space.
        features = {"the features (use fewer rows)": 6 * rows * self.encoding.width}
        return super().memory_needed(rows, classes, method) | features

    def predict_proba(self, array: np.ndarray) -> np.ndarray:
        return self.classifier.predict_proba(array)

    def save(self, folder: Path) -> dict[str, Any]:
        return {"features": self.encoding.save(folder), "classifier": self.classifier.save(folder)}

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        return cls(Features.load(saved["features"], folder), FeatureClassifier.load(saved["classifier"], folder))
