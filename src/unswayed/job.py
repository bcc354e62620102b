"""From a user's files to what a learner trains and is tested on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unswayed.audit.evidence import Evidence
from unswayed.audit.reviewed import ReviewedEvidence
from unswayed.data import annotations
from unswayed.data.cells import listed
from unswayed.data.dataset import Dataset
from unswayed.data.labels import UNLABELLED, UNSEEN, Classes
from unswayed.data.reading import find_splits, read_like
from unswayed.encoders.base import Encoded
from unswayed.errors import InputError
from unswayed.learners import LEARNERS
from unswayed.learners.memory import check_memory
from unswayed.methods import MethodChoice
from unswayed.model import Model, most_likely
from unswayed.progress import say
from unswayed.review.matching import Review, match
from unswayed.review.runs import Revision
from unswayed.settings import Settings

type Source = str | os.PathLike | pd.DataFrame


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Where the rows are, and what their columns mean."""

    data: Source
    test: Source | None = None
    label: str = "label"
    id_column: str | None = None
    kinds: Mapping[str, str] | None = None
    trusted: annotations.Mark = None
    votes: annotations.Mark = None
    group: annotations.Mark = None

    @property
    def marks(self) -> dict[str, annotations.Mark]:
        return {"trusted": self.trusted, "votes": self.votes, "group": self.group}

    @property
    def places(self) -> list[Source | None]:
        """Every file and folder that is read."""
        return [self.data, self.test, *filter(annotations.names_file, self.marks.values())]

    def as_arguments(self) -> dict[str, Any]:
        """For `fit` in any working folder. A data frame cannot be named, and becomes None."""
        files = {name: place for name, place in self.marks.items() if annotations.names_file(place)}
        paths = {
            name: None if place is None or isinstance(place, pd.DataFrame) else str(Path(place).expanduser().absolute())
            for name, place in {"data": self.data, "test": self.test, **files}.items()
        }
        return vars(self) | paths


@dataclass(frozen=True)
class Split:
    dataset: Dataset
    encoded: Encoded
    labels: np.ndarray
    places: np.ndarray
    """Each row's position in the input. They have gaps where a review dropped rows."""

    @property
    def scored(self) -> np.ndarray:
        return self.labels != UNLABELLED

    @property
    def readable_places(self) -> np.ndarray:
        return self.places[self.encoded.readable]

    def accuracy(self, probabilities: np.ndarray) -> float:
        """Over every labelled row: an unreadable one, or one of an unseen class, is an error."""
        return float((most_likely(probabilities) == self.labels)[self.scored].mean())

    def skipped(self) -> list[dict[str, object]]:
        failures = sorted(self.encoded.failures.items())
        return [
            {"row": int(self.places[row]), "id": self.dataset.ids[row], "reason": reason} for row, reason in failures
        ]


@dataclass(frozen=True)
class Job:
    model: Model
    """Not yet trained."""
    train: Split
    test: Split | None
    evidence: Evidence
    """For the readable training rows."""
    notes: list[str]
    review: Review | None = None

    @classmethod
    def prepare(cls, sources: Sources, settings: Settings, revision: Revision | None = None) -> Job:
        """Read and check everything, and only then start the slow work of encoding."""
        data, test = sources.data, sources.test
        if not isinstance(data, pd.DataFrame):
            data, held_out = find_splits(Path(data).expanduser() if data else data)
            test = held_out if test is None else test
        dataset, marked = annotations.read_annotated(
            data, sources.label, sources.kinds, sources.id_column, sources.marks
        )
        review, places = None, np.arange(len(dataset))
        if revision is not None:
            review = _review(revision, dataset, sources)
            dataset, marked, places = review.corrected(), _after(review, marked), review.remaining
        classes = Classes.infer(dataset.labels)
        evidence = gather_evidence(classes, dataset.labels, **marked)
        if review is not None:
            evidence = ReviewedEvidence.of(evidence, classes.encode(review.first_labels()))
        notes = [*dataset.notes, *classes.notes]
        if not dataset.images and (blank := dataset.cells.isna().all(axis=1).sum()):
            notes.append(f"Rows whose inputs are all empty: {blank:,}. Their labels may be flagged though right.")
        say(f"Read {len(dataset):,} rows in {len(classes):,} classes. {describe_columns(dataset)}")
        tested = None
        if test is not None:
            tested = read_like(test, dataset.kinds, label=sources.label, usual_id=dataset.id_column)
            test_labels = classes.encode(tested.labels)
            notes += [f"Test data: {note}" for note in tested.notes]
            if (unseen := test_labels == UNSEEN).any():
                names = listed(pd.Series(tested.labels)[unseen].unique().tolist())
                notes.append(f"Training has no class {names}, so its test rows ({unseen.sum():,}) count as errors.")
        for note in notes:
            say(note)
        learner = LEARNERS[settings.train].for_data(dataset, settings)
        method = learner.adapted(MethodChoice.parse(settings.method, settings.options))
        check_memory(learner.memory_needed(len(dataset), len(classes), method))
        train = Split(dataset, learner.encoding.transform(dataset), evidence.labels, places)
        evidence = evidence.take(train.encoded.readable)
        if len(np.unique(evidence.labels[evidence.labels >= 0])) < 2:
            example = next(iter(train.encoded.failures.values()))
            raise InputError(f"Too few images can be read to leave two classes. One example is {example}.")
        split = (
            None
            if tested is None
            else Split(tested, learner.encoding.transform(tested), test_labels, np.arange(len(tested)))
        )
        return cls(Model(dataset.kinds, classes, learner, dataset.id_column), train, split, evidence, notes, review)


def _review(revision: Revision, dataset: Dataset, sources: Sources) -> Review:
    rows = revision.run.summary["rows"]
    review = match(revision.decisions, dataset, revision.run)
    for mark, place in sources.marks.items():
        if len(dataset) != rows and annotations.names_file(place) and dataset.id_column is None:
            raise InputError(f"The file for --{mark} numbers the rows of the original data. Refit on that instead.")
    return review


def _after(review: Review, marked: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """The marks of the remaining rows. A label that a person has decided on is trusted."""
    trusted = np.isin(np.arange(len(review.dataset)), list(review.settled))
    if "trusted" in marked:
        trusted |= annotations.ticks(marked["trusted"])
    return {mark: cells.iloc[review.remaining] for mark, cells in (marked | {"trusted": pd.Series(trusted)}).items()}


def gather_evidence(
    classes: Classes, labels: object, trusted: object = None, votes: object = None, group: object = None
) -> Evidence:
    """Labels, and what else is known of each row, as arrays."""
    evidence = Evidence(classes.encode(pd.Series(labels)), len(classes))
    marks = {"trusted": trusted, "votes": votes, "groups": group}
    series = {name: pd.Series(list(values), dtype=object) for name, values in marks.items() if values is not None}  # type: ignore[call-overload]
    for name, values in series.items():
        if len(values) != len(evidence.labels):
            raise InputError(f"There are {len(values):,} rows of {name} for {len(evidence.labels):,} rows of data.")
    if trusted is not None:
        evidence = replace(evidence, trusted=annotations.ticks(series["trusted"]) & (evidence.labels >= 0))
    if votes is not None:
        evidence = replace(evidence, votes=annotations.vote_counts(series["votes"], classes))
    if group is not None:
        evidence = replace(evidence, groups=annotations.group_numbers(series["groups"]))
    return evidence


def describe_columns(dataset: Dataset) -> str:
    by_kind: dict[str, list[str]] = {}
    for column, kind in dataset.kinds.items():
        by_kind.setdefault(kind, []).append(column)
    inputs = "; ".join(f"{kind} {listed(columns)}" for kind, columns in by_kind.items())
    left_out = ", ".join(f"'{column}' ({reason})" for column, reason in list(dataset.ignored.items())[:8])
    return f"Inputs: {inputs}." + (f" Not learned from: {left_out}." if left_out else "")
