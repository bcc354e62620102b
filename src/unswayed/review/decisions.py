"""DECISIONS.csv: how it is written, and how it is read after people and spreadsheets have handled it."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from unswayed.data.cells import cell_text, listed
from unswayed.data.dataset import Dataset, Reading
from unswayed.data.header import match_columns
from unswayed.data.tables import read_table
from unswayed.errors import InputError
from unswayed.review.fingerprints import fingerprints

ACTIONS = ("keep", "relabel", "drop")
COLUMNS = ("row", "id", "action", "label", "given", "earlier", "fingerprint", "source")


@dataclass(frozen=True)
class Decision:
    """The cells of one line. None stands for a column that the file lacks, or a cell that says nothing."""

    row: int | None
    id: str | None
    action: str
    label: str | None
    given: str | None
    earlier: str | None
    fingerprint: str | None

    @property
    def subject(self) -> str:
        return f"id {listed([self.id])}" if self.row is None else f"row {self.row}"


@dataclass(frozen=True)
class Decisions:
    title: str
    lines: list[Decision]
    rows: int | None = None
    """How many rows the reviewed data had."""
    reading: Reading | None = None
    """How the reviewed data was read."""

    @classmethod
    def read(cls, source: str | os.PathLike | pd.DataFrame) -> Self:
        if not isinstance(source, pd.DataFrame) and not (source := Path(source).expanduser()).is_file():
            raise InputError(f"There is no file of decisions '{source}'. Download one from report.html.")
        table = read_table(source, COLUMNS)
        found = match_columns(COLUMNS, table.columns)
        if "action" not in found or not found.keys() & {"row", "id"}:
            raise InputError(
                f"Decisions need the column action, and row or id. {table.title} has {listed(table.columns)}."
            )
        columns = [[cell_text(cell).strip() for cell in table.cells[name].tolist()] for name in found.values()]
        return cls.from_lines(
            table.title, [dict(zip(found, cells, strict=True)) for cells in zip(*columns, strict=True)]
        )

    @classmethod
    def from_lines(cls, title: str, lines: Sequence[Mapping[str, str]]) -> Self:
        decided = [_decision(line, title) for line in lines if line["action"] or line.get("label")]
        if not decided:
            raise InputError(f"{title} holds no decisions. Give some rows an action: keep, relabel or drop.")
        sources = {_source(text, title) for text in {line.get("source") for line in lines} if text}
        if len(sources) > 1:
            raise InputError(f"{title} mixes decisions made on different data. Apply each review's file by itself.")
        if not sources:
            return cls(title, decided)
        saved = json.loads(sources.pop())
        return cls(title, decided, saved.pop("rows"), Reading(**saved))

    @property
    def counts(self) -> dict[str, int]:
        """How many rows are kept, relabelled and dropped."""
        rows = {action: {line.subject for line in self.lines if line.action == action} for action in ACTIONS}
        return dict(zip(("kept", "relabelled", "dropped"), map(len, rows.values()), strict=True))


def blank_decisions(
    rows: np.ndarray, ids: Sequence[str], given: Sequence[object], total: int, dataset: Dataset | None
) -> pd.DataFrame:
    """The lines of DECISIONS.csv for some of `total` rows, with `action` and `label` still to be filled."""
    source: dict[str, Any] = {"rows": total}
    prints = [""] * len(rows)
    if dataset is not None and dataset.reading is not None:
        usual = asdict(Reading())
        source |= {name: value for name, value in asdict(dataset.reading).items() if value not in (None, usual[name])}
        prints = fingerprints(dataset, rows)
    cells = rows, ids, "", "", [cell_text(label) for label in given], "", prints, json.dumps(source)
    return pd.DataFrame(dict(zip(COLUMNS, cells, strict=True)), dtype=object)


def _decision(line: Mapping[str, str], title: str) -> Decision:
    row, name, label = line.get("row", ""), line.get("id") or None, line.get("label") or None
    if not (row or name):
        raise InputError(f"A decision in {title} has neither a row nor an id. Fill in one of them.")
    if row and not re.fullmatch(r"[0-9]{1,15}(\.0)?", row):
        raise InputError(f"{listed([row])} in {title} is not a row number. Rows are counted from 0, as in labels.csv.")
    number = int(row.removesuffix(".0")) if row else None
    checks = (line.get(column) or None for column in ("given", "earlier", "fingerprint"))
    decision = Decision(number, name, line["action"].lower(), label, *checks)
    if decision.action not in ACTIONS:
        raise InputError(
            f"The action for {decision.subject} in {title} is {listed([line['action']])}. Write keep, relabel or drop."
        )
    if decision.action == "relabel" and label is None:
        raise InputError(f"{title} relabels {decision.subject} but gives no label. Fill in its label.")
    return decision


def _source(text: str, title: str) -> str:
    """The cell in a form that is the same for the same data."""
    try:
        saved = json.loads(text)
        rows = saved.pop("rows")
        reading = Reading(**saved)
        words = [reading.label, reading.id_column or "", *reading.kinds.values()]
        if not (isinstance(rows, int) and all(isinstance(word, str) for word in words)):
            raise TypeError
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"A cell of the column 'source' in {title} was changed: {listed([text])}. Empty it."
        ) from error
    return json.dumps({"rows": rows, **asdict(reading)}, sort_keys=True)
