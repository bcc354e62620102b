import json
import re
import shutil

import numpy as np
import pytest

from unswayed.audit.ranking import Verdict
from unswayed.data.labels import Classes
from unswayed.report.findings import Findings, label_table, verdict_summary
from unswayed.report.page import write_report


@pytest.fixture(scope="session")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("There is no chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def open_page(browser):
    """Opens files in tabs of one profile. A script error, a dialog or a request for another file fails the test."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 900}), []

    def open_page(path):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: dialog.dismiss() or faults.append(dialog.message))
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((path.as_uri(), "data:", "blob:")) or faults.append(request.url),
        )
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not faults


@pytest.fixture
def report(tmp_path):
    """Writes a page for a made-up verdict: `wrong` maps rows to (suggested class, p_wrong)."""

    def report(names, given, wrong, name="report.html", summary=None, **more):
        classes, given = Classes(names), np.asarray(given)
        suggested, p_wrong = given.clip(0), np.where(given >= 0, 0.01, np.nan)
        for row, (label, probability) in wrong.items():
            suggested[row], p_wrong[row] = label, probability
        joint = np.zeros((len(names), len(names)))
        np.add.at(joint, (suggested[given >= 0], given[given >= 0]), 1)
        verdict = Verdict(p_wrong, suggested, p_wrong > 0.5, joint, "good")
        ids = more["dataset"].ids if "dataset" in more else [f"item-{row}" for row in range(len(given))]
        summary = verdict_summary(classes, given, verdict) | (summary or {})
        write_report(Findings(summary, label_table(ids, classes, given, verdict), joint, **more), tmp_path / name)
        return tmp_path / name

    return report


@pytest.fixture
def data_of():
    """What a page gives its script."""
    return lambda path: json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1])
