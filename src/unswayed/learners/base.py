"""What the workflow asks of a way to train."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from unswayed.audit.belief import Belief
from unswayed.audit.evidence import Evidence
from unswayed.audit.ranking import Verdict
from unswayed.data.dataset import Dataset
from unswayed.data.views import Inputs
from unswayed.encoders.base import Encoding
from unswayed.learners.memory import Needs, table_bytes
from unswayed.methods import MethodChoice, Task
from unswayed.methods.base import Guide
from unswayed.settings import Settings
from unswayed.training.checkpoint import Checkpoint
from unswayed.training.trainer import EpochWatcher

Predictor = Callable[[np.ndarray], np.ndarray]
Watcher = Callable[[Predictor], dict[str, float]]
"""Called after each epoch with the model so far. What it returns is recorded, and steers nothing."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    copies: np.ndarray
    """A group number per row, shared by rows whose inputs are the same or nearly so."""
    history: list[dict[str, float]]
    facts: dict[str, Any] = field(default_factory=dict)
    belief: Belief | None = None
    """What the verdict rests on."""


class Learner(ABC):
    encoding: Encoding
    checkpoint: Checkpoint | None = None
    """Where `fit` keeps its progress, and takes it up from."""
    trains_on_all_ranks = True

    @classmethod
    @abstractmethod
    def for_data(cls, dataset: Dataset, settings: Settings) -> Self:
        """Choose the encoding for these inputs. Labels play no part."""

    @staticmethod
    def adapted(method: MethodChoice) -> MethodChoice:
        """With the defaults that suit this way to train."""
        return method

    @abstractmethod
    def fit(
        self, array: np.ndarray, evidence: Evidence, method: MethodChoice, seed: int, watcher: Watcher | None = None
    ) -> Outcome:
        """Train afresh on rows that `encoding` made."""

    def memory_needed(self, rows: int, classes: int, method: MethodChoice) -> Needs:
        """What `fit` cannot do without, known before anything is encoded."""
        return table_bytes(rows, classes, method)

    @abstractmethod
    def predict_proba(self, array: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Write weights below `folder`, and return the rest as JSON."""

    @classmethod
    @abstractmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self: ...


def watching(watcher: Watcher | None, predict: Callable[[nn.Module, Any], np.ndarray]) -> EpochWatcher | None:
    return None if watcher is None else lambda run: watcher(partial(predict, run.networks[0]))


def make_task(
    inputs: Inputs, evidence: Evidence, build: Callable[[], nn.Module], device: torch.device, guide: Guide | None = None
) -> Task:
    trusted = None if evidence.trusted is None else torch.tensor(evidence.trusted, device=device)
    weights = None if evidence.weights is None else torch.tensor(evidence.importance, device=device)
    labels = torch.tensor(evidence.labels, device=device)
    return Task(inputs, labels, evidence.num_classes, build, trusted, guide, weights)
