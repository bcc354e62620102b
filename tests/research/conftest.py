import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSWAYED_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def toy_cifar():
    """Makes (pixels, labels) for the training and the test rows. A class is a colour, so it is learnable."""

    def make(classes, seed=0):
        generator = np.random.default_rng(seed)
        colours = generator.integers(0, 236, (classes, 3, 1, 1))
        labels = [generator.permutation(size) % classes for size in (200, 100)]
        speckles = [generator.integers(0, 20, (len(own), 3, 32, 32)) for own in labels]
        return [((colours[own] + s).astype(np.uint8), own) for own, s in zip(labels, speckles, strict=True)]

    return make


@pytest.fixture(scope="session")
def write_binary(toy_cifar):
    def write(folder, classes, seed=0):
        folder.mkdir(parents=True, exist_ok=True)
        names = [f"data_batch_{n}" for n in range(1, 6)] if classes == 10 else ["train"]
        tests = ["test_batch" if classes == 10 else "test"]
        for (pixels, labels), files in zip(toy_cifar(classes, seed), [names, tests], strict=True):
            front = [labels] if classes == 10 else [labels // 5, labels]
            records = np.column_stack([*front, pixels.reshape(len(labels), -1)]).astype(np.uint8)
            for name, part in zip(files, np.split(records, len(files)), strict=True):
                (folder / f"{name}.bin").write_bytes(part.tobytes())
        return folder

    return write


@pytest.fixture
def clothing(tmp_path):
    """Clothing1M's layout. Image n is grey n, inside a white border that the centre crop removes."""
    root, keys = tmp_path / "data" / "Clothing1M", [f"images/{n % 2}/0{n % 3}/{n},7.jpg" for n in range(24)]
    for n, key in enumerate(keys):
        (root / key).parent.mkdir(parents=True, exist_ok=True)
        image = Image.new("L", (320, 160), 255)
        image.paste(10 * n, (8, 4, 312, 156))
        image.save(root / key, quality=100)
    files = {
        "noisy_train_key_list.txt": keys[:18][::-1],
        "clean_test_key_list.txt": keys[18:],
        "noisy_label_kv.txt": [f"{key} {n % 14}" for n, key in enumerate(keys)],
        "clean_label_kv.txt": [f"{key} {(n + 1) % 14}" for n, key in enumerate(keys)],
    }
    for name, lines in files.items():
        (root / name).write_text("\n".join(lines) + "\n")
    return root
