import numpy as np

from unswayed.audit.ranking import Verdict
from unswayed.data.labels import Classes
from unswayed.report.findings import Findings, label_table, verdict_summary
from unswayed.report.page import write_report

CLASSES, LABELS = Classes(["cat", "dog"]), np.array([0, 1, 1, -1])
VERDICT = Verdict(
    np.array([0.1, 0.9, np.nan]), np.array([0, 0, 1]), np.array([False, True, False]), np.ones((2, 2)), "good"
)


def test_a_verdict_on_some_rows_is_spread_over_all():
    table = label_table(list("abcd"), CLASSES, LABELS, VERDICT, judged=np.array([0, 2, 3]))
    assert table.astype(object).fillna("").to_numpy().tolist() == [
        [2, "c", "dog", "cat", 0.9, True],
        [0, "a", "cat", "cat", 0.1, False],
        [1, "b", "dog", "", "", False],
        [3, "d", "", "dog", "", False],
    ]


def test_ids_and_a_verdict_are_enough_for_a_page(tmp_path):
    labels = LABELS[[0, 2, 3]]
    table = label_table(["first", "second", "third"], CLASSES, labels, VERDICT)
    write_report(Findings(verdict_summary(CLASSES, labels, VERDICT), table, VERDICT.joint), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "50.0%" in page and "second" in page
