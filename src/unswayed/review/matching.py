"""From a file of decisions to the rows and classes of a data set, or to a refusal if it was made on other data."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from unswayed.data.cells import cell_text, listed
from unswayed.data.dataset import Dataset
from unswayed.data.folders import above_classes
from unswayed.data.images import fold_path
from unswayed.data.labels import UNLABELLED, UNSEEN, Classes, loose_key
from unswayed.data.writing import unguarded
from unswayed.errors import InputError
from unswayed.review.decisions import Decision, Decisions, blank_decisions
from unswayed.review.fingerprints import fingerprints
from unswayed.review.rewriting.folder import new_paths
from unswayed.review.runs import Run

# What a spreadsheet leaves of a long number, or of an id that it took for a date.
_MANGLED = re.compile(r"(?i)[\d.,]+e\+\d+|\d{15}0+|\d+([-/.])\d+\1\d+|\d+[-. ]+[a-z]{3}|[a-z]{3}[-. ]+\d\d")
_MOST_NAMESAKES = 20


@dataclass(frozen=True)
class Review:
    """Decisions on the rows of one data set."""

    dataset: Dataset
    classes: Classes
    given: np.ndarray
    """Every row's class code, as the data has it."""
    settled: dict[int, int] = field(default_factory=dict)
    """The class code of each row that was kept or relabelled."""
    dropped: set[int] = field(default_factory=set)
    earlier: dict[int, str] = field(default_factory=dict)
    """The label before any review, for settled rows whose label in the data has been corrected already."""

    @property
    def relabelled(self) -> dict[int, int]:
        return {row: code for row, code in self.settled.items() if code != self.given[row]}

    @property
    def remaining(self) -> np.ndarray:
        return np.delete(np.arange(len(self.given)), list(self.dropped))

    @property
    def labels(self) -> np.ndarray:
        """Every row's class code after the review."""
        labels = self.given.copy()
        labels[list(self.settled)] = list(self.settled.values())
        return labels

    def corrected(self) -> Dataset:
        labels = pd.Series(self.classes.decode(self.labels), name=pd.Series(self.dataset.labels).name)
        return replace(self.dataset, labels=labels).take(self.remaining)

    def first_labels(self) -> pd.Series:
        """Of the remaining rows: the label before any review where one was decided on, else None."""
        labels = np.full(len(self.given), None, object)
        labels[list(self.settled)] = self.classes.decode(self.given[list(self.settled)])
        labels[list(self.earlier)] = list(self.earlier.values())
        return pd.Series(labels[self.remaining])

    def table(self) -> pd.DataFrame:
        """The decisions as DECISIONS.csv would hold them for this data set."""
        rows = np.array(sorted(self.settled.keys() | self.dropped), dtype=np.intp)
        ids, relabelled = [self.dataset.ids[row] for row in rows], self.relabelled
        table = blank_decisions(rows, ids, list(self.classes.decode(self.given[rows])), len(self.given), self.dataset)
        table["action"] = [
            "drop" if row in self.dropped else "relabel" if row in relabelled else "keep" for row in rows
        ]
        table["earlier"] = [self.earlier.get(row, "") for row in rows.tolist()]
        codes = np.array([self.settled.get(row, UNLABELLED) for row in rows.tolist()])
        return table.assign(label=[cell_text(label) for label in self.classes.decode(codes)])


def match(decisions: Decisions, dataset: Dataset, run: Run | None = None) -> Review:
    """With the `run` that was reviewed, the data set may also be the copy that `apply` made with these decisions."""
    rows = decisions.rows or (run.summary["rows"] if run else len(dataset))
    matcher = _Matcher(decisions, dataset, run)
    may_be_copy = run is not None and len(dataset) == rows - decisions.counts["dropped"]
    if len(dataset) != rows and not may_be_copy:
        raise matcher.refusal(f"that had {rows:,} rows, and this has {len(dataset):,}")
    if len(dataset) != rows:
        return matcher.as_corrected()
    if may_be_copy:
        with suppress(InputError):
            return matcher.as_corrected()
    return matcher.as_original()


class _Matcher:
    def __init__(self, decisions: Decisions, dataset: Dataset, run: Run | None) -> None:
        self.decisions, self.dataset, self.run = decisions, dataset, run
        self.classes = Classes.infer(dataset.labels)
        self.given = self.classes.encode(dataset.labels)
        typed = list({text for line in decisions.lines for text in (line.label, line.given) if text})
        codes = [self.classes.encode(pd.Series(texts, dtype=object)) for texts in (typed, list(map(unguarded, typed)))]
        self.codes = dict(zip(typed, np.where(codes[0] == UNSEEN, codes[1], codes[0]).tolist(), strict=True))

    def refusal(self, reason: str) -> InputError:
        return InputError(f"The decisions in {self.decisions.title} were made on different data: {reason}.")

    def as_original(self) -> Review:
        found = [(line, self._by_id(line) if line.row is None else line.row) for line in self.decisions.lines]
        self._check_rows(found)
        review = Review(self.dataset, self.classes, self.given)
        outcomes: dict[int, int | None] = {}
        for line, row in found:
            if not (line.fingerprint and line.id == str(line.row)):
                self._check_id(line, row)
            self._check_label(line, row, line.given)
            outcome = None if line.action == "drop" else self._decided_class(line, row)
            if outcomes.setdefault(row, outcome) != outcome:
                raise InputError(f"{self.decisions.title} holds different decisions on {line.subject}. Keep one.")
            if outcome is None:
                review.dropped.add(row)
            else:
                review.settled[row] = outcome
                self._note_earlier(review, line, row)
        return review

    def as_corrected(self) -> Review:
        lines = self.decisions.lines
        remaining = [line for line in lines if line.action != "drop"]
        numbers = [self._old_row(line) for line in lines]
        if self.dataset.is_folder:
            rows = [self._moved(line) for line in remaining]
        elif None in numbers:
            rows = [self._by_id(line) for line in remaining]
        else:
            old, is_dropped = np.array(numbers), np.array([line.action == "drop" for line in lines])
            rows = (old - np.searchsorted(np.unique(old[is_dropped]), old))[~is_dropped].tolist()
        found = list(zip(remaining, rows, strict=True))
        self._check_rows(found)
        for line, row in found:
            if not self.dataset.is_folder and line.id != str(self._old_row(line)):
                self._check_id(line, row)
            self._check_label(line, row, line.label or line.given)
        review = Review(self.dataset, self.classes, self.given, {row: int(self.given[row]) for row in rows})
        for line, row in found:
            self._note_earlier(review, line, row)
        return review

    def _note_earlier(self, review: Review, line: Decision, row: int) -> None:
        is_applied = line.action == "relabel" and review.settled[row] == self.given[row]
        if line.earlier or is_applied:
            review.earlier[row] = unguarded(line.earlier or line.given or (self.run.label_of(line) if self.run else ""))

    def _decided_class(self, line: Decision, row: int) -> int:
        code = int(self.given[row]) if line.label is None else self.codes[line.label]
        if line.action == "keep" and code != self.given[row]:
            raise InputError(
                f"{self.decisions.title} keeps {line.subject}, but gives it the new label {listed([line.label])}. "
                "Write relabel, or empty the label."
            )
        if code == UNSEEN:
            raise InputError(
                f"{self.decisions.title} gives {line.subject} the label {listed([line.label])}, which no row of the "
                f"data has. The classes are {listed(self.classes.texts)}."
            )
        return code

    def _check_rows(self, found: list[tuple[Decision, int]]) -> None:
        for line, row in found:
            if row >= len(self.dataset):
                raise self.refusal(f"there is no {line.subject} among these {len(self.dataset):,} rows")
        marked = [(line, row) for line, row in found if line.fingerprint]
        prints = fingerprints(self.dataset, np.array([row for _, row in marked], dtype=np.intp))
        for (line, _), actual in zip(marked, prints, strict=True):
            if actual != str(line.fingerprint).lower():
                raise self.refusal(f"the inputs of {line.subject} are not those that were reviewed")

    def _check_id(self, line: Decision, row: int) -> None:
        if line.id is None or (line.fingerprint and _MANGLED.fullmatch(line.id)):
            return
        actual = self.dataset.ids[row]
        if _id_key(actual) != _id_key(line.id):
            raise self.refusal(f"{line.subject} had the id {listed([line.id])}, and here it is {listed([actual])}")

    def _check_label(self, line: Decision, row: int, expected: str | None) -> None:
        if expected is not None and self.codes[expected] != self.given[row]:
            actual = listed([cell_text(self.classes.decode(self.given[[row]])[0])])
            raise self.refusal(f"{line.subject} should have the label {listed([expected])}, and here it has {actual}")

    def _old_row(self, line: Decision) -> int | None:
        if line.row is None and self._ids_are_rows and str(line.id).isdecimal():
            return int(str(line.id))
        return line.row

    def _by_id(self, line: Decision) -> int:
        rows = self._rows_by_id.get(_id_key(line.id or ""), [])
        rows = [row for row in rows if self.dataset.ids[row] == line.id] or rows
        if len(rows) > 1:
            raise InputError(f"Several rows have the id {listed([line.id])}. Add its row to {self.decisions.title}.")
        if not rows or line.id is None:
            raise self.refusal(f"{line.subject} is not found here")
        return rows[0]

    def _moved(self, line: Decision) -> int:
        """Where `apply` left an image: without a fingerprint to tell, at the last of its possible names in use."""
        code = self.codes.get(line.label or "", UNSEEN)
        if line.id is None or code < 0 or _id_key(line.id) in self._rows_by_id:
            return self._by_id(line)
        paths = islice(new_paths(unguarded(line.id), self._above, self.classes.texts[code]), _MOST_NAMESAKES)
        rows = [row for path in paths for row in self._rows_by_id.get(_id_key(path), [])]
        if len(rows) > 1 and line.fingerprint in (prints := fingerprints(self.dataset, np.array(rows))):
            return rows[prints.index(str(line.fingerprint))]
        return rows[-1] if rows else self._by_id(line)

    @cached_property
    def _above(self) -> str:
        return above_classes(self.dataset.ids)

    @cached_property
    def _ids_are_rows(self) -> bool:
        return all(name == str(row) for row, name in enumerate(self.dataset.ids))

    @cached_property
    def _rows_by_id(self) -> dict[object, list[int]]:
        rows = defaultdict(list)
        for row, name in enumerate(self.dataset.ids):
            rows[_id_key(name)].append(row)
        return dict(rows)


def _id_key(name: str) -> object:
    return loose_key(fold_path(unguarded(name)).replace("\\", "/"))
