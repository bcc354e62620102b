"""A run's findings as one HTML file."""

import base64
import hashlib
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from unswayed.data.display import shortened
from unswayed.data.labels import Classes
from unswayed.report import charts
from unswayed.report.findings import Findings
from unswayed.report.payload import as_script_json, payload
from unswayed.report.queues import Rows

_SCRIPTS = "decisions.js", "cards.js", "picker.js", "review.js"
_FILTERS: dict[str, Callable[..., str]] = {
    "percent": "{:.0%}".format,
    "precise": "{:.1%}".format,
    "count": "{:,.0f}".format,
    "compact": charts.compact,
    "short": shortened,
}


def write_report(findings: Findings, path: Path) -> None:
    summary = findings.summary
    classes = Classes(summary["classes"])
    rows = Rows.of(findings, classes)
    data = payload(findings, classes, rows)
    data_json = as_script_json(data)
    script = "\n".join((files(__package__) / "templates" / name).read_text("utf-8") for name in _SCRIPTS)
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    templates.filters |= _FILTERS
    page = templates.get_template("report.html").render(
        summary=summary,
        data=data,
        data_json=data_json,
        # Every local file shares one store in the browser, so the key has to tell this page from all others.
        storage_key=_digest(f"{summary.get('data')}{summary.get('settings')}{data_json}"),
        script=script,
        script_digest=_digest(script),
        matrix=charts.matrix(findings.joint),
        rates=charts.class_rates(rows.given, rows.p_wrong),
        curves=charts.curves(summary.get("training", {}).get("history", []), summary["estimated_noise_rate"]),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode(errors="replace")).digest()).decode()
