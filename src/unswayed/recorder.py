"""labels.csv and the report from any PyTorch training run. Until they are written, this needs torch alone."""

# Some annotated types are not imported at run time, and inspect.signature would evaluate them.
from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch.distributed as dist

from unswayed import __version__
from unswayed.errors import InputError
from unswayed.files import check_apart, check_replaceable, output_folder, staged
from unswayed.losses import Indexed
from unswayed.losses.record import Record

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from unswayed.data.dataset import Dataset
    from unswayed.data.labels import Classes
    from unswayed.report.findings import Findings

_FILES = {"labels.csv", "report.html", "summary.json"}
_DEFAULT_OUT = "unswayed-labels"
_STAGES = (3, 9, 27)
# Rows x classes, past which one sum per row is kept, since four would take over 4 GB.
_MOST_CELLS_IN_STAGES = 2**28
_SELF_JUDGED = (
    "The labels were judged by the network that was trained on them. One that memorises wrong labels finds too few, "
    "and one that is barely trained finds too many."
)


class Recorder(Record):
    """Call it as a loss is called, `recorder(logits, target, index)`, and `write` when training is over.

    It works beside any loss, and follows the losses' conventions for validation, checkpoints and several processes.
    """

    def __init__(self, num_samples: int, num_classes: int, *, ignore_index: int = -100) -> None:
        stages = _STAGES if num_samples * num_classes <= _MOST_CELLS_IN_STAGES else ()
        super().__init__(num_samples, num_classes, stages, ignore_index=ignore_index)

    def ranking(self, classes: Sequence[Any] | None = None, ids: Sequence[Any] | None = None) -> pd.DataFrame:
        """What labels.csv would hold: one line per row, most suspect first."""
        return self._findings(None, classes, ids).labels

    def write(
        self,
        out: str | os.PathLike | None = None,
        data: Any = None,
        *,
        classes: Sequence[Any] | None = None,
        ids: Sequence[Any] | None = None,
        overwrite: bool = False,
    ) -> Path | None:
        """Write labels.csv, report.html and summary.json, and return their folder. Only rank 0 does so.

        `data` lets the page show the rows: the training set, a data frame or a table file, in the order of the indices.
        """
        from unswayed.data.writing import write_csv
        from unswayed.report.page import write_report

        if dist.is_available() and dist.is_initialized() and dist.get_rank():
            return None
        folder = destination(out, overwrite)
        check_apart(folder, data)
        findings = self._findings(data, classes, ids)
        with staged(folder) as draft:
            draft.mkdir()
            write_csv(findings.labels, draft / "labels.csv")
            write_report(findings, draft / "report.html")
            (draft / "summary.json").write_text(json.dumps(findings.summary, indent=1), encoding="utf-8")
            destination(folder, overwrite)
        return folder

    def _findings(self, data: Any, names: Sequence[Any] | None, ids: Sequence[Any] | None) -> Findings:
        from unswayed.audit.ranking import judge
        from unswayed.data.cells import cell_text
        from unswayed.data.labels import Classes
        from unswayed.report.findings import Findings, label_table, verdict_summary
        from unswayed.report.queues import Rows, queues

        if (found := self.belief()) is None:
            raise InputError(
                "The recorder has not seen labels of two classes. Call it with each training batch, in training mode."
            )
        verdict, labels, seen = judge(*found), self.labels.numpy(), (self.visits > 0).numpy()
        unlabelled, notes = int((labels[seen] < 0).sum()), self._notes(int((~seen).sum()))
        facts = {"unlabelled_rows": unlabelled, "notes": notes, "passes": self.passes}

        def named(names: Sequence[Any] | None, ids: Sequence[Any] | None, dataset: Dataset | None) -> Findings:
            classes = _classes(range(self.num_classes) if names is None else names, self.num_classes)
            texts = [cell_text(name) for name in (range(self.num_samples) if ids is None else ids)]
            if len(texts) != self.num_samples:
                raise InputError(f"There are {len(texts):,} ids for {self.num_samples:,} rows. Give one per row.")
            summary = verdict_summary(classes, labels, verdict) | facts | {"versions": {"unswayed": __version__}}
            return Findings(summary, label_table(texts, classes, labels, verdict, seen), verdict.joint, dataset)

        bare = named(names, ids, None)
        if data is None:
            return bare
        lists = queues(bare, Rows.of(bare, Classes(bare.summary["classes"])))
        shown = {entry.row for queue in lists for entry in queue.entries}
        dataset, own_names = _readable(data, shown, labels, self.num_classes)
        own_ids = None if dataset is None else dataset.ids
        return named(own_names if names is None else names, own_ids if ids is None else ids, dataset)

    def _notes(self, unseen: int) -> list[str]:
        notes = [_SELF_JUDGED]
        last = dict(enumerate(self.stages, 1)).get(self.stages_before_memorising() or 0, self.passes)
        if last < self.passes:
            notes.append(f"The network came to accept nearly every label, so only passes 2 to {last} count.")
        if unseen:
            notes.append(f"{unseen:,} rows never reached the recorder, and are not judged.")
        return notes


def destination(out: str | os.PathLike | None, overwrite: bool) -> Path:
    """The folder that `Recorder.write` would fill. Call it before training, to learn early that it cannot."""
    folder = output_folder(out, _DEFAULT_OUT)
    held = check_replaceable(folder)
    if held - _FILES:
        raise InputError(f"'{folder}' holds other files. Choose a new or empty folder for the ranked labels.")
    if held and not overwrite:
        raise InputError(f"'{folder}' already holds ranked labels. Choose another folder, or pass overwrite=True.")
    return folder


def _classes(names: Sequence[Any], count: int) -> Classes:
    import pandas as pd

    from unswayed.data.cells import cell_text
    from unswayed.data.labels import Classes

    plain = [name if isinstance(name, int | float) else cell_text(name) for name in pd.Series(list(names)).tolist()]
    # Spellings that differ only in case or spaces are one class everywhere else.
    if Classes(plain).encode(pd.Series(plain)).tolist() != list(range(count)):
        raise InputError(f"classes must hold {count} different names, in the order of the logits.")
    return Classes(plain)


def _readable(data: Any, shown: set[int], labels: np.ndarray, classes: int) -> tuple[Dataset | None, list[Any] | None]:
    """The rows for the page, if they hold anything to show, and the classes' names if `data` knows them."""
    import pandas as pd

    from unswayed.data.reading import NoInputs, read_dataset
    from unswayed.data.sets import LABEL, Rows, read_rows
    from unswayed.data.tables import data_rows, read_table

    data = data.dataset if isinstance(data, Indexed) else data
    if isinstance(data, str | os.PathLike):
        data = Path(data).expanduser()
        if not data.is_file():
            raise InputError(f"'{data}' is not a table file. For a folder of images, pass the data set that reads it.")
    if is_table := isinstance(data, Path | pd.DataFrame):
        rows = Rows(data_rows(read_table(data, [LABEL]), LABEL).cells)
    else:
        # The length is checked first, since the shown rows may not exist.
        rows = read_rows(data, shown if not hasattr(data, "__len__") or len(data) == len(labels) else ())
    if len(rows.cells) != len(labels):
        raise InputError(f"The data has {len(rows.cells):,} rows and the run had {len(labels):,}. Pass the same rows.")
    column, kinds = rows.label_column(), dict.fromkeys(rows.images, "image")
    source = data if is_table else rows.cells
    names, dataset = rows.class_names.get(column or ""), None
    # Vectors and token ids cannot be shown, and the ranking stands without them.
    with suppress(NoInputs):
        dataset = read_dataset(source, label=column, kinds=kinds)
    if is_table and dataset is not None and dataset.labels is not None:
        names = _names_in(dataset.labels, labels, classes)
    return dataset, names if names is not None and len(names) == classes else None


def _names_in(given: pd.Series, labels: np.ndarray, count: int) -> list[Any]:
    """What a table calls each class. Its labels also show whether its rows are in the order of the indices."""
    import pandas as pd

    pairs = pd.DataFrame({"code": labels, "name": given})[labels >= 0].dropna()
    usual = pairs.groupby("code")["name"].agg(lambda names: names.value_counts().index[0])
    if (pairs["name"] != pairs["code"].map(usual)).mean() > 0.1:
        raise InputError("The data's labels are not those of the run. Pass its rows in the order of the indices.")
    return [usual.get(code, code) for code in range(count)]
