"""One file that holds an unfinished run, and is replaced all at once."""

import json
import os
import zlib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from unswayed import ranks
from unswayed.audit.evidence import Evidence
from unswayed.errors import InputError
from unswayed.training.snapshot import packed, unpacked

FORMAT = 3
SUFFIX = ".checkpoint"
# A head's epochs take milliseconds, and a large set's take hours.
_SECONDS_BETWEEN = {"epochs": 2.0, "steps": 300.0}


def checkpoint_beside(folder: Path) -> Path:
    folder = folder.resolve()
    return folder.with_name(folder.name + SUFFIX)


class Checkpoint:
    """The states of a run's trainers by name, with what identifies the run. Only the first process touches the file."""

    def __init__(
        self, path: Path, settings: Mapping[str, Any], inputs: np.ndarray, evidence: Evidence, ids: np.ndarray
    ) -> None:
        self.path, self.states = path, dict[str, Any]()
        self.choices: dict[str, str] = {}
        """What was picked for the run as it began, and holds to its end."""
        self._settings, self._inputs, self._evidence, self._ids = dict(settings), inputs, evidence, ids
        self._saved_at = monotonic()

    def load(self) -> None:
        """Take up the file, if there is one. Another run's is refused."""
        if (saved := ranks.from_first(None if ranks.rank() else self._read())) is None:
            return
        if difference := self._difference(saved):
            raise InputError(
                f"'{self.path}' holds an unfinished run, and {difference}. "
                "Restore that to go on with it, or pass --overwrite to start afresh."
            )
        self.states, self.choices = saved["states"], saved["choices"]

    def due(self, between: str) -> bool:
        return not ranks.rank() and monotonic() - self._saved_at >= _SECONDS_BETWEEN[between]

    def save(self, name: str, state: dict[str, Any]) -> None:
        run = {"settings": self._settings, "choices": self.choices, "rows": self._rows}
        outline, tensors = packed(run | {"states": self.states | {name: state}})
        draft = self.path.with_name(f".{self.path.name}.partial")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            save_file(tensors, draft, {"format": str(FORMAT), "outline": json.dumps(outline)})
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.replace(self.path)
        except (OSError, SafetensorError) as error:
            raise InputError(f"The checkpoint '{self.path}' cannot be written ({error}).{self.kept}") from error
        finally:
            draft.unlink(missing_ok=True)
        self._saved_at = monotonic()

    @property
    def kept(self) -> str:
        """A sentence for the end of an error."""
        return f" The last checkpoint is kept in '{self.path}', for --resume." if self.path.exists() else ""

    def _read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                metadata, names = file.metadata(), file.keys()
                if int(metadata["format"]) > FORMAT:
                    raise InputError(f"'{self.path}' needs a newer unswayed: its format is {metadata['format']}.")
                tensors = {name: file.get_tensor(name).clone() for name in names}
            saved = unpacked(json.loads(metadata["outline"]), tensors)
            if int(metadata["format"]) == 1:
                self._migrate(saved["settings"])
            if int(metadata["format"]) < 3:
                # These formats had one default network from scratch.
                saved["choices"] = {"network": "small"}
            return saved
        except (SafetensorError, LookupError, TypeError, json.JSONDecodeError) as error:
            raise InputError(
                f"The checkpoint '{self.path}' is damaged ({error}). Delete it to start afresh."
            ) from error

    def _migrate(self, settings: dict[str, Any]) -> None:
        """Format 1 gives `auto` a psdr_alpha of 1 where a whole network's was left to the default."""
        defaulted = settings["method"] == "auto" and settings["options"]["psdr_alpha"] == 1
        if defaulted and settings["train"] != "head" and self._settings["options"].get("psdr_alpha") == 0:
            settings["options"]["psdr_alpha"] = 0.0

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        """A number per row for each thing that training reads."""
        evidence = self._evidence
        known = {"input": self._inputs, "label": evidence.labels, "trusted mark": evidence.trusted}
        known |= {"votes": evidence.votes, "group": evidence.groups}
        return {name: _digests(values, len(evidence.labels)) for name, values in known.items()}

    def _difference(self, saved: dict[str, Any]) -> str:
        earlier = _with_options(saved["settings"])
        for name, value in _with_options(self._settings).items():
            if (before := earlier.get(name)) != value:
                return f"its {name} changed from {before} to {value}"
        for name, digests in self._rows.items():
            if len(before := saved["rows"][name]) != len(digests):
                return f"its data changed from {len(before):,} rows to {len(digests):,}"
            if len(changed := np.flatnonzero(before != digests)):
                if name == "input" and len(moved := _relabelled(saved["rows"], self._rows)):
                    name, changed = "label", moved
                return f"the {name} of {len(changed):,} of its rows changed, first that of '{self._ids[changed[0]]}'"
        return ""


def _relabelled(before: dict[str, np.ndarray], now: dict[str, np.ndarray]) -> np.ndarray:
    """The rows whose input is known under another label. Moving a file to another class shifts the rows between."""
    if np.array_equal(before["label"], now["label"]):
        return np.zeros(0, int)
    pairs, known = (rows["input"] + (rows["label"] << 32) for rows in (now, before))
    return np.flatnonzero(np.isin(now["input"], before["input"]) & ~np.isin(pairs, known))


def _with_options(settings: dict[str, Any]) -> dict[str, Any]:
    """The method's options as settings of their own."""
    options = {f"option {name}": value for name, value in settings.get("options", {}).items()}
    return settings | {"options": None} | options


def _digests(values: np.ndarray | None, rows: int) -> np.ndarray:
    if values is None:
        return np.zeros(rows, np.int64)
    if values.ndim == 1 and values.dtype != object:
        return values.astype(np.int64)
    return np.array([zlib.crc32(row.tobytes()) for row in values], np.int64)
