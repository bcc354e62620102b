import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from unswayed import fit

MARKUP = "\"'><script>x</script>"


class Page(HTMLParser):
    """The tags, their attributes, and the text of each section."""

    def __init__(self, run):
        super().__init__()
        self.tags, self.attributes, self.text, self.section = set(), [], {}, None
        self.feed((run.out / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "section":
            self.section = dict(attributes).get("id")

    def handle_data(self, data):
        self.text[self.section] = f"{self.text.get(self.section, '')} {data}"


@pytest.mark.parametrize("mixed", [False, True])
def test_markup_stays_text_and_the_page_needs_no_other_file(mixed, toy, backbones, tmp_path):
    frame = toy.table(30, wrong=[4]).rename(columns={"width": f"column{MARKUP}"})
    frame = frame.assign(label=frame["label"] + MARKUP, shade=frame["shade"] + MARKUP)
    frame["id"] = [f"{row}{MARKUP}" for row in range(30)]
    if mixed:
        frame["text"] = [f"{text} text{MARKUP}" for text in toy.texts(30)]
        frame["photo"] = [str(tmp_path / name) for name in toy.folder(tmp_path, 30)]
        frame.loc[0, "photo"] = f"lost{MARKUP}.png"
    page = Page(fit(frame, out=tmp_path / "run", image_size=32, epochs=3))
    assert "script" not in page.tags and ("img" in page.tags) == mixed
    assert all(value.startswith(("data:", "#")) for name, value in page.attributes if name in ("src", "href"))
    for start in ["column", "cow", "pale", "4", *["text"] * mixed]:
        assert start + MARKUP in page.text["suspects"]
    assert (f"lost{MARKUP}.png" in page.text.get("skipped", "")) == mixed


def test_copies_are_listed_by_their_rows_in_the_input(toy, tmp_path):
    def rows(root, count, seed):
        return pd.DataFrame({"photo": [str(root / name) for name in toy.folder(root, count, seed=seed)]})

    train = rows(tmp_path / "a", 12, 0).assign(label=toy.labels(12))
    test = rows(tmp_path / "b", 6, 1).assign(label=toy.labels(6))
    train.loc[0, "photo"] = test.loc[0, "photo"] = "lost.png"
    train.loc[10, "photo"], test.loc[5, "photo"] = train["photo"][3], train["photo"][8]
    run = fit(train, test=test, out=tmp_path / "run", train="scratch", epochs=1)
    assert (run.summary["conflicting_copies"], run.summary["test_rows_copied_from_training"]) == (1, 1)
    assert re.findall(r"row \d+", Page(run).text["conflicts"]) == ["row 3", "row 10"]
    assert re.findall(r"\w+ row \d+", Page(run).text["leaks"]) == ["training row 8", "test row 5"]


def test_inputs_without_signal_give_no_all_clear(command, toy, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "y"])
    frame.assign(label=toy.labels(300)).to_csv("noise.csv", index=False)
    output, page = command("fit", "noise.csv").stdout, (tmp_path / "unswayed-run" / "report.html").read_text()
    assert "cannot judge" in output and "cannot be judged" in page and "look wrong" not in output + page
