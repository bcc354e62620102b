"""Which rows the page offers for review, in which lists, and with which other rows as evidence."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from unswayed.audit.neighbours import are_comparable, misfits, similar_rows
from unswayed.data.labels import Classes
from unswayed.report.findings import Findings

_MOST_SUSPECTS, _MOST_PICTURED_SUSPECTS, _LEAST_SUSPECTS = 5000, 2000, 24
_ALWAYS_FIRST, _PER_MISTAKE, _MOST_FOR_MISTAKES = 200, 5, 400
_MOST_OTHERS, _MOST_COPIES = 300, 3


@dataclass(frozen=True)
class Rows:
    """labels.csv in input order, with class codes."""

    ids: np.ndarray
    given: np.ndarray
    suggested: np.ndarray
    p_wrong: np.ndarray
    flagged: np.ndarray
    rank: np.ndarray
    is_open: np.ndarray
    """Judged, and not decided in an earlier review."""

    @classmethod
    def of(cls, findings: Findings, classes: Classes) -> Self:
        rank = np.argsort(findings.labels["row"].to_numpy())
        table = findings.labels.iloc[rank]
        given, suggested = classes.encode(table["given"]), classes.encode(table["suggested"])
        is_open = suggested >= 0
        if findings.decided is not None:
            is_open[findings.decided["row"].to_numpy(np.intp)] = False
        ids, p_wrong, flagged = (table[name].to_numpy() for name in ("id", "p_wrong", "flagged"))
        return cls(ids, given, suggested, p_wrong, flagged, rank, is_open)


@dataclass(frozen=True)
class Entry:
    row: int
    evidence: dict[str, list[int]] = field(default_factory=dict)
    """Rows by their relation to this one: given, suggested, copies, nearest, or test for test rows."""


@dataclass(frozen=True)
class Queue:
    name: str
    total: int
    """How many rows belong here, shown or not."""
    entries: list[Entry]
    """In the order in which they deserve the page's room."""


def queues(findings: Findings, rows: Rows) -> list[Queue]:
    """The suspects come last, since they get whatever room the others leave."""
    has_pictures = findings.dataset is not None and bool(findings.dataset.images)
    finder = _Finder(findings.features if findings.dataset is not None else None, rows, 3 if has_pictures else 2)
    unlabelled = np.flatnonzero(rows.is_open & (rows.given < 0))
    leaks = {own: other for own, other in reversed(findings.leaks) if rows.is_open[own]}
    suspects = _suspects(rows, _MOST_PICTURED_SUSPECTS if has_pictures else _MOST_SUSPECTS)
    return [
        _conflicts(findings, rows),
        Queue("leaks", len(leaks), [Entry(own, {"test": [leaks[own]]}) for own in sorted(leaks)[:_MOST_OTHERS]]),
        finder.misfits(),
        Queue("unlabelled", len(unlabelled), finder.entries(unlabelled[:_MOST_OTHERS])),
        Queue("suspects", int(rows.flagged.sum()), finder.entries(suspects)),
    ]


def _suspects(rows: Rows, most: int) -> np.ndarray:
    """The top of the list, and the top few of each kind of mistake, so that each cell of the matrix has examples."""
    ranked = np.argsort(rows.rank)
    ranked = ranked[(rows.is_open & (rows.given >= 0))[ranked]]
    flagged = ranked[rows.flagged[ranked]]
    kinds = pd.Series(flagged).groupby([rows.given[flagged], rows.suggested[flagged]])
    leading = (kinds.cumcount() < _PER_MISTAKE).to_numpy()
    by_frequency = np.argsort(-kinds.transform("size").to_numpy()[leading], kind="stable")
    examples = flagged[leading][by_frequency][:_MOST_FOR_MISTAKES]
    top = ranked[: max(_LEAST_SUSPECTS, len(flagged))]
    return pd.unique(np.concatenate([top[:_ALWAYS_FIRST], examples, top[:most]]))[:most]


def _conflicts(findings: Findings, rows: Rows) -> Queue:
    entries: list[Entry] = []
    for group in findings.conflicts[:_MOST_OTHERS]:
        one_per_label = group[np.unique(rows.given[group], return_index=True)[1]]
        # A thousand equal rows with two labels must not crowd out the other sets.
        for row in np.union1d(one_per_label[: 2 * _MOST_COPIES], group[: 2 * _MOST_COPIES]).tolist():
            others = one_per_label[rows.given[one_per_label] != rows.given[row]]
            entries += [Entry(row, {"copies": others[:_MOST_COPIES].tolist()})] * bool(rows.is_open[row])
    total = int(rows.is_open[np.concatenate(findings.conflicts)].sum()) if len(findings.conflicts) else 0
    return Queue("conflicts", total, entries[:_MOST_OTHERS])


class _Finder:
    """Searches the features, which only the judged rows have."""

    def __init__(self, features: np.ndarray | None, rows: Rows, count: int) -> None:
        self._features, self._rows, self._count = features if are_comparable(features) else None, rows, count
        self._judged = np.flatnonzero(rows.suggested >= 0)

    def entries(self, shown: np.ndarray) -> list[Entry]:
        """With similar rows of both classes. Only rows whose own labels look right can be evidence."""
        entries, rows = [Entry(row) for row in shown.tolist()], self._rows
        if self._features is None:
            return entries
        sound = np.where(~rows.flagged & (rows.p_wrong < 0.5), rows.given, -1)[self._judged]
        given, suggested = rows.given[shown], rows.suggested[shown]
        for relation, wanted in ("given", given), ("suggested", np.where(suggested == given, -1, suggested)):
            found = similar_rows(self._features, np.searchsorted(self._judged, shown), wanted, sound, self._count)
            for entry, similar in zip(entries, found, strict=True):
                if similar[0] >= 0:
                    entry.evidence[relation] = self._judged[similar[similar >= 0]].tolist()
        return entries

    def misfits(self) -> Queue:
        if self._features is None:
            return Queue("misfits", 0, [])
        far = misfits(self._features, self._rows.suggested[self._judged])
        far = far[self._rows.is_open[self._judged[far]]]
        shown, anyone = far[:_MOST_OTHERS], np.zeros(len(self._judged), int)
        nearest = self._judged[similar_rows(self._features, shown, anyone[shown], anyone, 3)]
        pairs = zip(self._judged[shown].tolist(), nearest.tolist(), strict=True)
        return Queue("misfits", len(far), [Entry(row, {"nearest": near}) for row, near in pairs])
