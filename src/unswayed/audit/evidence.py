"""Everything that is known about each row's class before any model looks at it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from unswayed.audit import computed
from unswayed.audit.computed import Computed, Table

IMPOSSIBLE = -40.0
"""The logarithm that stands for a probability of 0. Anything lower would slow float32 arithmetic to a crawl."""


@dataclass(frozen=True)
class Evidence:
    labels: np.ndarray
    """Given labels [rows]; negative for an unlabelled row."""
    num_classes: int
    trusted: np.ndarray | None = None
    """Which labels are known to be right [rows]."""
    votes: np.ndarray | None = None
    """How many labellers chose each class [rows, classes]."""
    groups: np.ndarray | None = None
    """A number per row. Rows that share one must not vouch for each other."""
    weights: np.ndarray | None = None
    """How much each row counts in training [rows]. Only their ratios matter."""

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: getattr(self, name) for name in ("labels", "trusted", "votes", "groups", "weights")}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    @property
    def is_vast(self) -> bool:
        """Whether a table of every row and class is too large to hold."""
        return computed.too_large(len(self.labels), self.num_classes)

    @cached_property
    def importance(self) -> np.ndarray:
        """The weights, with a mean of 1."""
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights
        return (weights / max(1e-30, weights.mean())).astype(np.float32)

    @cached_property
    def counts(self) -> sparse.csr_array:
        """The doubtful testimony for each class [rows, classes]: the votes, or else the label."""
        speaks = self.labels >= 0
        if self.votes is not None:
            speaks = speaks & (self.votes.sum(1) == 0)
        rows = np.flatnonzero(speaks)
        shape = len(self.labels), self.num_classes
        counts = sparse.csr_array((np.ones(len(rows), np.float32), (rows, self.labels[rows])), shape)
        if self.votes is not None:
            counts += sparse.csr_array(self.votes)
        if self.trusted is not None:
            counts = counts.multiply(~self.trusted[:, None]).tocsr()
        return counts.astype(np.float32)

    @cached_property
    def voices(self) -> tuple[np.ndarray, sparse.coo_array]:
        """The sum of each row's `counts`, and their entries."""
        return self.counts.sum(1), self.counts.tocoo()

    def log_likelihood(self, noise_matrix: np.ndarray) -> Table:
        """log P(what is known of a row | true class) [rows, classes], under a [true, given] matrix."""
        logarithms = np.log(noise_matrix.T.astype(np.float32, order="C").clip(1e-15))
        if self.is_vast:
            return Computed(lambda rows: self.take(rows)._log_likelihood(logarithms))
        return self._log_likelihood(logarithms)

    def _log_likelihood(self, logarithms: np.ndarray) -> np.ndarray:
        result = self.counts @ logarithms
        if self.trusted is not None:
            result[self.trusted] = IMPOSSIBLE
            result[self.trusted, self.labels[self.trusted]] = 0
        return result

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A fold per row: groups stay whole, and each class is dealt out in turn."""
        groups = np.arange(len(self.labels)) if self.groups is None else self.groups
        _, first_rows, members = np.unique(groups, return_index=True, return_inverse=True)
        order = np.lexsort((np.random.default_rng(seed).random(len(first_rows)), self.labels[first_rows]))
        return (np.argsort(order) % count)[members]
