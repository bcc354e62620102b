"""The main job: files in; a model, a ranked list of labels and a report out."""

import json
import math
import os
import platform
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unswayed import __version__, hardware, ranks
from unswayed.audit.duplicates import conflicting_copies, copies_across
from unswayed.data.annotations import Mark
from unswayed.data.dataset import Dataset
from unswayed.data.writing import write_csv
from unswayed.errors import InputError
from unswayed.files import check_apart, check_replaceable, output_folder, staged
from unswayed.job import Job, Source, Sources
from unswayed.learners import LEARNERS
from unswayed.learners.base import Outcome
from unswayed.methods import METHODS, MethodChoice
from unswayed.model import Model, load
from unswayed.models.registry import NETWORKS
from unswayed.progress import say
from unswayed.report.findings import Findings, label_table, verdict_summary
from unswayed.report.page import write_report
from unswayed.review.label_studio import read_decisions
from unswayed.review.runs import Revision, Run
from unswayed.settings import Settings
from unswayed.training.checkpoint import Checkpoint, checkpoint_beside

_RUN_FILES = {"model", "labels.csv", "report.html", "summary.json"}
_DEFAULT_OUT = "unswayed-run"


@dataclass(frozen=True)
class FitResult:
    out: Path
    model: Model
    labels: pd.DataFrame
    """What labels.csv holds: one line per input row, most suspect first."""
    summary: dict[str, Any]


def _registering_modules() -> list[str]:
    builders = [*(entry.build for entry in METHODS.values()), *NETWORKS.values()]
    return [builder.__module__ for builder in builders if hasattr(builder, "__module__")]


@ranks.on_devices(_registering_modules)
def fit(
    data: Source,
    *,
    label: str = "label",
    out: str | os.PathLike | None = None,
    test: Source | None = None,
    overwrite: bool = False,
    resume: bool = False,
    id_column: str | None = None,
    kinds: Mapping[str, str] | None = None,
    trusted: Mark = None,
    votes: Mark = None,
    group: Mark = None,
    revision: Revision | None = None,
    **settings: Any,
) -> FitResult:
    """Train on a folder of images, a table or a data frame, and write the run to `out`.

    `settings` are the fields of `Settings`: method, options, train, backbone, epochs, seed, image_size, precision
    and devices. `revision` is set by `refit`.
    """
    started = time.perf_counter()
    chosen = Settings(**settings)
    method = LEARNERS[chosen.train].adapted(MethodChoice.parse(chosen.method, chosen.options))
    sources = Sources(
        data=data, test=test, label=label, id_column=id_column, kinds=kinds, trusted=trusted, votes=votes, group=group
    )
    folder = output_folder(out, _DEFAULT_OUT, partial(_is_taken, resume=resume))
    if not ranks.rank():
        check_apart(folder, *sources.places)
        _check_destination(folder, overwrite)
    job = Job.prepare(sources, chosen, revision)
    prepared = time.perf_counter()
    resolved: dict[str, Any] = {"method": method.name, "options": method.resolved_options, "backbone": chosen.backbones}
    resolved = asdict(chosen) | resolved | {"devices": ranks.count()}
    checkpoint = checkpoint_beside(folder)
    outcome = _train(job, method, resolved, checkpoint, resume=resume, afresh=overwrite and not resume)
    trained = time.perf_counter()

    labels = _label_table(job, outcome)
    summary = _summary(job, outcome, sources, resolved)
    backbones = [str(Path(name).absolute()) if os.path.isdir(name) else name for name in chosen.backbones]  # noqa: PTH112
    summary["arguments"] = sources.as_arguments() | asdict(chosen) | {"backbone": backbones}
    if revision is not None:
        summary["review"] = _before_and_after(job, revision)
    findings = _findings(job, outcome, labels, summary)
    # Another run may have taken the folder meanwhile. So it is chosen, and below checked, once more.
    if os.path.lexists(folder):
        folder = output_folder(out, _DEFAULT_OUT, _is_taken)
    with staged(folder) as draft:
        job.model.save(draft / "model")
        write_csv(labels, draft / "labels.csv")
        write_report(findings, draft / "report.html")
        spans = {
            "read_and_encode": prepared - started,
            "train": trained - prepared,
            "total": time.perf_counter() - started,
        }
        summary["timings"] = {name: round(seconds, 2) for name, seconds in spans.items()}
        summary = _as_json(summary)
        (draft / "summary.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
        _check_destination(folder, overwrite)
    checkpoint.unlink(missing_ok=True)
    return FitResult(folder, job.model, labels, summary)


def refit(
    run: str | os.PathLike,
    decisions: Source,
    *,
    data: Source | None = None,
    out: str | os.PathLike | None = None,
    **changes: Any,
) -> FitResult:
    """Train as in `run`, with the decided labels as trusted ones and without the dropped rows.

    `data` is the run's data if that has moved, or its corrected copy. `changes` replace other arguments of `fit`.
    """
    revision = Revision(Run.open(run), read_decisions(decisions))
    earlier, place = revision.run, revision.run.folder.resolve()
    folder = output_folder(out, str(place.with_name(f"{place.name}-reviewed")))
    check_apart(folder, earlier.folder, decisions)
    if "test_accuracy" in earlier.summary or changes.get("test") is not None:
        load(earlier.folder)  # Damage should show before the training, not after it.
    arguments = earlier.summary["arguments"] | asdict(earlier.reading) | {"data": earlier.data(data), "out": folder}
    return fit(**arguments | changes, revision=revision)


def _is_taken(folder: Path, resume: bool = False) -> bool:
    return os.path.lexists(folder) or (not resume and checkpoint_beside(folder).exists())


def _train(
    job: Job, method: MethodChoice, settings: dict[str, Any], path: Path, *, resume: bool, afresh: bool
) -> Outcome:
    """Goes on from the checkpoint at `path` unless `afresh`, which gives the same result sooner."""
    learner, encoded = job.model.learner, job.train.encoded
    if not learner.trains_on_all_ranks:
        ranks.go_on_alone()
    inputs, ids = encoded.readable_rows(), np.asarray(job.train.dataset.ids, object)[encoded.readable]
    identity = _as_json(settings | {"devices": None, "classes": job.model.classes.names})
    checkpoint = learner.checkpoint = Checkpoint(path, identity, inputs, job.evidence, ids)
    if not afresh:
        checkpoint.load()
    if resume and not checkpoint.states:
        say(f"There is no checkpoint '{path}', so training starts from the beginning.")
    try:
        outcome = learner.fit(inputs, job.evidence, method, settings["seed"])
    except KeyboardInterrupt:
        say(f"Stopped.{checkpoint.kept}")
        raise
    learner.checkpoint = None
    ranks.go_on_alone()
    return outcome


def _as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if hasattr(value, "tolist"):
        return _as_json(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _check_destination(folder: Path, overwrite: bool) -> None:
    held = check_replaceable(folder)
    if held - _RUN_FILES or (held and not (folder / "model" / "model.json").exists()):
        raise InputError(f"'{folder}' holds files that are not a run's. Choose a new or empty folder as --out.")
    if held and not overwrite:
        raise InputError(f"'{folder}' already holds a run. Choose another --out, or pass --overwrite.")


def _input_labels(job: Job) -> tuple[Dataset, np.ndarray]:
    """The input with every row, also those that a review dropped, and the class codes that training went by."""
    if job.review is None:
        return job.train.dataset, job.train.labels
    labels = job.model.classes.encode(pd.Series(job.review.dataset.labels))
    labels[job.train.places] = job.train.labels
    return job.review.dataset, labels


def _label_table(job: Job, outcome: Outcome) -> pd.DataFrame:
    dataset, labels = _input_labels(job)
    return label_table(dataset.ids, job.model.classes, labels, outcome.verdict, job.train.readable_places)


def _summary(job: Job, outcome: Outcome, sources: Sources, settings: dict[str, Any]) -> dict[str, Any]:
    train, test = job.train, job.test
    summary: dict[str, Any] = {
        "data": "data frame" if isinstance(sources.data, pd.DataFrame) else str(sources.data),
        **verdict_summary(job.model.classes, train.labels, outcome.verdict),
        "rows": len(_input_labels(job)[0]),
    }
    if test is not None:
        summary["test_accuracy"] = test.accuracy(job.model.probabilities(test.encoded))
        summary |= {"test_rows": len(test.dataset), "test_skipped": test.skipped()}
    columns = {"label": sources.label, "id_column": train.dataset.id_column}
    libraries = {name: version(name) for name in ("torch", "numpy", "scikit-learn", "onnxruntime")}
    return summary | {
        "skipped": train.skipped(),
        "notes": job.notes,
        "columns": train.dataset.kinds,
        "ignored_columns": train.dataset.ignored,
        "settings": settings | {"epochs": len(outcome.history)} | columns | sources.marks,
        "device": str(hardware.best_device()),
        "encoders": job.model.learner.encoding.describe(),
        "newly_encoded": train.encoded.computed + (test.encoded.computed if test else 0),
        "training": outcome.facts | {"history": outcome.history},
        "versions": {"unswayed": __version__, "python": platform.python_version(), **libraries},
    }


def _before_and_after(job: Job, revision: Revision) -> dict[str, Any]:
    before = {name: revision.run.summary[name] for name in ("estimated_noise_rate", "flagged")}
    if job.test is not None:
        # The earlier model is scored again, so that both figures are for the same test rows.
        model, test = load(revision.run.folder), job.test.dataset
        scored = replace(job.test, labels=model.classes.encode(pd.Series(test.labels)))
        before["test_accuracy"] = scored.accuracy(model.probabilities(model.learner.encoding.transform(test)))
    return revision.decisions.counts | {"before": before}


def _findings(job: Job, outcome: Outcome, labels: pd.DataFrame, summary: dict[str, Any]) -> Findings:
    rows, features = job.train.readable_places, job.train.encoded.readable_rows()
    conflicts = [rows[group] for group in conflicting_copies(outcome.copies, job.evidence.labels)]
    leaks = []
    if job.test is not None:
        pairs, test_rows = copies_across(features, job.test.encoded.readable_rows()), job.test.readable_places
        leaks = [(int(rows[own]), int(test_rows[other])) for own, other in pairs]
    summary |= {"conflicting_copies": len(conflicts), "test_rows_copied_from_training": len(leaks)}
    test = None if job.test is None else job.test.dataset
    decided = None if job.review is None else job.review.table()
    return Findings(
        summary, labels, outcome.verdict.joint, _input_labels(job)[0], conflicts, test, leaks, features, decided
    )
