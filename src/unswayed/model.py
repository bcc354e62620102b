"""A trained model, and its folder."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unswayed import __version__
from unswayed.data.dataset import Dataset, Kind
from unswayed.data.labels import Classes
from unswayed.data.reading import read_like
from unswayed.data.sets import LABEL, as_frame
from unswayed.data.tables import TABLE_SUFFIXES
from unswayed.data.writing import write_csv
from unswayed.encoders.base import Encoded
from unswayed.errors import InputError
from unswayed.learners import LEARNERS
from unswayed.learners.base import Learner
from unswayed.models.registry import network_names
from unswayed.progress import say

FORMAT = 1
_DESCRIPTION = "model.json"


@dataclass
class Model:
    """`data` is a table, data frame, data set or folder; for a model with one input, also a list of paths or texts."""

    kinds: dict[str, Kind]
    classes: Classes
    learner: Learner
    id_column: str | None = None

    @property
    def classes_(self) -> np.ndarray:
        return self.classes.decode(np.arange(len(self.classes)))

    def predict(self, data: Any) -> np.ndarray:
        """One label per row, of the training labels' type. None for a row whose image cannot be read."""
        return self.classes.decode(most_likely(self.predict_proba(data)))

    def predict_proba(self, data: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`. NaN for a row whose image cannot be read."""
        return self.probabilities(self.learner.encoding.transform(self.read(data)))

    def predict_table(self, data: Any) -> pd.DataFrame:
        """`row`, `id`, `prediction` and `confidence`. `attrs["skipped"]` says why a row has no prediction."""
        dataset = self.read(data)
        encoded = self.learner.encoding.transform(dataset)
        probabilities = self.probabilities(encoded)
        table = pd.DataFrame({"row": range(len(dataset)), "id": dataset.ids})
        table["prediction"] = self.classes.decode(most_likely(probabilities))
        table["confidence"] = probabilities.max(1).astype(float).round(6)
        table.attrs["skipped"] = dict(sorted(encoded.failures.items()))
        return table

    def read(self, data: Any, label: str | None = None) -> Dataset:
        dataset = read_like(as_frame(data, label or LABEL), self.kinds, label=label, usual_id=self.id_column)
        for note in dataset.notes:
            say(note)
        return dataset

    def probabilities(self, encoded: Encoded) -> np.ndarray:
        probabilities = np.full((len(encoded.array), len(self.classes)), np.nan, np.float32)
        if (readable := encoded.readable).any():
            probabilities[readable] = self.learner.predict_proba(encoded.readable_rows())
        return probabilities

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        description: dict[str, Any] = {
            "format": FORMAT,
            "written_by": f"unswayed {__version__}",
            "kinds": self.kinds,
            "id_column": self.id_column,
            "classes": self.classes.to_json(),
            "train": next(name for name, kind in LEARNERS.items() if isinstance(self.learner, kind)),
            "learner": self.learner.save(folder),
        }
        description["sha256"] = {path.name: _digest(path) for path in sorted(folder.iterdir()) if path.is_file()}
        description["checksum"] = _checksum(description)
        (folder / _DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")


def load(folder: str | os.PathLike) -> Model:
    """Open a run's folder, or the `model` folder inside it. No code from it is run."""
    folder = Path(folder).expanduser()
    if (folder / "model" / _DESCRIPTION).is_file():
        folder /= "model"
    if not (folder / _DESCRIPTION).is_file():
        raise InputError(f"There is no model in '{folder}'. Name the folder that `unswayed fit` wrote.")
    try:
        saved = json.loads((folder / _DESCRIPTION).read_bytes())
        if saved["format"] > FORMAT:
            raise InputError(f"The model in '{folder}' needs a newer unswayed: its format is {saved['format']}.")
        if saved.pop("checksum") != _checksum(saved):
            raise ValueError(f"{_DESCRIPTION} has changed")
        for name, digest in saved["sha256"].items():
            if _digest(folder / Path(name).name) != digest:
                raise ValueError(f"{name} has changed")
        if (network := saved["learner"].get("architecture")) not in (None, *network_names()):
            raise InputError(f"The model needs the network {network!r}. Import its module first, or pass --plugin.")
        learner = LEARNERS[saved["train"]].load(saved["learner"], folder)
        return Model(saved["kinds"], Classes.from_json(saved["classes"]), learner, saved["id_column"])
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(f"The model in '{folder}' is damaged ({cause}). Copy or fit it again.") from error


def write_predictions(run: str, data: str, out: Path) -> pd.DataFrame:
    """Write `predict_table` to `out`, which may replace earlier predictions and nothing else."""
    out = out.expanduser()
    _check_predictions_file(out, Path(data).expanduser())
    table = load(run).predict_table(data)
    if len(skipped := table.attrs["skipped"]) == len(table):
        raise InputError(f"No image of '{data}' can be read. One example is {skipped[0]}.")
    _check_predictions_file(out, Path(data).expanduser())
    write_csv(table, out)
    return table


def _check_predictions_file(out: Path, data: Path) -> None:
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            is_predictions = file.readline(100).strip() == b"row,id,prediction,confidence"
        if not is_predictions or (data.exists() and out.samefile(data)):
            raise InputError(f"'{out}' exists and is not a file of earlier predictions. Choose another --out.")
    if out.is_dir() or out.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
        raise InputError(f"Predictions are written as a CSV file. Name one as --out, not '{out}'.")


def most_likely(probabilities: np.ndarray) -> np.ndarray:
    """Class codes, with -1 for a row of NaN."""
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(1))


def _checksum(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
