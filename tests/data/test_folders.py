import sys

import pytest

from unswayed.data.reading import find_splits, read_dataset, read_like
from unswayed.errors import InputError


@pytest.fixture
def folder(write, encode, tmp_path):
    def folder(*names):
        for name in names:
            write(encode(), name)
        return tmp_path

    return folder


def test_class_folders(folder):
    data = read_dataset(folder("dog/b.PNG", "dog/2020/a é.Jpeg", "007/c.png"))
    assert data.ids == ["007/c.png", "dog/2020/a é.Jpeg", "dog/b.PNG"]
    assert data.labels.tolist() == ["007", "dog", "dog"]
    assert (data.kinds, data.cells.shape, data.notes) == ({"image": "image"}, (3, 0), [])


def test_clutter_is_ignored_without_a_word(folder):
    clutter = ["a/.ipynb_checkpoints/1.png", "a/._1.png", "__MACOSX/a/1.png", "b/Thumbs.db", ".git/x.png"]
    data = read_dataset(folder("a/1.png", "b/1.png", *clutter))
    assert (data.ids, data.notes) == (["a/1.png", "b/1.png"], [])


def test_empty_folders_loose_images_and_other_files_are_named(folder):
    root = folder("a/1.png", "b/1.png", "b/notes.doc", "loose.png")
    (root / "empty").mkdir()
    data = read_dataset(root)
    assert data.labels.isna().tolist() == [False, False, True]
    assert ["'b/notes.doc'" in data.notes[0], "'empty'" in data.notes[1], "unlabelled" in data.notes[2]] == [True] * 3


def test_a_damaged_image_keeps_its_row(folder, write):
    write(b"", "a/0.png")
    assert read_dataset(folder("a/1.png", "b/1.png")).ids == ["a/0.png", "a/1.png", "b/1.png"]


def test_a_wrapping_folder_is_no_class(folder):
    data = read_dataset(folder("pets/cat/1.png", "pets/catfish/1.png"))
    assert (data.ids[0], data.labels.tolist()) == ("pets/cat/1.png", ["cat", "catfish"])


def test_links_are_followed_but_not_in_circles(folder):
    root = folder("store/1.png", "data/a/1.png") / "data"
    (root / "b").symlink_to(root.parent / "store")
    (root / "a" / "loop").symlink_to(root)
    assert read_dataset(root).ids == ["a/1.png", "b/1.png"]


@pytest.mark.parametrize(
    ("files", "train", "test"),
    [
        (["train/a/1.png", "test/a/1.png", "val/a/1.png"], "train", "test"),
        (["Train/a/1.png", "Validation/a/1.png"], "Train", "Validation"),
        (["train/a/1.png", "test/1.png", "valid/a/1.png"], "train", "valid"),
        (["train/a/1.png", "test/1.png"], "train", None),
        (["train/a/1.png"], "train", None),
        (["set/train/a/1.png", "set/test/a/1.png"], "set/train", "set/test"),
        (["train/1.png", "car/1.png"], "", None),
        (["train/steam/1.png", "car/old/1.png"], "", None),
    ],
)
def test_splits(folder, files, train, test):
    root = folder(*files)
    assert find_splits(root) == (root / train, test and root / test)


def test_test_rows_never_join_the_training_rows(folder):
    root = folder("train/a/1.png", "train/b/2.png", "test/a/3.png")
    assert read_dataset(root).ids == ["a/1.png", "b/2.png"]
    assert read_like(root, {"image": "image"}, label="label").ids == ["a/3.png"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no images"),
        (["train.csv"], r"no images.*'train\.csv'"),
        (["1.png"], "no class folders"),
        (["train/1.png", "test/1.png"], "no class folders"),
        (["images/1.png", "train.csv"], r"no class folders.*'train\.csv'"),
    ],
)
def test_refusals(folder, files, message):
    with pytest.raises(InputError, match=message):
        read_dataset(folder(*files))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_outside_the_locale_stay_apart(folder):
    # Latin-1 bytes, as an old archive leaves them, and UTF-8 as it is listed under an ASCII locale.
    data = read_dataset(folder("p\udceache/1.png", "p\udce8che/1.png", "p\udcc3\udca9ch\udcc3\udca9/1.png"))
    assert sorted(data.labels) == [r"p\xe8che", r"p\xeache", "péché"]
