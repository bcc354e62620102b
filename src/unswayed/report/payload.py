"""The data that the page's script works on, held to a size that a browser opens at once."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from unswayed.data.cells import cell_text
from unswayed.data.display import shortened
from unswayed.data.labels import Classes
from unswayed.data.writing import csv_lines
from unswayed.report.findings import Findings
from unswayed.report.previews import Preview, Previews
from unswayed.report.queues import Entry, Queue, Rows, queues
from unswayed.review.decisions import COLUMNS, blank_decisions

_MOST_BYTES, _MOST_FOR_A_SIDE_LIST, _MOST_FOR_EARLIER = 18_000_000, 1_500_000, 5_000_000
_ROWS_AT_ONCE = 100


def as_script_json(value: Any) -> Markup:
    return htmlsafe_json_dumps(value, separators=(",", ":"))


def payload(findings: Findings, classes: Classes, rows: Rows) -> dict[str, Any]:
    earlier = [] if findings.decided is None else csv_lines(findings.decided)
    fits = len(as_script_json(earlier)) <= _MOST_FOR_EARLIER
    data = Previews(findings.dataset).describe() | {
        "classes": [shortened(name, 80) for name in classes.texts],
        # The script only joins cells, so the rules for quoting and for formulas stand once, in Python.
        "csv": {
            "header": ",".join(COLUMNS),
            "labels": csv_lines(pd.DataFrame({"label": classes.texts})),
            "earlier": earlier if fits else [],
        },
        "earlierLeftOut": 0 if fits else len(earlier),
    }
    cards, room, lists = _Cards(findings, classes, rows), _MOST_BYTES - len(as_script_json(data)), {}
    for queue in queues(findings, rows):
        used = cards.size
        entries = list(cards.fitting(queue, room if queue.name == "suspects" else used + _MOST_FOR_A_SIDE_LIST))
        if queue.name == "suspects":
            entries.sort(key=lambda entry: rows.rank[entry.row])
        lists[queue.name] = {"total": queue.total, "entries": [vars(entry) for entry in entries]}
    return data | {"lists": lists, **cards.stores}


class _Cards:
    """Collects what the entries need. `open` rows can be decided; `similar` and `test` rows are evidence."""

    def __init__(self, findings: Findings, classes: Classes, rows: Rows) -> None:
        self._findings, self._classes, self._rows = findings, classes, rows
        self._previews, self._test_previews = Previews(findings.dataset), Previews(findings.test)
        self.stores: dict[str, dict[int, Any]] = {"open": {}, "similar": {}, "test": {}}
        self.size = 0

    def fitting(self, queue: Queue, most: int) -> Iterator[Entry]:
        makers = {"open": self._open, "similar": self._similar, "test": self._test}
        for start in range(0, len(queue.entries), _ROWS_AT_ONCE):
            entries = queue.entries[start : start + _ROWS_AT_ONCE]
            needed = {need for entry in entries for need in self._needs(entry)}
            made = {store: make(sorted(row for its, row in needed if its == store)) for store, make in makers.items()}
            for entry in entries:
                new = [(store, row, made[store][row]) for store, row in self._needs(entry)]
                size = len(as_script_json([new, vars(entry)]))
                if self.size + size > most:
                    return
                self.size += size
                for store, row, card in new:
                    self.stores[store][row] = card
                yield entry

    def _needs(self, entry: Entry) -> list[tuple[str, int]]:
        needs = [("open", entry.row)]
        for relation, rows in entry.evidence.items():
            needs += [("test" if relation == "test" else "similar", row) for row in rows]
        return [(store, row) for store, row in needs if row not in self.stores[store]]

    def _open(self, shown: list[int]) -> dict[int, Any]:
        if not shown:
            return {}
        rows, dataset = self._rows, self._findings.dataset
        given = list(self._classes.decode(rows.given[shown]))
        lines = blank_decisions(np.array(shown), rows.ids[shown].tolist(), given, len(rows.ids), dataset)
        before, after = csv_lines(lines.loc[:, :"id"]), csv_lines(lines.loc[:, "given":])
        cards = self._labelled(self._previews.of(shown, large=True))
        for row, *around in zip(shown, before, after, strict=True):
            p_wrong = float(rows.p_wrong[row])
            cards[row] |= {
                "suggested": int(rows.suggested[row]),
                "p": None if math.isnan(p_wrong) else p_wrong,
                "flagged": bool(rows.flagged[row]),
                "csv": around,
            }
        return cards

    def _similar(self, shown: list[int]) -> dict[int, Any]:
        return self._labelled(self._previews.of(shown, large=False))

    def _labelled(self, previews: dict[int, Preview]) -> dict[int, Any]:
        rows = self._rows
        return {
            row: shown | {"id": _id(rows.ids[row], row), "given": int(rows.given[row])}
            for row, shown in previews.items()
        }

    def _test(self, shown: list[int]) -> dict[int, Any]:
        test = self._findings.test
        cards: dict[int, Any] = self._test_previews.of(shown, large=False)
        for row, card in cards.items():
            label = "" if test is None or test.labels is None else cell_text(test.labels.iloc[row])
            card |= {"id": _id(test.ids[row], row) if test else "", "label": shortened(label, 80)}
        return cards


def _id(name: object, row: int) -> str:
    return "" if str(name) == str(row) else shortened(str(name), 200)
