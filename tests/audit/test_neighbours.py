import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.audit.neighbours import are_comparable, misfits, similar_rows


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(0, 1000), st.sampled_from([0, 10_000]))
def test_similar_rows_are_those_of_a_plain_search(count, seed, offset):
    generator = np.random.default_rng(seed)
    features = (generator.normal(size=(count, 3)) + offset).astype(np.float32)
    labels, wanted = generator.integers(-1, 4, (2, count))
    for row, found in enumerate(similar_rows(features, np.arange(count), wanted, labels, 3)):
        others = [other for other in range(count) if other != row and labels[other] == wanted[row] >= 0]
        others.sort(key=lambda other: np.linalg.norm(features[other].astype(float) - features[row]))
        assert found.tolist() == [*others, -1, -1, -1][:3]


def test_pixels_are_compared_and_tokens_are_not():
    pixels = np.array([0, 250, 10, 200], np.uint8)[:, None, None, None] * np.ones((3, 40, 40), np.uint8)
    assert similar_rows(pixels, np.array([1]), np.array([0]), np.zeros(4, int), 3).tolist() == [[3, 2, 0]]
    assert are_comparable(pixels) and not are_comparable(np.array([np.ones(2), np.ones(3)], object))


@pytest.mark.parametrize("width", [4, 300, 700])
def test_misfits_are_the_strays_and_not_a_rare_class_or_a_wrong_label(width):
    generator = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [300, 296, 4])
    features = 8 * np.eye(width)[classes] + generator.normal(size=(600, width))
    classes[7] = 1
    assert misfits(features, classes).tolist() == []
    features[[20, 400]] += [[-15], [-25]]
    assert misfits(features, classes).tolist() == [400, 20]


def test_rows_that_are_all_alike_have_no_misfits():
    classes = np.arange(90) % 3
    assert len(misfits(np.eye(3)[classes], classes)) == len(misfits(np.zeros((90, 2)), classes)) == 0


def test_a_columns_long_tail_is_no_misfit():
    features = np.random.default_rng(0).normal(size=(2000, 4))
    features[:40, 0] += 60
    features[99, 1] += 60
    assert misfits(features, np.arange(2000) % 2).tolist() == [99]
