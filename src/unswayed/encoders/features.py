"""Every input column of a data set, side by side in one feature matrix."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from unswayed.data.dataset import Dataset
from unswayed.data.images import EMPTY_CELL
from unswayed.encoders import image, text
from unswayed.encoders.backbone import Backbone
from unswayed.encoders.base import Encoded, texts_of
from unswayed.encoders.ngrams import NgramEncoder
from unswayed.encoders.table import TableEncoder
from unswayed.errors import InputError
from unswayed.settings import Settings

Pretrained = image.ImageEncoder | text.TextEncoder


@dataclass
class Features:
    table: TableEncoder
    pretrained: dict[str, Pretrained]
    ngrams: dict[str, NgramEncoder]

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        named = _named_backbones(dataset, settings)
        features = cls(TableEncoder.fit(dataset.cells, dataset.kinds), {}, {})
        for column, kind in dataset.kinds.items():
            if kind == "image":
                backbone = named.get(kind) or Backbone.find(image.DEFAULT_IMAGE_BACKBONE)
                size = settings.image_size or image.fitted_size(dataset.images[column])
                features.pretrained[column] = image.ImageEncoder(backbone, size, settings.precision)
            elif kind == "text":
                texts = texts_of(dataset, column)
                backbone = named.get(kind) or Backbone.find(text.ENGLISH_BACKBONE)
                if kind not in named and not text.is_english(texts, backbone):
                    backbone = Backbone.find(text.MULTILINGUAL_BACKBONE)
                    if settings.train == "head":
                        features.ngrams[column] = NgramEncoder.fit(texts)
                features.pretrained[column] = text.TextEncoder(backbone, settings.precision)
        return features

    @property
    def width(self) -> int:
        widths = [encoder.width for encoder in self.pretrained.values()]
        return self.table.width + sum(widths) + sum(len(ngrams.rarity) for ngrams in self.ngrams.values())

    def transform(self, dataset: Dataset) -> Encoded:
        result = Encoded(self.table.transform(dataset.cells))
        blocks = [result.array] if self.table.width else []
        for column, encoder in self.pretrained.items():
            encoded = encoder.encode_column(dataset, column)
            for row, reason in encoded.failures.items():
                # Beside other inputs, a row without a picture is like one with any other empty cell.
                if reason != EMPTY_CELL or len(dataset.kinds) == 1:
                    result.failures[row] = f"{dataset.images[column].name(row)}: {reason}"
            result.computed += encoded.computed
            blocks.append(encoded.array)
        blocks += [ngrams.transform(texts_of(dataset, column)) for column, ngrams in self.ngrams.items()]
        if self.table.width and len(blocks) > 1:
            # The table as a whole gets the length of one embedding, so that neither drowns the other.
            result.array /= np.float32(np.sqrt(len(self.table.parts)))
        if blocks:
            result.array = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
        return result

    def describe(self) -> dict[str, Any]:
        return {
            column: encoder.describe() | {"precision": encoder.engine.precision, "ngrams": column in self.ngrams}
            for column, encoder in self.pretrained.items()
        }

    def save(self, folder: Path) -> dict[str, Any]:
        if self.ngrams:
            rarities = {column: ngrams.rarity for column, ngrams in self.ngrams.items()}
            save_file(rarities, folder / "ngrams.safetensors")
        pretrained = {column: encoder.save(folder) for column, encoder in self.pretrained.items()}
        return {"table": self.table.to_json(), "pretrained": pretrained, "ngrams": list(self.ngrams)}

    @classmethod
    def load(cls, saved: dict[str, Any], folder: Path) -> Self:
        rarities = load_file(folder / "ngrams.safetensors") if saved["ngrams"] else {}
        return cls(
            TableEncoder.from_json(saved["table"]),
            {column: load_pretrained(entry, folder) for column, entry in saved["pretrained"].items()},
            {column: NgramEncoder(rarities[column]) for column in saved["ngrams"]},
        )


def load_pretrained(saved: dict[str, Any], folder: Path) -> Pretrained:
    backbone = Backbone(saved["backbone"], folder / "encoders" / Path(saved["fingerprint"]).name)
    if backbone.fingerprint != saved["fingerprint"]:
        raise InputError(
            f"The encoder's files in {backbone.folder} are damaged or missing. Copy or fit the model again."
        )
    if "size" in saved:
        return image.ImageEncoder(backbone, saved["size"], saved["precision"])
    return text.TextEncoder(backbone, saved["precision"])


def _named_backbones(dataset: Dataset, settings: Settings) -> dict[str, Backbone]:
    named: dict[str, Backbone] = {}
    for backbone in map(Backbone.find, settings.backbones):
        if backbone.modality not in dataset.kinds.values():
            raise InputError(f"'{backbone.name}' encodes {backbone.modality} columns, and the data has none.")
        if named.setdefault(backbone.modality, backbone) is not backbone:
            raise InputError(f"Two encoders are named for {backbone.modality} columns. Keep one --backbone.")
    return named
