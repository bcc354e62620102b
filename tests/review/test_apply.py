import csv
import io
import json
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.data.reading import read_dataset
from unswayed.review.applying import apply

CHOICES = {0: "dog", 1: "drop", 2: "keep"}
# {0} is the label of row 0, and <...> is row 1.
TEXT_FILES = {
    "plain.csv": "x,label\n1.50,{0}\n<2,cat\n>7,dog\n4,cat\n",
    "windows.csv": 'Pets; 2024\r\n\r\nx;Label;note\r\n1,50;{0};"a;\r\nb"\r\n;;\r\n'
    '<2;cat;"é ""x"""\r\n>7;dog;=1+1\r\n4;cat;\r\nTotal;;',
    "units.csv": "x,label\n(kg),\n1,{0}\n<2,cat\n>7,dog\n4,cat\n",
    "declared.csv": "sep=;\nlabel;x\n{0};1\n<cat;2\n>dog;7\ncat;4",
    "padded.csv": 'note, label, x\n"a, b", {0}, 1\n<b, cat, 2\n>c, dog, 7\nd, cat, 4\n',
    "escaped.csv": 'note,label\n"say \\"a,b\\"",{0}\n<b,cat\n>c,dog\nd,cat\n',
    "old-mac.csv": "x,label\r1,{0}\r<2,cat\r>7,dog\r4,cat\r",
    "stray.tsv": 'note\tx\tlabel\n"six\t\t{0}\n<b\t2\tcat\n>c\t7\tdog\nd\t4\tcat\n',
    "nested.jsonl": '{{"x": 1.50, "m": {{"label": "cat"}}, "label" :"{0}" , "t":"é: ,"}}\r\n\r\n'
    '<{{"x":2,"label":"cat"}}\r\n>'
    '{{"label":"dog","x":7}}\r\n{{"x":4,"label":"cat"}}',
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", TEXT_FILES)
def test_only_the_decided_bytes_of_a_text_file_change(name, encoding, decide, tmp_path):
    above, dropped, below = ("\ufeff" * ("16" in encoding) + TEXT_FILES[name]).replace(">", "<").split("<")
    original, data = (above + dropped + below).format("cat").encode(encoding), tmp_path / name
    data.write_bytes(original)
    applied = apply(data, decide(data, CHOICES), tmp_path / f"new-{name}")
    assert applied.out.read_bytes() == (above + below).format("dog").encode(encoding)
    assert (applied.kept, applied.relabelled, applied.dropped, data.read_bytes()) == (1, 1, 1, original)


@pytest.mark.parametrize(
    ("name", "before", "after", "rest"),
    [
        ("a.csv", "x,y,label\n1\n", 'x,y,label\n1,,"a, b"\n', '5,1,"a, b"\n9,2,"a, b"\n2,1,c\n'),
        ("a.jsonl", '{"x":1}\n', '{"x":1, "label": "a, b"}\n', '{"x":5,"label":"a, b"}\n{"x":9,"label":"c"}\n' * 2),
    ],
)
def test_a_row_without_a_label_cell_gets_one(name, before, after, rest, decide, tmp_path):
    (data := tmp_path / name).write_text(before + rest)
    assert apply(data, decide(data, {0: "a, b"}), tmp_path / f"new-{name}").out.read_text() == after + rest


@pytest.mark.parametrize("label", ["007", "NA", "=1+1", "<b>", "-1", "true", "é"])
def test_a_new_label_is_spelt_as_most_rows_of_its_class_are(label, decide, tmp_path):
    rows = f"2,{label.upper()}\n9,{label}\n4,{label}\n5,cat\n"
    (data := tmp_path / "a.csv").write_text(f"x,label\n1,cat\n{rows}", "utf-8")
    assert (
        apply(data, decide(data, {0: label}), tmp_path / "b.csv").out.read_text("utf-8")
        == f"x,label\n1,{label}\n{rows}"
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.text('a ,;"\n\r\té', max_size=5), st.sampled_from(["keep", "drop", 'x"', "y;,"])),
        min_size=4,
        max_size=8,
    ),
    st.sampled_from(",;\t"),
)
def test_the_csv_module_reads_the_decisions_back(tmp_path_factory, rows, delimiter):
    folder, labels = tmp_path_factory.mktemp("csv"), ['x"', "y;,"]
    cells = [[note, labels[row % 2], str(row**2)] for row, (note, _) in enumerate([*rows, ("", "")])]
    with (folder / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([["note", "label", "size"], *cells])
    choices = [choice for _, choice in rows]
    lines = [(row, "relabel", choice) if choice in labels else (row, choice, "") for row, choice in enumerate(choices)]
    out = apply(folder / "a.csv", pd.DataFrame(lines, columns=["row", "action", "label"]), folder / "b.csv").out
    pairs = zip(cells, [*choices, "keep"], strict=True)
    expected = [
        [note, label if choice == "keep" else choice, size] for (note, label, size), choice in pairs if choice != "drop"
    ]
    assert list(csv.reader(io.StringIO(out.read_bytes().decode(), newline=""), delimiter=delimiter))[1:] == expected


@pytest.mark.parametrize("kind", ["text", "dictionary", "class ids"])
def test_parquet_keeps_its_schema_and_embedded_images(kind, decide, toy, tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.review.rewriting.parquet._BATCH_BYTES", 2000)
    images = [{"bytes": (tmp_path / name).read_bytes(), "path": name} for name in toy.folder(tmp_path, 6)]
    labels = pa.array(["cat", "cat", "dog", "cat", None, "dog"])
    labels = {
        "text": labels,
        "dictionary": labels.dictionary_encode(),
        "class ids": pa.array([1, 1, 0, 1, -1, 0], pa.int8()),
    }[kind]
    features = {"info": {"features": {"label": {"names": ["dog", "cat"]}}}}
    table = pa.table(
        {"image": images, "label": labels, "tags": [[1.5]] * 6}, metadata={"huggingface": json.dumps(features)}
    )
    pq.write_table(table, data := tmp_path / "a.parquet", compression="zstd", row_group_size=4)
    out = apply(data, decide(data, CHOICES | {4: "cat"}), tmp_path / "b.parquet").out
    assert read_dataset(out).labels.tolist() == ["dog", "dog", "cat", "cat", "dog"]
    assert (
        pq.read_table(out).drop_columns("label").equals(pq.read_table(data).drop_columns("label").take([0, 2, 3, 4, 5]))
    )
    assert pq.read_schema(out).equals(pq.read_schema(data), check_metadata=True)
    assert pq.read_metadata(out).row_group(0).column(0).compression == "ZSTD"


def test_a_folder_is_copied_whole_and_no_image_replaces_another(decide, snapshot, tmp_path):
    names = ["cat/1.jpg", "cat/2.jpg", "cat/old/3.jpg", "dog/1.JPG", "dog/2.jpg", "dog/é 4.jpg", "loose.jpg"]
    others = ["README.md", "test/cat/1.jpg", "train/cat/.DS_Store"]
    for name in [*(f"train/{name}" for name in names), *others]:
        (path := tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name, "utf-8")
    before = snapshot(tmp_path / "pets")
    decisions = decide(tmp_path / "pets", {0: "dog", 1: "drop", 2: "dog", 4: "cat", 5: "keep", 6: "cat"})
    out = apply(tmp_path / "pets", decisions, tmp_path / "new").out
    moves = {
        "dog/1-from-cat.jpg": 0,
        "dog/old/3.jpg": 2,
        "dog/1.JPG": 3,
        "cat/2-from-dog.jpg": 4,
        "dog/é 4.jpg": 5,
        "cat/loose.jpg": 6,
    }
    expected = {f"train/{path}": f"train/{names[row]}" for path, row in moves.items()} | {name: name for name in others}
    assert {path.as_posix(): content.decode() for path, content in snapshot(out).items() if content} == expected
    assert snapshot(tmp_path / "pets") == before


def test_a_linked_class_folder_is_copied_and_not_changed_through_the_link(decide, toy, snapshot, tmp_path):
    toy.folder(tmp_path / "photos", 6)
    (tmp_path / "photos/ant").symlink_to((tmp_path / "photos/ant").rename(tmp_path / "elsewhere"))
    before = snapshot(tmp_path / "elsewhere")
    out = apply(tmp_path / "photos", decide(tmp_path / "photos", {0: "bee"}), tmp_path / "new").out
    assert [path.name for path in (out / "ant").iterdir()] == ["003.png"] and snapshot(tmp_path / "elsewhere") == before


def test_what_the_copy_cannot_mend_is_said(decide, command, toy, tmp_path):
    labels = toy.labels(6)
    pd.DataFrame({"photo": toy.folder(tmp_path, 6), "label": labels, "label_text": labels}).to_csv("a.csv", index=False)
    result = command("apply", "a.csv", decide("a.csv", {0: "bee"}), "--out", "far/b.csv")
    assert "'label_text'" in result.stderr and "image paths are relative" in result.stderr
    assert "0 kept, 1 relabelled, 0 dropped" in result.stdout


@pytest.mark.parametrize(
    ("data", "out", "message"),
    [
        ("data.csv", "data.csv", "overlaps"),
        ("data.csv", "link.csv", "overlaps"),
        ("data.csv", "DECISIONS.csv", "exists already"),
        ("data.csv", "new.xlsx", "End --out with '.csv'"),
        ("photos", "photos/new", "overlaps"),
        ("photos/ant", "photos/bee", "not empty"),
        ("lost.csv", "new.csv", "no file or folder"),
    ],
)
def test_the_copy_replaces_nothing(data, out, message, decide, refusal, toy, table, tmp_path):
    toy.folder(tmp_path / "photos", 3)
    (tmp_path / "link.csv").symlink_to(table)
    assert message in refusal("apply", data, decide(table, {4: "bee"}), "--out", out)


def test_a_copy_that_reads_back_wrongly_is_not_kept(decide, refusal, table, monkeypatch):
    monkeypatch.setattr("unswayed.review.rewriting.text.spliced", lambda data, changes: data)
    assert "does not read back" in refusal("apply", table, decide(table, {4: "bee"}), "--out", "new.csv")


def test_applying_does_not_import_torch():
    code = "import sys, unswayed.review.applying; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_relabelled_image_joins_a_folder_whose_name_is_not_text(toy, tmp_path):
    toy.folder(tmp_path / "photos", 6)
    (tmp_path / "photos" / "cow").rename(tmp_path / "photos" / "z\udce9bu")
    decisions = pd.DataFrame({"row": [0], "action": ["relabel"], "label": [r"z\xe9bu"]})
    out = apply(tmp_path / "photos", decisions, tmp_path / "fixed").out
    assert len(list((out / "z\udce9bu").iterdir())) == 3
