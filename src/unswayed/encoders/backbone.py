"""Finding a pretrained encoder's files, on the Hugging Face hub or in a local folder."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from unswayed.errors import InputError
from unswayed.files import cache_folder, staged
from unswayed.progress import say

# Settings, vocabularies and safetensors weights: never code or pickles.
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors", "[0-9]_*/*.json", "[0-9]_*/*.safetensors"]


@dataclass(frozen=True)
class Backbone:
    name: str
    folder: Path

    @classmethod
    def find(cls, name: str) -> Backbone:
        """`name` is a local folder, a hub name, or a short timm or sentence-transformers name."""
        local = Path(name).expanduser()
        backbone = cls(name, local if local.is_dir() else _download(name))
        if not _holds_model(backbone.folder):
            raise InputError(f"The encoder '{name}' needs a config.json and weights in model.safetensors.")
        return backbone

    def settings(self, file: str = "config.json") -> dict[str, Any]:
        path = self.folder / file
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"The {file} of the encoder '{self.name}' is damaged. Copy it again.") from error

    @property
    def modality(self) -> Literal["image", "text"]:
        config = self.settings()
        return "image" if "architecture" in config or "num_channels" in config else "text"

    @cached_property
    def fingerprint(self) -> str:
        """Changes when any file does, and not when the folder is moved or copied."""
        digest = hashlib.sha256()
        for path in self._files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:24]

    def copy_to(self, folder: Path) -> None:
        for path in self._files():
            copy = folder / path.relative_to(self.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)

    def _files(self) -> list[Path]:
        # macOS puts a hidden `._name` beside each file that it copies to another kind of disk.
        return sorted({path for pattern in _FILES for path in self.folder.glob(pattern) if path.name[0] != "."})


def _holds_model(folder: Path) -> bool:
    return (folder / "config.json").exists() and any(folder.glob("model*.safetensors"))


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    # The note is written once every file has arrived, so later runs need no network.
    note = cache_folder("downloads") / hashlib.sha256(name.encode()).hexdigest()[:24]
    if note.exists() and _holds_model(Path(note.read_text())):
        return Path(note.read_text())
    try:
        say(f"Fetching the encoder {name}")
        folder = snapshot_download(_hub_name(name), allow_patterns=_FILES)
    except Exception as error:  # The hub client passes on the errors of whichever HTTP library it uses.
        raise InputError(
            f"The encoder '{name}' could not be downloaded. "
            "Check the name and the connection, or give --backbone a local folder."
        ) from error
    with staged(note) as draft:
        draft.write_text(folder)
    return Path(folder)


def _hub_name(name: str) -> str:
    if "/" in name:
        return name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    import timm

    if timm.is_model(name):
        return str(timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id)
    return f"sentence-transformers/{name}"
