"""The inputs of an exported model: how each is made from a data set, in words and in code."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from unswayed.data.dataset import Dataset
from unswayed.data.images import EMPTY_CELL
from unswayed.encoders import ngrams
from unswayed.encoders.base import texts_of
from unswayed.encoders.engines import PADDING
from unswayed.encoders.features import Features
from unswayed.encoders.image import ImageEncoder
from unswayed.encoders.raw import Pixels, Tokens
from unswayed.encoders.table import TableEncoder
from unswayed.errors import InputError
from unswayed.model import Model

_HOW = {
    "numbers": "One number per column. A date is its days since 1970-01-01, with fractions. NaN is a missing value.",
    "categories": "Each column's value as its position in that column's levels, or the number of levels for any other "
    "value. First trim the value, make each run of spaces one, apply Unicode NFKC and lower its case, unless it is one "
    "letter alone or twice. 1.0 is '1', and a missing value is ''.",
    "image": "Turn the image upright by its EXIF data, lay it on white, convert it to RGB and resize it to the whole "
    "square with bicubic antialiasing, without cropping. Values are 0 to 255; the model normalises them.",
    "present": "False where the row has no image. Its pixels are then ignored.",
    "tokens": "Token ids from the Hugging Face tokenizer whose JSON is the metadata entry named under tokenizer. It "
    f"adds the special tokens and truncates. Pad on the right with {PADDING}. A missing text is an empty one.",
    "ngrams": "The counts from scikit-learn's HashingVectorizer(analyzer='char_wb', ngram_range=(3, 5), "
    "strip_accents='unicode', alternate_sign=False, norm=None, n_features=65536) on the first 2,000 characters.",
}


@dataclass(frozen=True)
class Input:
    name: str
    kind: str
    make: Callable[[Dataset], np.ndarray]
    details: dict[str, Any]
    tokenizer: str | None = None

    @property
    def description(self) -> dict[str, Any]:
        return {"name": self.name, **self.details, "preprocessing": _HOW[self.kind]}


def onnx_inputs(model: Model, data: Any) -> dict[str, np.ndarray]:
    """What to feed the exported `model` for `data`, which is anything that `model.predict` takes."""
    dataset = model.read(data)
    return {entry.name: entry.make(dataset) for entry in inputs_of(model)}


def inputs_of(model: Model) -> list[Input]:
    """In the order of the features. A second input of one kind is numbered, as in `image_2`."""
    entries: list[Input] = []
    for kind, make, details, encoder in _parts(model):
        earlier = sum(entry.kind == kind for entry in entries)
        name, tokenizer = f"{kind}_{earlier + 1}" if earlier else kind, None
        if encoder is not None:
            details, tokenizer = details | {"tokenizer": f"{name}.tokenizer"}, encoder._tokenizer.to_str()
        entries.append(Input(name, kind, make, details, tokenizer))
    return entries


def _parts(model: Model) -> Iterator[tuple[str, Callable[[Dataset], np.ndarray], dict[str, Any], Any]]:
    encoding, alone = model.learner.encoding, len(model.kinds) == 1
    raws: list[Any] = [encoding]
    if isinstance(encoding, Features):
        columns = encoding.table.to_json()["columns"]
        if numbers := [{"name": c["name"], "kind": c["kind"]} for c in columns if c["kind"] != "category"]:
            yield "numbers", partial(_cells, encoding.table, numbers, np.float64), {"columns": numbers}, None
        if levels := [{"name": c["name"], "levels": c["state"]["levels"]} for c in columns if c["kind"] == "category"]:
            yield "categories", partial(_cells, encoding.table, levels, np.int64), {"columns": levels}, None
        raws = [
            Pixels(column, encoder.size) if isinstance(encoder, ImageEncoder) else Tokens(column, encoder)
            for column, encoder in encoding.pretrained.items()
        ]
    for raw in raws:
        if isinstance(raw, Tokens):
            yield "tokens", partial(_tokens, raw), {"column": raw.column}, raw.encoder
        else:
            yield "image", partial(_pixels, raw, alone), {"column": raw.column}, None
            if not alone:
                yield "present", partial(_present, raw.column), {"column": raw.column}, None
    for column in getattr(encoding, "ngrams", ()):
        yield "ngrams", partial(_ngrams, column), {"column": column}, None


def _cells(table: TableEncoder, columns: list[dict[str, Any]], dtype: type, dataset: Dataset) -> np.ndarray:
    names = [column["name"] for column in columns]
    return np.stack([table.parts[name].values(dataset.cells[name]) for name in names], 1).astype(dtype)


def _pixels(pixels: Pixels, alone: bool, dataset: Dataset) -> np.ndarray:
    encoded = pixels.transform(dataset)
    for row, reason in sorted(encoded.failures.items()):
        if alone or not reason.endswith(EMPTY_CELL):
            raise InputError(f"Row {row} cannot be read ({reason}). Leave it out.")
    return np.asarray(encoded.array)


def _present(column: str, dataset: Dataset) -> np.ndarray:
    return np.array([dataset.images[column].exists(row) for row in range(len(dataset))])


def _tokens(tokens: Tokens, dataset: Dataset) -> np.ndarray:
    texts = tokens.transform(dataset).array
    longest = max(map(len, texts))
    return np.stack([np.pad(text, (0, longest - len(text)), constant_values=PADDING) for text in texts])


def _ngrams(column: str, dataset: Dataset) -> np.ndarray:
    return ngrams._counts(texts_of(dataset, column)).toarray()
