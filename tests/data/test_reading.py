import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from unswayed.data.images import UnreadableImage, open_image
from unswayed.data.reading import read_dataset, read_like
from unswayed.errors import InputError

TABLE = "id,size,colour,label\n007,1.5,red,a\n008,2.5,blue,b\n010,0.5,red,\n"
KINDS = {"size": "number", "colour": "category"}
IMAGE = {"image": "image"}


def test_the_id_is_carried_and_not_learned_from(write):
    data = read_dataset(write(TABLE))
    assert (data.ids, data.id_column) == (["007", "008", "010"], "id")
    assert (data.kinds, data.ignored) == (KINDS, {"id": "id column"})


def test_take_keeps_rows_together(write):
    data = read_dataset(write(TABLE))
    taken = data.take([1, 0])
    assert (taken.ids, taken.labels[0], taken.cells["size"][0]) == (["008", "007"], "b", 2.5)
    assert (data.take(np.array([False, False, True])).ids, len(data.take([]))) == (["010"], 0)


def test_overrides(write):
    data = read_dataset(write(TABLE), kinds={"ID": "number", "size": "Category"}, id_column="Colour")
    assert (data.kinds, data.ids) == ({"id": "number", "size": "category"}, ["red", "blue", "red"])
    assert read_dataset(write(TABLE), kinds={"size": "ignore"}).kinds == {"colour": "category"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {"sise": "number"}}, "Did you mean 'size'"),
        ({"kinds": {"size": "numeric"}}, "Did you mean 'number'"),
        ({"id_column": "key"}, "no id column 'key'"),
        ({"kinds": {"size": "ignore", "colour": "ignore"}}, r"no usable input column.*'id' \(id column\)"),
    ],
)
def test_wrong_options(write, options, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(TABLE), **options)


def test_a_data_frame_keeps_every_row_and_is_not_changed():
    frame = pd.DataFrame({0: [1.5, None, 3.0], 1: pd.Categorical([" a", None, "b"])}, index=[9, 9, 2])
    before = frame.copy()
    data = read_dataset(frame, label=None)
    assert (data.kinds, data.labels, data.ids) == ({"0": "number", "1": "category"}, None, ["0", "1", "2"])
    assert data.cells["1"].fillna("").tolist() == ["a", "", "b"]
    pd.testing.assert_frame_equal(read_like(frame[[1, 0]], data.kinds).cells, data.cells)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("labels", [[1, None, 5], [True, None, False], ["007", None, "None"]])
def test_typed_formats_keep_the_type_of_labels(tmp_path, labels):
    frame = pd.DataFrame({"size": [0.5, 2, 9], "label": pd.Series(labels, dtype=object)})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for path in tmp_path.iterdir():
        read = read_dataset(path).labels
        assert (repr(read.dropna().tolist()), read.isna().tolist()) == (
            repr(labels[::2]),
            [False, True, False],
        )


def test_image_paths_are_relative_to_the_table(write, encode):
    write(encode("blue"), "set/my images/é.png")
    data = read_dataset(write(",file,label\n0,my images\\é.png,a\n1,gone.png,b\n2,,a\n", "set/data.csv"))
    assert (data.kinds, data.cells.shape) == ({"file": "image"}, (3, 0))
    assert data.ids == ["my images\\é.png", "gone.png", "2"]
    assert open_image(data.images["file"].read(0)).getpixel((0, 0)) == (0, 0, 255)
    with pytest.raises(UnreadableImage, match="not found"):
        data.images["file"].read(1)


def test_paths_that_lead_nowhere_are_not_used_as_text(write):
    with pytest.raises(InputError, match=r"such as 'cat/1\.jpg', were not found"):
        read_dataset(write("path,label\ncat/1.jpg,cat\ndog/2.jpg,dog\n"))


def test_the_hugging_face_layout(tmp_path, encode):
    images = [{"bytes": encode("red"), "path": "a.png"}, {"bytes": encode("blue"), "path": None}, None]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"image": images, "label": [1, 0, -1]}, metadata=metadata), tmp_path / "a.parquet")
    data = read_dataset(tmp_path / "a.parquet")
    assert (data.kinds, data.ids) == (IMAGE, ["a.png", "1", "2"])
    assert data.labels.fillna("").tolist() == ["dog", "cat", ""]
    assert data.images["image"].read(1) == encode("blue")
    assert [path.name for path in tmp_path.iterdir()] == ["a.parquet"]


def test_stale_paths_beside_embedded_images_are_ids(tmp_path, encode):
    columns = {"source": ["/old/a.jpg", "/old/b.jpg"], "image": [encode()] * 2, "label": [0, 1]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    data = read_dataset(tmp_path / "a.parquet")
    assert (data.kinds, data.ids) == (IMAGE, columns["source"])


def test_embedded_images_do_not_stay_in_memory(tmp_path, encode):
    images = [encode() + bytes([row % 256]) * 20_000 for row in range(1000)]
    pq.write_table(pa.table({"photo": images}), tmp_path / "a.parquet")
    read_like(tmp_path / "a.parquet", IMAGE)  # Imports are not what is measured.
    in_arrow = pa.total_allocated_bytes()
    tracemalloc.start()
    data = read_like(tmp_path / "a.parquet", IMAGE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - in_arrow < sum(map(len, images)) / 4
    assert data.images["image"].read(999) == images[999]


def test_new_data_takes_the_trained_columns(write):
    data = read_like(write("extra;COLOUR;Id;Size\nx;7;r1;1,5\n"), KINDS)
    assert data.cells.to_dict("list") == {"size": [1.5], "colour": ["7"]}
    assert (list(data.cells), data.ids, data.labels) == (["size", "colour"], ["r1"], None)


def test_new_data_gets_the_ids_that_training_data_would(write):
    frame = pd.DataFrame({"n": range(100, 130), "size": [0.5, 2, 9] * 10, "label": ["a", "b"] * 15})
    trained = read_dataset(frame)
    assert read_like(frame, trained.kinds).ids == trained.ids == [str(n) for n in range(100, 130)]


def test_a_missing_column_is_named(write):
    with pytest.raises(InputError, match=r"lacks: 'colour'\. Found: 'size', 'shade'"):
        read_like(write("size,shade\n1,red\n"), KINDS)
    with pytest.raises(InputError, match="no label column"):
        read_like(write("size,colour\n1,red\n"), KINDS, label="label")


def test_everything_people_pass_for_images(write, encode, tmp_path):
    path = write(encode("blue"), "new/deep/a.png")
    table = write("note,photo\nx,new/deep/a.png\n")
    sources = [
        tmp_path / "new",
        path.parent,
        path,
        str(path),
        [path],
        [str(path)],
        np.array([str(path)]),
        table,
    ]
    for source in [*sources, Image.new("RGB", (4, 4), "blue"), [Image.new("RGB", (4, 4), "blue")]]:
        data = read_like(source, {"path": "image"})
        assert (len(data), open_image(data.images["path"].read(0)).getpixel((0, 0))) == (1, (0, 0, 255))


def test_a_list_of_texts_keeps_its_positions():
    data = read_like(["good", "", None, "=1+1"], {"review": "text"})
    assert data.cells["review"].fillna("").tolist() == ["good", "", "", "=1+1"]


@pytest.mark.parametrize(
    ("source", "kinds", "message"),
    [
        (["x"], KINDS, "needs a table"),
        (".", KINDS, "is a folder"),
        ([], IMAGE, "list is empty"),
        (np.zeros((2, 4, 4)), IMAGE, "one value"),
    ],
)
def test_sources_that_do_not_fit_the_model(source, kinds, message):
    with pytest.raises(InputError, match=message):
        read_like(source, kinds)


def test_reading_does_not_import_torch():
    code = "import sys, unswayed.data.reading, unswayed.data.labels; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
