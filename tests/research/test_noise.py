import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from unswayed.errors import InputError
from unswayed.research.noise import CIFAR100_SUPERCLASSES, Noise


def moves(text, classes):
    return Noise.parse(f"{text}:1").apply(np.arange(classes), classes, 0).labels.tolist()


@pytest.mark.parametrize(
    ("kind", "first_row", "rate"),
    [
        ("symmetric", [0.6] + [0.4 / 9] * 9, 0.4),
        ("symmetric-inclusive", [0.64] + [0.04] * 9, 0.36),
        ("pair-flip", [0.6, 0.4] + [0] * 8, 0.4),
        ("patrini-cifar10", [1] + [0] * 9, 0.2),
    ],
)
def test_labels_follow_the_matrix(kind, first_row, rate):
    true = np.arange(100_000) % 10
    result, counts = Noise.parse(f"{kind}:0.4").apply(true, 10, 0), np.zeros((10, 10))
    np.add.at(counts, (true, result.labels), 1e-4)
    np.testing.assert_allclose(result.matrix[0], first_row)
    np.testing.assert_allclose(counts, result.matrix, atol=0.02)
    assert result.rate == pytest.approx(rate, abs=0.005)


def test_the_maps():
    names = ["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    moved = {names[a]: names[b] for a, b in enumerate(moves("patrini-cifar10", 10)) if a != b}
    assert moved == {"truck": "car", "bird": "plane", "deer": "horse", "cat": "dog", "dog": "cat"}
    assert moves("pair-flip", 4) == [1, 2, 3, 0]
    blocks, real = moves("patrini-cifar100-block", 100), moves("patrini-cifar100-superclass", 100)
    assert blocks == [5 * (i // 5) + (i + 1) % 5 for i in range(100)]
    family = {fine: coarse for coarse, members in enumerate(CIFAR100_SUPERCLASSES) for fine in members}
    assert sorted(real) == sorted(family) == list(range(100))
    assert (real[4], real[95]) == (30, 4)
    assert all(family[a] == family[b] and a != b for a, b in enumerate(real))
    assert sum(family[a] == family[b] for a, b in enumerate(blocks)) == 6


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.sampled_from(["symmetric", "symmetric-inclusive", "pair-flip", "instance"]),
    st.floats(0, 1),
    st.lists(st.integers(-2, 4), max_size=30),
    st.integers(-5, 5),
)
def test_noise_is_seeded_and_leaves_unlabelled_rows_and_its_input_alone(kind, rate, values, seed):
    true, inputs = np.array(values, int), np.ones((len(values), 2))
    first, second = (Noise.parse(f"{kind}:{rate}").apply(true, 5, seed, inputs) for _ in range(2))
    assert true.tolist() == values
    assert first.labels.tolist() == second.labels.tolist()
    assert all(b == a if a < 0 else 0 <= b < 5 for a, b in zip(values, first.labels, strict=True))
    assert first.rate * (true >= 0).sum() == pytest.approx((first.labels != true).sum())


def test_seeds_differ():
    first, second = (Noise.parse("symmetric:0.5").apply(np.zeros(99, int), 3, s).labels for s in (0, 1))
    assert (first != second).any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_instance_noise_sends_like_inputs_to_one_class(form):
    inputs = 1000 * np.repeat([[1.0, 2], [-1, -2]], 10_000, 0)
    result = Noise.parse("instance:0.1").apply(np.zeros(20_000, int), 6, 0, form(inputs))
    first, second = (set(half.tolist()) - {0} for half in np.split(result.labels, 2))
    assert len(first) == len(second) == 1 and first != second
    # The mean of a normal(0.1, 0.1) cut off at 0.
    assert result.rate == pytest.approx(0.1288, abs=0.008)
    assert result.matrix is None


def test_open_set_noise_swaps_inputs_and_keeps_labels():
    true, inputs = np.array([0, 1] * 5 + [-1] * 5), np.zeros((15, 2))
    result = Noise.parse("open-set:0.4").apply(true, 2, 0, inputs, np.arange(1, 11).reshape(5, 2))
    assert result.labels.tolist() == true.tolist() and result.rate == 0.4
    assert result.inputs.any(1).tolist() == result.wrong.tolist()
    assert len(np.unique(result.inputs[result.wrong], axis=0)) == 4
    assert not result.wrong[10:].any() and not inputs.any()


@pytest.mark.parametrize(
    "text",
    ["0.9,0.1\n0.3,0.7", "\ufeff0,9;0,1\r\n\r\n0,3;0,7\r\n;\r\n", ".9  .1\n.3 .7\n", "[[0.9,0.1],[0.3,0.7]]"],
)
def test_a_matrix_file_as_people_save_it(tmp_path, text):
    (tmp_path / "Noise.csv").write_text(text, "utf-8")
    result = Noise.parse(f"matrix:{tmp_path / 'Noise.csv'}").apply(np.ones(5000, int), 2, 0)
    np.testing.assert_allclose(result.matrix, [[0.9, 0.1], [0.3, 0.7]])
    assert result.rate == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    ("text", "message"), [("a,b\n1,0\n0,1", "class names"), ("1,1\n0,1", "sum to 1"), ("1,0\n1", "square")]
)
def test_a_bad_matrix_file(tmp_path, text, message):
    (tmp_path / "m").write_text(text)
    with pytest.raises(InputError, match=message):
        Noise.parse(f"matrix:{tmp_path / 'm'}")


def test_spellings():
    assert {str(Noise.parse(text)) for text in ["Pair_Flip: 40%", "pair-flip:0,4"]} == {"pair-flip:0.4"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asymmetric:0.4", "patrini-cifar10.*pair-flip"),
        ("symetric:0.4", "Did you mean 'symmetric'"),
        ("symmetric", "needs a rate"),
        ("symmetric:40", "needs a rate"),
        ("symmetric:nan", "needs a rate"),
        ("matrix:absent.csv", "Cannot read"),
        ("patrini-cifar10:0.4", "for 10 classes and the data has 3"),
        ("open-set:0.4", "from outside"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        Noise.parse(text).apply(np.arange(3), 3, 0, np.ones((3, 2)))
