import hashlib
import io
import os
import pickle
import pickletools
import tarfile
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from unswayed.errors import InputError
from unswayed.research.datasets import human_labels, load
from unswayed.research.datasets.cifar import CIFARS

NAMES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def python2_pickle(value):
    """As the official files are: protocol 2, with Python 2's strings and numpy 1's module names."""
    content = bytearray(pickle.dumps(value, 3).replace(b"numpy._core", b"numpy.core"))
    for opcode, _, place in pickletools.genops(bytes(content)):
        content[place] = {"SHORT_BINBYTES": ord("U"), "BINBYTES": ord("T")}.get(opcode.name, content[place])
    content[1] = 2
    return bytes(content)


def write_python(folder, splits, classes):
    folder.mkdir(parents=True)
    files, key = CIFARS[f"cifar{classes}"].files, b"labels" if classes == 10 else b"fine_labels"
    for (pixels, labels), names in zip(splits, [files[:-1], files[-1:]], strict=True):
        for name, rows in zip(names, np.split(np.arange(len(labels)), len(names)), strict=True):
            flat = np.array(pixels[rows].reshape(len(rows), -1), order="F" if "test" in name else "C")
            (folder / name).write_bytes(python2_pickle({b"data": flat, key: labels[rows].tolist()}))
    return folder


def write_parquet(folder, splits, classes, kind="PNG"):
    folder.mkdir(parents=True)
    for (pixels, labels), split in zip(splits, ["train", "test"], strict=True):
        images = []
        for image in pixels:
            Image.fromarray(image.transpose(1, 2, 0)).save(buffer := io.BytesIO(), kind)
            images.append({"bytes": buffer.getvalue(), "path": None})
        named = {"image": images, "label": [NAMES[label % 10] for label in labels]}
        table = pa.table(named if classes == 10 else {"img": images, "fine_label": labels})
        pq.write_table(table, folder / f"{split}-00000.parquet", row_group_size=64)


def assert_holds(images, splits):
    for split, (pixels, labels) in zip([images.train, images.test], splits, strict=True):
        rows = np.array([len(labels) - 1, 3, 70])
        np.testing.assert_array_equal(split.labels, labels)
        np.testing.assert_array_equal(split.pixels(rows, 32), pixels[rows])


@pytest.mark.parametrize("classes", [10, 100])
@pytest.mark.parametrize("layout", ["binary", "python", "parquet"])
def test_every_layout_from_its_folder_and_its_parent(tmp_path, toy_cifar, write_binary, classes, layout):
    name, splits, home = f"cifar{classes}", toy_cifar(classes), tmp_path / f"CIFAR-{classes}"
    if layout == "binary":
        write_binary(home / CIFARS[name].subfolders[0], classes)
    else:
        (write_python if layout == "python" else write_parquet)(home, splits, classes)
    for folder in tmp_path, home:
        assert_holds(load(name, folder), splits)
    with pytest.raises(InputError, match="holds no CIFAR"):
        load("cifar100" if classes == 10 else "cifar10", home)


def test_shrinking_averages_pixels(tmp_path, toy_cifar, write_binary):
    shrunk = load("cifar10", write_binary(tmp_path, 10)).train.pixels(np.arange(4), 16)
    expected = toy_cifar(10)[0][0][:4].reshape(4, 3, 16, 2, 16, 2).mean((3, 5))
    np.testing.assert_array_equal(shrunk, expected.round())


def test_a_lossy_copy_says_so(tmp_path, toy_cifar):
    for kind in "PNG", "JPEG":
        write_parquet(tmp_path / kind, toy_cifar(10), 10, kind)
    exact, lossy = load("cifar10", tmp_path / "PNG"), load("cifar10", tmp_path / "JPEG")
    assert not exact.caveat and "JPEG" in lossy.caveat and exact.fingerprint != lossy.fingerprint


def test_a_cut_file_is_refused(tmp_path, write_binary):
    (write_binary(tmp_path, 10) / "test_batch.bin").write_bytes(bytes(4000))
    with pytest.raises(InputError, match="fresh copy"):
        load("cifar10", tmp_path)


def test_pickles_run_no_code(tmp_path, toy_cifar, write_binary):
    trap = MakesFolder(tmp_path / "ran")
    (write_python(tmp_path / "a", toy_cifar(10), 10) / "test_batch").write_bytes(pickle.dumps(trap))
    with pytest.raises(InputError, match="asks to run"):
        load("cifar10", tmp_path / "a")
    torch.save(trap, write_binary(tmp_path / "b", 10) / "CIFAR-10_human.pt")
    with pytest.raises(InputError, match="not a plain file"):
        human_labels(load("cifar10", tmp_path / "b"), "worst")
    assert not (tmp_path / "ran").exists()


def test_a_download_is_checked_and_kept(tmp_path, toy_cifar, monkeypatch):
    source, cache = tmp_path / "cifar-10-python.tar.gz", tmp_path / "cache" / "datasets"
    with tarfile.open(source, "w:gz", compresslevel=1) as archive:
        archive.add(write_python(tmp_path / "files", toy_cifar(10), 10), "cifar-10-batches-py")

    def serve(path, md5):
        monkeypatch.setitem(CIFARS, "cifar10", replace(CIFARS["cifar10"], url=path.as_uri(), md5=md5))

    for path, message in (source, "checksum"), (tmp_path / "absent.tar.gz", "Cannot download"):
        serve(path, "0" * 32)
        with pytest.raises(InputError, match=message):
            load("cifar10")
    serve(source, hashlib.md5(source.read_bytes()).hexdigest())
    assert len(load("cifar10", download=False).train.labels) == 50_000
    assert not list(cache.iterdir())
    load("cifar10")
    source.unlink()
    assert_holds(load("cifar10"), toy_cifar(10))


@pytest.mark.parametrize("layout", ["official", "csv"])
def test_human_labels_are_checked_against_the_images(tmp_path, write_binary, layout):
    images = load("cifar10", write_binary(tmp_path / "cifar10", 10))

    def write(clean):
        worst = np.where(np.arange(200) % 5 < 2, (clean + 1) % 10, clean)
        if layout == "csv":
            lines = [
                "Aggregate;Worst",
                *(f"{a};{NAMES[b].title()}" for a, b in zip(clean, worst, strict=True)),
            ]
            (tmp_path / "cifar10" / "noisy_labels.csv").write_text("\n".join(lines))
            return worst
        torch.save({"clean_label": clean, "worse_label": worst}, buffer := io.BytesIO())
        with zipfile.ZipFile(buffer) as new, zipfile.ZipFile(tmp_path / "CIFAR-10_human.pt", "w") as old:
            for name in new.namelist():
                old.writestr(name, new.read(name).replace(b"numpy._core", b"numpy.core"))
        return worst

    with pytest.raises(InputError, match="are missing"):
        human_labels(images, "worst")
    expected = write(images.train.labels)
    np.testing.assert_array_equal(human_labels(images, "worst"), expected)
    with pytest.raises(InputError, match="Did you mean 'worst'"):
        human_labels(images, "worse")
    write(images.train.labels[::-1].copy())
    with pytest.raises(InputError, match="in this order"):
        human_labels(images, "worst")


def test_clothing_streams_centre_crops_with_noisy_training_and_clean_test_labels(clothing):
    images = load("clothing1m", clothing.parent)
    assert images.train.labels.tolist() == [n % 14 for n in range(17, -1, -1)]
    assert images.test.labels.tolist() == [5, 6, 7, 8, 9, 10]
    batch = images.train.pixels(np.array([0, 5, 9]), 224)[np.array([2, 0])]
    assert (batch.shape, batch.dtype) == ((2, 3, 224, 224), np.uint8)
    assert np.abs(batch - np.array([80, 170])[:, None, None, None]).max() <= 2


def test_clothing_names_what_is_missing(clothing):
    (clothing / "images/1/01/1,7.jpg").unlink()
    with pytest.raises(InputError, match=r"1,7\.jpg' is missing"):
        load("clothing1m", clothing).train.pixels(np.arange(18), 224)
    (clothing / "clean_label_kv.txt").write_text("")
    with pytest.raises(InputError, match="key label"):
        load("clothing1m", clothing)
    with pytest.raises(InputError, match="only from its authors"):
        load("clothing1m")
