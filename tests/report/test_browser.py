"""The page at work, in headless Chromium."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

from unswayed.data.reading import read_dataset

MARKUP = "\"'></script><img src=x onerror=alert(1)><!--é"
NAMES, GIVEN = ["ant", "bee", "cow"], np.arange(90) % 3
# Row 0 is the most suspect. Each is taken for the next class.
WRONG = {row: ((row + 1) % 3, round(0.99 - row / 100, 2)) for row in range(40)}


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def shown_rows(page, selector=".card"):
    return page.eval_on_selector_all(selector, "cards => cards.map(card => Number(card.dataset.row))")


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    return started.value.path().read_bytes()


def decided(page):
    lines = csv.DictReader(io.StringIO(download(page).decode("utf-8-sig")))
    return {int(line["row"]): (line["action"], line["label"]) for line in lines}


def test_review_by_keyboard_download_apply_and_refit_twice(open_page, command, toy, tmp_path):
    frame = toy.table(wrong=(4, 20, 50, 70, 80))
    frame.to_csv("data.csv", index=False)
    command("fit", "data.csv", "--out", "run")
    page = open_page(tmp_path / "run/report.html")
    accepted, kept, renamed, dropped, left = shown_rows(page)[:5]
    page.click("a[href='#suspects']")
    press(page, "a", "k", "r", *toy.classes[renamed % 3][1:], "Enter", "d")
    (tmp_path / "DECISIONS.csv").write_bytes(download(page))
    command("apply", "data.csv", "DECISIONS.csv", "--out", "new.csv")
    frame.loc[[accepted, renamed], "label"] = [toy.classes[row % 3] for row in (accepted, renamed)]
    assert (tmp_path / "new.csv").read_text() == frame.drop(dropped).to_csv(index=False, lineterminator="\n")

    command("refit", "run", "DECISIONS.csv")
    page = open_page(tmp_path / "run-reviewed/report.html")
    assert "1 kept, 2 relabelled, 1 dropped" in page.inner_text("#refit") and "5 → 1" in page.inner_text(".figures")
    assert shown_rows(page)[0] == left and not {accepted, kept, renamed, dropped} & set(shown_rows(page))
    page.click(".card [value=accept]")
    (tmp_path / "DECISIONS.csv").write_bytes(download(page))
    assert (
        "1 kept, 3 relabelled, 1 dropped" in command("apply", "data.csv", "DECISIONS.csv", "--out", "newer.csv").stdout
    )
    assert "Flagged 0 of 90" in command("refit", "run-reviewed", "DECISIONS.csv").stdout


def test_undo_reload_other_tabs_and_other_runs(open_page, report):
    path = report(NAMES, GIVEN, WRONG)
    page, twin = open_page(path), open_page(path)
    page.click("a[href='#suspects']")
    press(page, "a", "ArrowRight", "d", "ArrowLeft", "k", "r", "Escape", "Control+d", "d", "u")
    assert shown_rows(page, ".current") == [3]
    page.reload()
    assert decided(page) == {0: ("relabel", "bee"), 2: ("keep", "cow")} and shown_rows(page, ".current") == [1]
    press(page, "Control+z")
    twin.wait_for_selector("[data-row='2'][data-action=drop]")
    assert decided(twin) == {0: ("relabel", "bee"), 2: ("drop", "")}
    page.close()
    assert "0 decided" in open_page(report(NAMES, GIVEN, WRONG | {50: (0, 0.6)})).inner_text("#tally")


def test_filters_bulk_accept_and_pages(open_page, report):
    page = open_page(report(NAMES, GIVEN, WRONG))
    page.click(".matrix [data-given='1'][data-suggested='2']")
    assert shown_rows(page) == list(range(1, 40, 3))
    press(page, "k")
    page.fill("#threshold", "89")
    page.click("text=Accept 3 suggestions")
    assert decided(page) == {1: ("keep", "bee")} | dict.fromkeys([4, 7, 10], ("relabel", "cow"))
    page.click(".rates [data-given='0']")
    assert shown_rows(page) == list(range(0, 40, 3))
    page.click("#undo")
    assert list(decided(page)) == [1] and shown_rows(page, ".current") == [4]
    page.select_option("#state", "decided")
    assert shown_rows(page) == [1]
    page.select_option("#state", "")
    page.click("#next-page")
    assert shown_rows(page) == list(range(30, 40))
    press(page, "ArrowLeft")
    assert shown_rows(page, ".current") == [29]


def test_no_row_is_decided_unseen_and_a_cut_list_says_so(open_page, report, monkeypatch):
    monkeypatch.setattr("unswayed.report.queues._MOST_SUSPECTS", 25)
    page = open_page(report(NAMES, GIVEN, WRONG))
    page.set_viewport_size({"width": 800, "height": 400})
    press(page, "d")
    assert "0 decided" in page.inner_text("#tally") and "25 of 40 flagged" in page.inner_text("#about")
    press(page, "d")
    assert decided(page) == {0: ("drop", "")}


def test_a_browser_that_stores_nothing_says_so_and_still_downloads(open_page, report):
    page = open_page(report(NAMES, GIVEN, WRONG))
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    page.click(".card [value=drop]")
    assert page.is_visible("#unsaved") and decided(page) == {0: ("drop", "")}


@pytest.mark.parametrize("columns", [["cell"], ["cell", "text", "photo"]])
def test_markup_and_formulas_stay_text(columns, open_page, report, toy, command, tmp_path):
    names = [f"={name}{MARKUP}" for name in NAMES]
    cells = {"cell": [f"pale{MARKUP}", "dark"] * 6, "text": [f"{text} text{MARKUP}" for text in toy.texts(12)]}
    frame = pd.DataFrame(cells | {"photo": toy.folder(tmp_path, 12)})[columns].add_suffix(MARKUP)
    frame.assign(id=[f"@{row}{MARKUP}" for row in range(12)], label=names * 4).to_csv("data.csv", index=False)
    dataset = read_dataset("data.csv", kinds={f"cell{MARKUP}": "category"})
    summary = {"data": f"data{MARKUP}", "notes": [f"note{MARKUP}"], "skipped": [{"row": 0, "reason": f"lost{MARKUP}"}]}
    more = {
        "dataset": dataset,
        "features": np.eye(12),
        "test": dataset,
        "leaks": [(1, 1)],
        "conflicts": [np.array([2, 3])],
    }
    page = open_page(report(names, GIVEN[:12], {0: (1, 0.9)}, summary=summary, **more))
    for start in ["data", "note", "lost", "=ant", "=bee", "@0", "pale", *columns[:2]]:
        assert start + MARKUP in page.text_content("main")
    page.click(".card [value=relabel]")
    assert page.text_content("#choices .marked") == names[1]
    press(page, "ArrowDown", "ArrowDown", "Enter")
    for name in "leaks", "conflicts":
        page.click(f"[data-list={name}]")
        assert page.locator("img:not([src^='data:'])").count() == 0 and page.locator("script").count() == 2
    (tmp_path / "DECISIONS.csv").write_bytes(download(page))
    [line] = pd.read_csv("DECISIONS.csv").to_dict("records")
    assert (line["id"], line["label"], line["given"]) == (f"'@0{MARKUP}", f"'{names[2]}", f"'{names[0]}")
    command("apply", "data.csv", "DECISIONS.csv", "--out", "new.csv")
    assert pd.read_csv("new.csv")["label"].tolist() == [names[2], *(names * 4)[1:]]


@pytest.mark.parametrize(("classes", "column"), [(2, "photo"), (100, "text"), (100, "size")])
def test_nothing_overflows_a_phone(classes, column, open_page, report, toy):
    names, given = (
        [f"a_class_with_a_rather_long_name_{number:03}" for number in range(classes)],
        np.arange(300) % classes,
    )
    cells = {"photo": toy.pictures(300), "text": toy.texts(300), "size": np.arange(300) / 7}
    dataset = read_dataset(pd.DataFrame({column: cells[column], "label": np.array(names)[given]}))
    wrong = {row: ((row + 1) % classes, 0.9) for row in range(20)}
    page = open_page(report(names, given, wrong, summary={"data": "long/" * 40}, dataset=dataset, features=np.eye(300)))
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.eval_on_selector_all(".card, .panel", "boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)")
