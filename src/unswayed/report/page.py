"""A run's findings as one HTML file."""

from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from unswayed.data.cells import cell_text, spelling_key
from unswayed.data.dataset import Dataset
from unswayed.report.findings import Findings
from unswayed.report.previews import Preview, preview

_MOST_SUSPECTS, _LEAST_SUSPECTS, _MOST_COPIES, _MOST_LISTED = 200, 24, 24, 8


def write_report(findings: Findings, path: Path) -> None:
    dataset, test = findings.dataset, findings.test
    summary = {"data": "", "columns": {}, "notes": [], "skipped": [], "settings": {"method": ""}} | findings.summary
    names = [cell_text(name) for name in summary["classes"]]
    count = min(_MOST_SUSPECTS, max(_LEAST_SUSPECTS, summary["flagged"]))
    suspects = findings.labels.head(count).dropna(subset=["given", "p_wrong"]).to_dict("records")
    templates = Environment(loader=PackageLoader("unswayed.report"), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"percent": "{:.0%}".format, "count": "{:,.0f}".format, "cell": cell_text}
    page = templates.get_template("report.html").render(
        summary=summary,
        suspects=[
            suspect | {"preview": preview(dataset, suspect["row"]) if dataset else Preview(suspect["id"])}
            for suspect in suspects
        ],
        mistakes=_commonest_mistakes(findings.joint, names),
        classes=_worst_classes(findings.joint, names),
        conflicts=[
            [_labelled(dataset, row) for row in _one_per_label(dataset, rows)]
            for rows in findings.conflicts[:_MOST_COPIES]
            if dataset
        ],
        leaks=[
            (_labelled(dataset, own), _labelled(test, other))
            for own, other in findings.leaks[:_MOST_COPIES]
            if test and dataset
        ],
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _labelled(dataset: Dataset, row: int) -> dict[str, Any]:
    label = "" if dataset.labels is None else dataset.labels.iloc[row]
    return {"row": row, "given": label, "preview": preview(dataset, row)}


def _one_per_label(dataset: Dataset, rows: np.ndarray) -> list[int]:
    if dataset.labels is None:
        return []
    keys = dataset.labels.iloc[rows].map(lambda label: spelling_key(cell_text(label)))
    return keys.drop_duplicates().index[:3].tolist()


def _commonest_mistakes(joint: np.ndarray, names: list[str]) -> list[dict[str, Any]]:
    true, given = np.nonzero(joint >= 0.5)
    true, given = true[true != given], given[true != given]
    order = np.argsort(-joint[true, given], kind="stable")[:_MOST_LISTED]
    return [{"true": names[true[i]], "given": names[given[i]], "rows": joint[true[i], given[i]]} for i in order]


def _worst_classes(joint: np.ndarray, names: list[str]) -> list[dict[str, Any]]:
    rows = joint.sum(0)
    rates = (rows - joint.diagonal()) / rows.clip(1e-9)
    return [
        {"name": names[i], "rows": rows[i], "rate": rates[i]} for i in np.argsort(-rates, kind="stable")[:_MOST_LISTED]
    ]
