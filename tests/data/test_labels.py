import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.data.labels import UNLABELLED, UNSEEN, Classes
from unswayed.errors import InputError


def infer(labels, dtype=None):
    return Classes.infer(pd.Series(list(labels) * 3, dtype=dtype))


@pytest.mark.parametrize(
    ("names", "dtype", "decoded"),
    [
        (["007", "7", "NA", "None"], None, object),
        (["1.1", "1.10"], None, object),
        (["A", "B", "a"], None, object),
        (["AA", "Aa", "aa"], "category", object),
        ([False, True], None, bool),
        ([-1, 2, 10], None, np.int64),
        ([1, 5], "uint8", np.uint8),
        ([1, 5], "Int32", np.int32),
        ([1, 5], object, np.int64),
        ([0.5, 1.0, 1.5], None, np.float64),
        ([1, 2, "other"], object, object),
    ],
)
def test_labels_come_back_as_typed(names, dtype, decoded):
    classes = Classes.from_json(json.loads(json.dumps(infer(names[::-1], dtype).to_json())))
    codes = classes.encode(pd.Series(names, dtype=dtype))
    assert (codes.tolist(), codes.dtype) == (list(range(len(names))), np.int64)
    assert (repr(classes.decode(codes).tolist()), classes.decode(codes).dtype) == (repr(names), decoded)


def test_missing_and_unknown_labels():
    classes = infer(["cat", None, " ", "dog"])
    codes = classes.encode(pd.Series(["dog", None, "", np.nan, "fox"]))
    assert codes.tolist() == [1, UNLABELLED, UNLABELLED, UNLABELLED, UNSEEN]
    assert classes.decode(codes).tolist() == ["dog", None, None, None, None]


def test_spellings_merge_under_the_most_common_one():
    classes = infer(["setosa ", "Setosa", "Setosa", "caf\xe9", "cafe\u0301"])
    assert classes.names == ["Setosa", "caf\xe9"]
    assert len(classes.notes) == 1
    assert "'Setosa', 'setosa '" in classes.notes[0]


@pytest.mark.parametrize(
    ("trained", "tested", "codes"),
    [
        ([1, 2], ["2", "1.0", 2.0, "3"], [1, 0, 1, UNSEEN]),
        (["1", "2"], [2, 1.0], [1, 0]),
        (["007", "010"], [10, 7], [1, 0]),
        (["007", "7"], [7, "07"], [1, UNSEEN]),
        ([False, True], ["TRUE", "false", 1], [1, 0, 1]),
        (["N", "Y"], ["y", "n "], [1, 0]),
        (["B", "a", "b"], ["b", "B", "A"], [2, 0, UNSEEN]),
    ],
)
def test_test_labels_in_another_format(trained, tested, codes):
    assert infer(trained).encode(pd.Series(tested, dtype=object)).tolist() == codes


def test_tiny_classes_get_one_line():
    classes = Classes.infer(pd.Series(["cat"] * 5 + ["fox", "owl", "owl"]))
    assert len(classes) == 3
    assert [note.split(": ")[1] for note in classes.notes] == ["'fox', 'owl'."]


def test_a_thousand_numbered_classes_are_no_regression():
    assert len(infer(range(0, 7000, 7))) == 1000


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([None, None], "No row has a label"),
        (["cat", "Cat ", None], "only one class"),
        (np.linspace(0, 1, 10), "continuous"),
        ([f"{row // 4},5" for row in range(200)], "continuous"),
        ([row * 997 for row in range(200)] + [997] * 100, "continuous"),
        (["x", "y", "z"], "Every row has a label of its own"),
        ([f"name {row}" for row in range(100)] + ["name 1"], "Nearly every row"),
        ([["a"], ["a", "b"]], "single class"),
        (list(range(25_001)) * 2, "limit is 25,000"),
    ],
)
def test_refusals(labels, message):
    with pytest.raises(InputError, match=message):
        Classes.infer(pd.Series(labels))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text("aAb 1é", max_size=3), max_size=12), st.randoms())
def test_row_order_changes_nothing_and_every_training_label_is_known(labels, random):
    labels = [*labels, "cat", "cat", "dog"]
    classes = Classes.infer(pd.Series(labels))
    assert Classes.infer(pd.Series(random.sample(labels, len(labels)))) == classes
    assert [code >= 0 for code in classes.encode(pd.Series(labels))] == [bool(label.strip()) for label in labels]
    assert classes.encode(pd.Series(classes.names)).tolist() == list(range(len(classes)))
