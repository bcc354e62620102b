"""Suspects as Label Studio tasks, and its exported annotations as decisions."""

import json
import os
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import pandas as pd

from unswayed.data.cells import cell_text
from unswayed.data.dataset import Dataset
from unswayed.data.display import picture_uri, shown_cell
from unswayed.data.images import UnreadableImage
from unswayed.data.labels import Classes
from unswayed.data.reading import read_with_table
from unswayed.data.writing import unguarded
from unswayed.errors import InputError
from unswayed.files import check_apart, check_empty, staged
from unswayed.review.decisions import COLUMNS, Decisions, blank_decisions
from unswayed.review.matching import match
from unswayed.review.runs import Run

_PICTURE_SIDE = 768
_DROP = "Drop this row"


def export_tasks(
    run: str | os.PathLike,
    out: str | os.PathLike,
    *,
    top: int = 1000,
    data: str | os.PathLike | pd.DataFrame | None = None,
) -> int:
    """Write `tasks.json` and `config.xml` into `out`, for up to `top` flagged rows. Returns the number of tasks."""
    earlier, folder = Run.open(run), Path(out).expanduser()
    source = earlier.data(data)
    check_apart(folder, source)
    check_empty(folder)
    suspects = earlier.ranking[earlier.ranking["flagged"].str.lower() == "true"].head(top)
    if suspects.empty:
        raise InputError(f"The run in '{earlier.folder}' flagged no rows, so there are no tasks to write.")
    dataset = read_with_table(source, earlier.reading)[0]
    # As decisions to keep them, the suspects can be checked against the data like any others.
    lines = suspects[["row", "id", "given"]].assign(action="keep", source=json.dumps({"rows": earlier.summary["rows"]}))
    try:
        review = match(Decisions.from_lines("labels.csv", lines.to_dict("records")), dataset)
    except InputError as error:
        raise InputError(f"The data is not that of the run in '{earlier.folder}'. Name that with --data.") from error
    rows = suspects["row"].to_numpy(int)
    given = list(review.classes.decode(review.given[rows]))
    blanks = blank_decisions(rows, [dataset.ids[row] for row in rows], given, len(dataset), dataset)
    suggested = review.classes.decode(review.classes.encode(suspects["suggested"].map(unguarded)))
    tasks = [
        _task(dataset, line, cell_text(label), float(p_wrong))
        for line, label, p_wrong in zip(blanks.to_dict("records"), suggested, suspects["p_wrong"], strict=True)
    ]
    with staged(folder) as draft:
        draft.mkdir()
        (draft / "tasks.json").write_text(json.dumps(tasks, indent=1), encoding="utf-8")
        (draft / "config.xml").write_bytes(_config(dataset, review.classes))
    return len(tasks)


def read_decisions(source: str | os.PathLike | pd.DataFrame) -> Decisions:
    """From DECISIONS.csv in any table format, or from Label Studio's JSON export."""
    if isinstance(source, pd.DataFrame) or (path := Path(source).expanduser()).suffix.lower() != ".json":
        return Decisions.read(source)
    try:
        lines = [line for task in json.loads(path.read_bytes()) for line in _decided(task)]
    except OSError:
        return Decisions.read(source)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"'{path}' is not Label Studio's export of these tasks. Export them as JSON.") from error
    if not lines:
        raise InputError(f"'{path}' holds no annotations. Submit some in Label Studio, and export them as JSON.")
    return Decisions.from_lines(f"'{path}'", lines)


def _fields(dataset: Dataset) -> dict[str, tuple[str, str]]:
    """The tag and the column for each picture and text. A column's own name may not be a valid field's."""
    shown = [(kind.title(), name) for name, kind in dataset.kinds.items() if kind in ("image", "text")]
    return {f"{tag.lower()}_{number}": (tag, name) for number, (tag, name) in enumerate(shown, 1)}


def _task(dataset: Dataset, line: dict[str, Any], suggested: str, p_wrong: float) -> dict[str, Any]:
    row = line["row"]
    data = {name: line[name] for name in COLUMNS if name not in ("action", "label", "earlier")}
    data |= {"suggested": suggested, "p_wrong": p_wrong}
    data["verdict"] = f"Labelled {line['given']}; probably {suggested} ({p_wrong:.0%} likely wrong)."
    cells = {name: shown_cell(cell) for name, cell in dataset.cells.iloc[row].items()}
    for field, (tag, name) in _fields(dataset).items():
        data[field] = cells.pop(name) if tag == "Text" else _picture(dataset, name, row)
    if cells:
        data["cells"] = cells
    choice = {"from_name": "label", "to_name": "verdict", "type": "choices", "value": {"choices": [suggested]}}
    return {"data": data, "predictions": [{"model_version": "unswayed", "score": p_wrong, "result": [choice]}]}


def _picture(dataset: Dataset, column: str, row: int) -> str:
    """Held in the task itself, so that Label Studio needs no access to the files."""
    try:
        return picture_uri(dataset.images[column].read(row), _PICTURE_SIDE)
    except UnreadableImage:
        return ""


def _config(dataset: Dataset, classes: Classes) -> bytes:
    view, fields = Element("View"), _fields(dataset)
    SubElement(view, "Text", name="verdict", value="$verdict")
    for field, (tag, _) in fields.items():
        SubElement(view, tag, {"maxWidth": "480px"} if tag == "Image" else {}, name=field, value=f"${field}")
    if len(fields) < len(dataset.kinds):
        SubElement(view, "Table", name="cells", value="$cells")
    for name, values in ("label", classes.texts), ("action", [_DROP]):
        choices = SubElement(view, "Choices", name=name, toName="verdict", choice="single", showInline="true")
        choices.extend(Element("Choice", value=value) for value in values)
    indent(view)
    return tostring(view, "utf-8")


def _decided(task: dict[str, Any]) -> list[dict[str, str]]:
    """A line per annotation, so that labellers who disagree are noticed."""
    line, lines = {name: cell_text(task["data"].get(name)) for name in COLUMNS}, []
    for annotation in task.get("annotations", []):
        chosen = {
            part["from_name"]: part["value"]["choices"][0]
            for part in annotation["result"]
            if part["value"].get("choices")
        }
        if annotation.get("was_cancelled"):
            continue
        if chosen.get("action") == _DROP:
            lines.append(line | {"action": "drop"})
        elif "label" in chosen:
            lines.append(
                line | {"action": "keep" if chosen["label"] == line["given"] else "relabel", "label": chosen["label"]}
            )
    return lines
