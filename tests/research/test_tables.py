import csv

from unswayed.research.tables import Result, markdown, write_table


def run(*accuracies):
    return [{"epoch": 1}, *({"epoch": n, "test_accuracy": a} for n, a in enumerate(accuracies, 2))]


RESULTS = [
    Result("ce", "noisy", [run(0.8, 0.5), run(0.6, 0.7)], 0.398, "60.75"),
    Result("tcr", "noisy", paper="90.50"),
    Result("ce", "clean", [run(0.9)]),
]


def test_markdown():
    last, best = markdown(RESULTS, "Title").split("Best epoch")
    assert "| ce | 60.00 ± 14.14 (n=2) (paper 60.75) | 90.00 (n=1) |" in last
    assert "| tcr | not run (paper 90.50) |  |" in last
    assert "| *Realised noise rate* | 39.8% |  |" in last
    assert "| ce | 75.00 ± 7.07 (n=2) |" in best


def test_csv(tmp_path):
    _, sheet = write_table(RESULTS, tmp_path / "a.b", "Title", scale="reduced")
    lines = list(csv.reader(sheet.read_text().splitlines()))
    assert sheet.name == "a.b.csv"
    assert ",".join(lines[1]) == "reduced,,ce,noisy,run,2,60,14.14,75,7.07,39.8,60.75"
    assert ",".join(lines[2]) == "reduced,,tcr,noisy,not run,0,,,,,,90.50"


def test_names_stay_text(tmp_path):
    page, sheet = write_table([Result("=a|b\n<i>", "c", [run(1)])], tmp_path / "t", "[x](y)")
    assert r"| =a\|b \<i\> | 100.00 |" in page.read_text("utf-8")
    assert r"# \[x\](y)" in page.read_text("utf-8")
    assert "'=a|b" in sheet.read_text()
