from itertools import product

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch.testing import assert_close

from unswayed.data.views import FeatureInputs, ImageInputs, TokenInputs, mirroring_is_safe

PIXELS = np.random.default_rng(0).integers(1, 256, (3, 3, 4, 6), dtype=np.uint8)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def moves(view, index, shift):
    """For each row, the (top, left, mirrored) that gives it. Any other picture is a KeyError."""
    padded, known = np.pad(PIXELS, [(0, 0), (0, 0), (shift, shift), (shift, shift)]), {}
    for row, top, left, step in product(range(3), range(2 * shift + 1), range(2 * shift + 1), (1, -1)):
        known[row, padded[row, :, top : top + 4, left : left + 6][..., ::step].tobytes()] = (
            top,
            left,
            step < 0,
        )
    return [known[int(row), image.byte().numpy().tobytes()] for row, image in zip(index, view, strict=True)]


@pytest.mark.parametrize("store", [np.copy, torch.tensor])
@pytest.mark.parametrize(("shift", "mirror"), [(0, False), (0, True), (1, False), (2, True)])
def test_image_views_are_every_shift_and_mirror_drawn_independently(store, shift, mirror):
    inputs, index = ImageInputs(store(PIXELS), shift, mirror), torch.tensor([2, 0, 1] * 200)
    views = inputs.views(index, 2)
    first, second = (moves(view, index, shift) for view in views)
    possible = set(product(range(2 * shift + 1), range(2 * shift + 1), {False, mirror}))
    assert set(first) == set(second) == possible
    coincide = np.mean([one == other for one, other in zip(first, second, strict=True)])
    assert coincide == pytest.approx(1 / len(possible), abs=0.05)
    assert (views[0].dtype, views[0].shape) == (torch.float32, (600, 3, 4, 6))
    assert_close(inputs.plain(index), torch.tensor(PIXELS)[index].float())


def test_a_cutout_is_a_grey_square_anywhere_inside_the_image():
    inputs = ImageInputs(torch.tensor(PIXELS))
    inputs.cutout, corners = 2, set()
    for view in inputs.views(torch.zeros(300, dtype=int), 1)[0].numpy():
        top, left = np.argwhere(view[0] != PIXELS[0, 0])[0]
        expected = PIXELS[0].astype(float)
        expected[:, top : top + 2, left : left + 2] = 127.5
        assert (view == expected).all()
        corners.add((top, left))
    assert corners == set(product(range(3), range(5)))
    assert inputs.pixels.equal(torch.tensor(PIXELS))


def test_feature_views_drop_independently_and_keep_the_mean():
    features, index = torch.rand(200, 50) + 1, torch.randperm(200)
    inputs = FeatureInputs(features.clone(), 0.2)
    first, second = inputs.views(index, 2)
    assert_close(first, features[index] * (first != 0) / 0.8)
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.01)
    assert inputs.plain(index).equal(features[index])
    assert FeatureInputs(features).views(index, 1)[0].equal(features[index])


def test_tokens_are_padded_to_the_batchs_longest():
    inputs = TokenInputs([np.array([1, 2, 3]), np.array([4]), np.array([5, 6])], padding=9)
    assert [view.tolist() for view in inputs.views(torch.tensor([1, 2]), 2)] == [[[4, 9], [5, 6]]] * 2


def test_digits_are_not_mirrored_unless_they_face_both_ways():
    digits, random = load_digits(), np.random.default_rng(0)
    pixels = (15 * digits.images[:, None]).astype(np.uint8).repeat(3, 1)
    noisy = np.where(random.random(len(pixels)) < 0.4, random.permutation(digits.target), digits.target)
    assert not mirroring_is_safe(pixels, digits.target)
    assert not mirroring_is_safe(pixels, noisy)
    either_way = np.where(random.random((len(pixels), 1, 1, 1)) < 0.5, pixels, pixels[..., ::-1])
    assert mirroring_is_safe(either_way, digits.target)


def test_a_handed_class_is_noticed_among_interleaved_rows():
    pixels = np.random.default_rng(0).integers(0, 100, (10_000, 3, 4, 4), dtype=np.uint8)
    labels = np.arange(10_000) % 2
    assert mirroring_is_safe(pixels, labels)
    pixels[labels == 1, :, :, 0] += 100
    assert not mirroring_is_safe(pixels, labels)
