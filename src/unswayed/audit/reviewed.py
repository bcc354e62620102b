"""Evidence after a review, which remembers the labels that the review replaced."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from unswayed.audit.evidence import Evidence


@dataclass(frozen=True, kw_only=True)
class ReviewedEvidence(Evidence):
    """A review takes the plainest mistakes first, and those are what proves that there is noise.

    Without them the other mistakes pass for overlap, and are learned. So a reviewed row's class is known, and
    its earlier label still testifies to how often labels are wrong.
    """

    earlier: np.ndarray
    """The label that a reviewed row had before [rows]; negative for the other rows."""

    @classmethod
    def of(cls, evidence: Evidence, earlier: np.ndarray) -> Self:
        return cls(**{field.name: getattr(evidence, field.name) for field in fields(Evidence)}, earlier=earlier)

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), earlier=self.earlier[rows])

    @cached_property
    def counts(self) -> sparse.csr_array:
        was_reviewed = self.earlier >= 0
        trusted = None if self.trusted is None else self.trusted & ~was_reviewed
        return Evidence(np.where(was_reviewed, self.earlier, self.labels), self.num_classes, trusted, self.votes).counts
