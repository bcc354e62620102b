"""`unswayed apply`: a corrected copy of a table or folder."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unswayed.data.cells import listed
from unswayed.data.dataset import Reading
from unswayed.data.reading import REPEATS_LABEL, read_labels, read_with_table
from unswayed.data.tables import RawTable
from unswayed.errors import InputError
from unswayed.files import check_apart, check_empty, staged
from unswayed.review.decisions import Decisions
from unswayed.review.label_studio import read_decisions
from unswayed.review.matching import Review, match
from unswayed.review.rewriting import Edits, folder, parquet, text, workbook

_REWRITERS = {
    "delimited": text.rewrite_delimited,
    "jsonl": text.rewrite_jsonl,
    "parquet": parquet.rewrite,
    "xlsx": workbook.rewrite,
}


@dataclass(frozen=True)
class Applied:
    out: Path
    kept: int
    relabelled: int
    dropped: int
    notes: list[str]


def apply(
    data: str | os.PathLike,
    decisions: str | os.PathLike | pd.DataFrame,
    out: str | os.PathLike,
    *,
    label: str | None = None,
    id_column: str | None = None,
    kinds: dict[str, str] | None = None,
) -> Applied:
    """Write `data` to `out` in its own format, with the decided labels and without the dropped rows.

    A file from report.html says how the data was read. For another file, `label`, `id_column` and `kinds` do.
    """
    if not isinstance(data, str | os.PathLike):
        raise InputError("apply copies a file or a folder. Save the data frame, and pass its path.")
    source, target = Path(data).expanduser(), Path(out).expanduser()
    _check_destination(source, target)
    decided = read_decisions(decisions)
    dataset, table = read_with_table(data, _reading(decided, label, id_column, kinds))
    review = match(decided, dataset)
    if len(review.dropped) == len(dataset):
        raise InputError(f"{decided.title} drops every row, which would leave nothing to write.")
    with staged(target) as draft:
        if table is None:
            notes = []
            folder.rewrite(source, dataset, _new_names(review), review.dropped, draft)
        else:
            notes = [
                *_REWRITERS[table.format](table, _edits(review, table.units_rows), draft),
                *_cautions(review, table, target),
            ]
            _check_copy(draft, review)
        _check_destination(source, target)
    relabelled = len(review.relabelled)
    return Applied(target, len(review.settled) - relabelled, relabelled, len(review.dropped), notes)


def _reading(decided: Decisions, label: str | None, id_column: str | None, kinds: dict[str, str] | None) -> Reading:
    saved = decided.reading or Reading()
    return Reading(label or saved.label, id_column or saved.id_column, saved.kinds | (kinds or {}))


def _check_destination(source: Path, target: Path) -> None:
    check_apart(target, source)
    if os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for a very long name)
        check_empty(target)
    elif os.path.lexists(target):
        raise InputError(f"'{target}' exists already. Choose a new file as --out.")
    elif os.path.isfile(source) and target.suffix.lower() != source.suffix.lower():  # noqa: PTH113
        raise InputError(f"The copy keeps the format of '{source}'. End --out with '{source.suffix}'.")


def _new_names(review: Review) -> dict[int, str]:
    names = review.classes.texts
    return {row: names[code] for row, code in review.relabelled.items()}


def _edits(review: Review, offset: int) -> Edits:
    """Each new label is copied from a row that holds the class in its usual spelling."""
    labels, relabelled = pd.Series(review.dataset.labels), review.relabelled
    firsts = labels.dropna().drop_duplicates()
    first_rows: dict[object, int] = dict(zip(firsts.tolist(), firsts.index.tolist(), strict=True))
    any_rows: dict[int, int] = dict(zip(*np.unique(review.given, return_index=True), strict=True))
    models = {code: first_rows.get(review.classes.names[code], any_rows[code]) for code in set(relabelled.values())}
    copied = {row + offset: int(models[code]) + offset for row, code in relabelled.items()}
    return Edits(str(labels.name), copied, {row + offset for row in review.dropped})


def _cautions(review: Review, table: RawTable, target: Path) -> list[str]:
    dataset, cautions = review.dataset, []
    if review.relabelled and (echoes := [name for name, why in dataset.ignored.items() if why == REPEATS_LABEL]):
        cautions.append(f"These columns still hold the old labels, so do not train on them: {listed(echoes)}.")
    paths = (path for name, images in dataset.images.items() if name not in table.embedded for path in images.paths)
    if target.parent.resolve() != table.folder.resolve() and any(
        path and not Path(path).is_absolute() for path in paths
    ):
        cautions.append(f"The image paths are relative to '{table.folder}'. Move the copy there before you use it.")
    return cautions


def _check_copy(draft: Path, review: Review) -> None:
    """Read the copy back, so that a file which defeats a rewriter gives a refusal and not wrong labels."""
    written = read_labels(draft, review.dataset.reading or Reading())
    if not np.array_equal(review.classes.encode(written), review.labels[review.remaining]):
        raise InputError("The corrected copy does not read back as it should. Save the data again, and retry.")
