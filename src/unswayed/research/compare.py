"""Several methods on a user's data, under one protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from unswayed.audit.duplicates import apart, copy_groups, looks_embedded
from unswayed.audit.evidence import Evidence
from unswayed.errors import InputError, unknown_name
from unswayed.files import check_apart, check_empty, output_folder, staged
from unswayed.job import Job, Source, Sources
from unswayed.learners.base import Predictor
from unswayed.methods import MethodChoice
from unswayed.progress import say
from unswayed.research.noise import Noise
from unswayed.research.plots import write_curves
from unswayed.research.tables import Result, markdown, write_table
from unswayed.settings import Settings

_HELD_OUT_FOLDS = 5
_DEFAULT_OUT = "unswayed-compare"


@dataclass(frozen=True)
class Comparison:
    out: Path
    results: list[Result]
    table: str
    skipped: list[dict[str, Any]]
    test_skipped: list[dict[str, Any]]


def compare(
    data: Source,
    methods: Sequence[str],
    *,
    noise: str | None = None,
    seeds: int = 3,
    out: str | Path | None = None,
    options: Mapping[str, Any] | None = None,
    **others: Any,
) -> Comparison:
    """`others` are the arguments of `unswayed.fit`. Each seed draws its own noise, the same for every method."""
    named = {field.name: others.pop(field.name) for field in fields(Sources) if field.name in others}
    sources, settings = Sources(data=data, **named), Settings(**others)
    if not methods or seeds < 1:
        raise InputError("Name the methods to compare, as in --methods ce,tcr,auto, and at least one seed.")
    choices, corruption = _choices(methods, options or {}), Noise.parse(noise or "none")
    if corruption.kind == "open-set":
        raise InputError("Open-set noise needs images from outside the data. `unswayed reproduce tcr-table3` has it.")
    if noise and sources.votes:
        raise InputError("Votes would give away the labels that --noise corrupts. Use one or the other.")
    folder = output_folder(out, _DEFAULT_OUT)
    check_apart(folder, *sources.places)
    check_empty(folder)
    job = Job.prepare(sources, settings)
    inputs, evidence, test_inputs, test_labels, test_count, notes = _split(job, settings.seed)

    def watch(predict: Predictor) -> dict[str, float]:
        return {"test_accuracy": float((predict(test_inputs).argmax(1) == test_labels).sum() / test_count)}

    histories: dict[str, list[Any]] = {choice.name: [] for choice in choices}
    rates, learner = [], job.model.learner
    for seed in range(settings.seed, settings.seed + seeds):
        noisy = _corrupted(evidence, corruption, inputs, seed)
        rates.append(float((noisy.labels != evidence.labels).sum() / (evidence.labels >= 0).sum()))
        for choice in choices:
            history = learner.fit(inputs, noisy, learner.adapted(choice), seed, watch).history
            histories[choice.name].append(history)
            say(f"{choice.name}, seed {seed}: {history[-1]['test_accuracy']:.2%}")
    column, rate = (str(corruption), float(np.mean(rates))) if noise else ("given labels", None)
    results = [Result(name, column, runs, rate) for name, runs in histories.items()]
    title = f"Methods on {Path(data).name if isinstance(data, str | Path) else 'a data frame'}"
    folder = output_folder(out, _DEFAULT_OUT)
    with staged(folder) as draft:
        draft.mkdir()
        write_table(results, draft / "table", title, notes)
        write_curves(results, draft / "curves.png", title)
        check_empty(folder)
    test_skipped = job.test.skipped() if job.test else []
    return Comparison(folder, results, markdown(results, title, notes), job.train.skipped(), test_skipped)


def _choices(methods: Sequence[str], options: Mapping[str, Any]) -> list[MethodChoice]:
    bare = {choice.name: choice for choice in map(MethodChoice.parse, methods)}
    given: dict[str, dict[str, Any]] = {name: {} for name in bare}
    # A setting for one method comes last, so that it wins over one for all.
    for key, value in sorted(options.items(), key=lambda pair: "." in pair[0]):
        owner, _, option = key.lower().rpartition(".")
        takers = [
            name
            for name, choice in bare.items()
            if owner in ("", name, choice.base) and option.replace("-", "_") in choice.known_options
        ]
        if not takers:
            known = [f"{name}.{option}" for name, choice in bare.items() for option in choice.known_options]
            raise unknown_name("option", key, known)
        for name in takers:
            given[name][option] = value
    return [MethodChoice.parse(name, given[name]) for name in bare]


def _split(job: Job, seed: int) -> tuple[np.ndarray, Evidence, np.ndarray, np.ndarray, int, list[str]]:
    """Training inputs and evidence; readable test inputs, their labels, the count of test rows; notes."""
    inputs, evidence, test = job.train.encoded.readable_rows(), job.evidence, job.test
    if test is not None:
        readable = test.encoded.readable
        if not readable.any():
            raise InputError(f"No test image can be read. One example is {test.encoded.failures[0]}.")
        return inputs, evidence, test.encoded.readable_rows(), test.labels[readable], int(test.scored.sum()), []
    # A held-out row with a copy in training would reward memorising.
    groups = apart(copy_groups(inputs), evidence.groups, embedded=inputs.ndim != 2 or looks_embedded(inputs))
    held = (replace(evidence, groups=groups).folds(_HELD_OUT_FOLDS, seed) == 0) & (evidence.labels >= 0)
    if not 0 < held.sum() < (evidence.labels >= 0).sum():
        raise InputError("There are too few rows or groups to hold some out. Pass --test.")
    note = f"Tested on {held.sum():,} held-out rows with their given labels. If some are wrong, --test is fairer."
    return inputs[~held], evidence.take(~held), inputs[held], evidence.labels[held], int(held.sum()), [note]


def _corrupted(evidence: Evidence, noise: Noise, inputs: np.ndarray, seed: int) -> Evidence:
    if noise.needs_inputs and inputs.dtype == object:
        raise InputError("Instance noise needs features or pixels. Use --train head for text.")
    labels = noise.apply(evidence.labels, evidence.num_classes, seed, inputs).labels
    if evidence.trusted is not None:
        labels = np.where(evidence.trusted, evidence.labels, labels)
    return replace(evidence, labels=labels)
