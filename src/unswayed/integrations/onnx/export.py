"""Writing the file, and checking it against the model."""

import copy
import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.nn import functional

from unswayed import __version__
from unswayed.data.dataset import Dataset
from unswayed.encoders.engines import trace_to_onnx
from unswayed.encoders.features import Features
from unswayed.encoders.image import ImageEncoder
from unswayed.encoders.text import TextEncoder
from unswayed.errors import InputError
from unswayed.files import staged
from unswayed.integrations.onnx import trees
from unswayed.integrations.onnx.graph import graph_of
from unswayed.integrations.onnx.inputs import Input, inputs_of
from unswayed.learners.head import HeadLearner
from unswayed.model import Model, load

_OPSET, _OUTPUT = 18, "probabilities"
_TRACED_ROWS, _CHECKED_ROWS = 2, 7
# The model rounds an encoder's features to 16 bits, as its cache does, and the file does not.
_TOLERANCE = 5e-3


def export_onnx(model: Model | str | os.PathLike, path: str | os.PathLike, *, overwrite: bool = False) -> Path:
    """Write `path`, and the description of its inputs to `path` + ".json", which is returned.

    The file is kept only if ONNX Runtime gives the model's float32 probabilities on made-up rows.
    """
    path = Path(path).expanduser()
    beside = path.with_name(f"{path.name}.json")
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"Name a file that ends in .onnx, not '{path}'.")
    for taken in (file for file in (path, beside) if file.exists() and not overwrite):
        raise InputError(f"'{taken}' exists. Choose another name, or pass --overwrite.")
    model = in_float32(model if isinstance(model, Model) else load(model))
    entries, rows = inputs_of(model), _made_up_rows(model)
    expected = model.probabilities(model.learner.encoding.transform(rows))
    with staged(path) as draft, staged(beside) as draft_beside:
        try:
            _trace(model, entries, rows.take(range(_TRACED_ROWS)), draft)
            description = _describe(model, entries, rows, draft)
            difference = _difference(draft, entries, rows, expected)
        except OSError, MemoryError, InputError:
            raise
        except Exception as error:  # Any network can be named, and the exporter fails on some in its own ways.
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(f"This network cannot be exported to ONNX ({cause}). Use another --backbone.") from error
        if not difference <= _TOLERANCE:
            raise InputError(
                f"In ONNX Runtime this model's probabilities change by {difference:.2g}, so nothing was written. "
                "Use another --backbone."
            )
        draft_beside.write_text(description, encoding="utf-8")
    return beside


def in_float32(model: Model) -> Model:
    """The same model with its frozen encoders at full precision."""
    learner = copy.copy(model.learner)
    if isinstance(features := learner.encoding, Features):
        encoders = {
            column: ImageEncoder(encoder.backbone, encoder.size, "float32")
            if isinstance(encoder, ImageEncoder)
            else TextEncoder(encoder.backbone, "float32")
            for column, encoder in features.pretrained.items()
        }
        learner.encoding = replace(features, pretrained=dict(encoders))
    return replace(model, learner=learner)


def _made_up_rows(model: Model) -> Dataset:
    """Texts differ in length, so that the traced rows have padding and the checked ones another shape."""
    generator, rows = np.random.default_rng(0), range(_CHECKED_ROWS)
    table = getattr(model.learner.encoding, "table", None)
    states = {column["name"]: column["state"] for column in table.to_json()["columns"]} if table else {}
    cells: dict[str, Any] = {}
    for name, kind in model.kinds.items():
        if kind == "image":
            cells[name] = [Image.fromarray(generator.integers(0, 256, (3 + row, 5, 3), np.uint8)) for row in rows]
        elif kind == "text":
            cells[name] = ["The parcel came late. " * (1 + 2 * row % 5) for row in rows]
        elif kind == "category":
            cells[name] = generator.choice(states[name]["levels"] or [""], len(rows))
        else:
            values = generator.normal(states[name]["centre"], states[name]["scale"], len(rows))
            cells[name] = values if kind == "number" else np.datetime64(0, "s") + (86_400 * values).astype("m8[s]")
    return model.read(pd.DataFrame(cells))


def _trace(model: Model, entries: list[Input], rows: Dataset, path: Path) -> None:
    axes = {entry.name: {0: "batch"} | ({1: f"{entry.name}_length"} if entry.tokenizer else {}) for entry in entries}
    scorer = model.learner.classifier.scorer if isinstance(model.learner, HeadLearner) else None
    example = tuple(torch.from_numpy(entry.make(rows)) for entry in entries)
    with patch.object(functional, "layer_norm", partial(_with_fixed_shape, functional.layer_norm)):
        trace_to_onnx(
            graph_of(model),
            example,
            path,
            input_names=list(axes),
            output_names=[_OUTPUT],
            dynamic_axes=axes | {_OUTPUT: {0: "batch"}},
            opset_version=_OPSET,
            custom_opsets={trees.DOMAIN: trees.VERSION} if getattr(scorer, "trees", None) else None,
        )
    if len(list(path.parent.iterdir())) > 1:
        raise InputError("This model is over the 2 GB that one ONNX file can hold. Use a smaller --backbone.")


def _with_fixed_shape(normalise: Any, inputs: torch.Tensor, shape: Any, *arguments: Any, **options: Any) -> Any:
    """A shape that was read from a tensor is traced as a value, and the exporter needs a constant."""
    return normalise(inputs, [int(size) for size in shape], *arguments, **options)


def _describe(model: Model, entries: list[Input], rows: Dataset, path: Path) -> str:
    """Add the description and the tokenizers to the file's metadata, and return the first."""
    import onnx

    inputs = []
    for entry in entries:
        array = entry.make(rows)
        shape = ["batch", *(["length"] if entry.tokenizer else array.shape[1:])]
        inputs.append({"name": entry.name, "type": array.dtype.name, "shape": shape} | entry.description)
    output = {"name": _OUTPUT, "type": "float32", "shape": ["batch", len(model.classes)]}
    content = {"written_by": f"unswayed {__version__}", "inputs": inputs, "output": output}
    description = json.dumps(content | {"classes": model.classes.names}, indent=1)
    tokenizers = {entry.details["tokenizer"]: entry.tokenizer for entry in entries if entry.tokenizer}
    file = onnx.load(path)
    onnx.helper.set_model_props(file, {"unswayed": description, **tokenizers})
    onnx.save(file, path)
    return description


def _difference(path: Path, entries: list[Input], rows: Dataset, expected: np.ndarray) -> float:
    """The largest, in a batch of another size than the traced one and in a batch of one."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    batches = rows, rows.take([0])
    found = [session.run(None, {entry.name: entry.make(batch) for entry in entries})[0] for batch in batches]
    return float(np.abs(np.concatenate(found) - np.concatenate([expected, expected[:1]])).max())
