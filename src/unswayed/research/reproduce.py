"""A recipe's runs in an output folder: which are missing, running those, and the table and plot."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from unswayed.errors import InputError
from unswayed.files import staged
from unswayed.progress import duration, say
from unswayed.research import plots, tables
from unswayed.research.datasets import fingerprint
from unswayed.research.recipes import Cell, Experiment
from unswayed.research.runs import Runner


@dataclass(frozen=True)
class Job:
    cell: Cell
    seed: int
    seconds: float
    """The expected time."""


class Reproduction:
    """Each finished run is one file, named after what decides it. Recipes and processes can share `out`."""

    def __init__(
        self, experiment: Experiment, data: Path | None, out: Path, chosen: Sequence[Cell], *, download: bool = True
    ) -> None:
        self.experiment, self.out, self.chosen = experiment, out, chosen
        self.title = f"{experiment.title} ({experiment.scale} scale)"
        needed = {name for cell in self.chosen for name in (cell.settings.dataset, cell.settings.outside)}
        self.runner = Runner(data, needed if download else ())

    def plan(self) -> list[Job]:
        """The missing runs, seed by seed, so that a whole first table comes early."""
        finished = [(cell, self._finished(cell)) for cell in self.chosen]
        jobs = [
            Job(cell, seed, self.runner.expected_seconds(cell.settings))
            for cell, done in finished
            for seed in range(cell.settings.seeds)
            if seed not in done
        ]
        return sorted(jobs, key=lambda job: job.seed)

    def run(self, jobs: Sequence[Job]) -> list[str]:
        """Returns a line for each run that failed. One that diverges does not hold up the rest."""
        try:
            (self.out / "runs").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write to '{self.out}': {error.strerror}. Choose another --out.") from error
        failures = []
        for number, job in enumerate(jobs, 1):
            if job.seed in self._finished(job.cell):
                continue
            name = f"{job.cell.name}, seed {job.seed}"
            say(f"Run {number} of {len(jobs)} ({self.experiment.scale} scale): {name}")
            try:
                record = self.runner.run(job.cell.settings, job.seed)
            except InputError as error:
                failures.append(f"{name}: {error}")
                say(failures[-1])
                continue
            with staged(self._folder(job.cell) / f"seed{job.seed}.json") as draft:
                draft.write_text(json.dumps({"settings": self.runner.identity(job.cell.settings)} | record))
            accuracy = record["history"][-1]["test_accuracy"]
            say(f"{name}: {accuracy:.2%} at the last epoch, in {duration(record['seconds'])}")
            self._write_table(self.results())
        return failures

    def results(self) -> list[tables.Result]:
        """Every cell of the recipe, with all the seeds that have finished."""
        results = []
        for cell in self.experiment.cells:
            runs = []
            # A cell that was not chosen may need data that is not there. It then counts as not run.
            with suppress(InputError):
                runs = [run for _, run in sorted(self._finished(cell).items())]
            rates = [run["noise_rate"] for run in runs if run["noise_rate"] is not None]
            histories, rate = [run["history"] for run in runs], fmean(rates) if rates else None
            results.append(tables.Result(cell.row, cell.column, histories, rate, cell.paper, cell.group))
        return results

    def write(self) -> list[Path]:
        """Write the table (Markdown first) and the plot."""
        while True:
            results = self.results()
            paths = [*self._write_table(results), self._write_plot(results)]
            # Another process may have finished a run, and written newer files, in the meantime.
            if self.results() == results:
                return [path for path in paths if path is not None]

    @property
    def _stem(self) -> Path:
        return self.out / f"{self.experiment.name}.{self.experiment.scale}"

    def _folder(self, cell: Cell) -> Path:
        identity = json.dumps(self.runner.identity(cell.settings), sort_keys=True)
        return self.out / "runs" / fingerprint([identity.encode()])

    def _finished(self, cell: Cell) -> dict[int, dict[str, Any]]:
        runs = {}
        for path in self._folder(cell).glob("seed*.json"):
            # A file that was damaged after it was written is run again.
            with suppress(ValueError, KeyError, TypeError):
                run = json.loads(path.read_bytes())
                runs[run["seed"]] = run
        return runs

    def _write_table(self, results: Sequence[tables.Result]) -> list[Path]:
        pairs = zip(self.experiment.cells, results, strict=True)
        used = [(cell.settings.dataset, cell.settings.outside) for cell, result in pairs if result.histories]
        caveats = tables.distinct(self.runner.images(name).caveat for names in used for name in names if name)
        notes = [*self.experiment.notes, *filter(None, caveats)]
        return tables.write_table(results, self._stem, self.title, notes, self.experiment.scale)

    def _write_plot(self, results: Sequence[tables.Result]) -> Path | None:
        experiment, path = self.experiment, Path(f"{self._stem}.png")
        if experiment.plot == "sweep":
            return plots.write_sweep(results, path, self.title, experiment.sweep)
        if experiment.plot == "probabilities":
            return plots.write_probabilities(results, path, self.title)
        training = experiment.plot == "training"
        return plots.write_curves(results, path, self.title, training=training, start=experiment.plot_from)
