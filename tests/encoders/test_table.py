import json
import math
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unswayed.encoders import table
from unswayed.encoders.table import MAX_LEVELS, TableEncoder


def encode(kind, trained, new=None):
    encoder = TableEncoder.fit(pd.DataFrame({"x": trained}), {"x": kind})
    encoder = TableEncoder.from_json(json.loads(json.dumps(encoder.to_json(), allow_nan=False)))
    features = encoder.transform(pd.DataFrame({"x": trained if new is None else new}))
    assert (features.dtype, features.shape[1]) == (np.float32, encoder.width)
    return features


def test_numbers_are_standardised_then_grow_logarithmically():
    trained = [1.0, 1.0, 2.0, 4.0, 9.0, 9.0]
    mean, deviation = statistics.mean(trained), statistics.pstdev(trained)
    features = encode("number", trained, [mean + deviation * score for score in (0, 2, -3, 10, -1000)])
    assert features[:, 0] == pytest.approx([0, 2, -3, 3 + math.log(8), -3 - math.log(998)], abs=1e-5)


def test_one_wild_value_does_not_flatten_the_others():
    values = np.append(np.random.default_rng(0).normal(50, 10, 500), 1e12)
    assert encode("number", values)[:-1].std() == pytest.approx(1, abs=0.1)


def test_a_rare_flag_keeps_its_signal():
    features = encode("number", [0.0] * 999 + [1e-6])
    assert features[-1, 0] - features[0, 0] > 3


def test_missing_numbers_are_imputed_and_marked():
    assert encode("number", [1, 3, np.nan, np.inf]).tolist() == [[-1, 0], [1, 0], [0, 1], [0, 1]]
    assert encode("number", [1.0, 3.0], [np.nan]).tolist() == [[0]]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.floats(), min_size=1, max_size=20),
    st.lists(st.floats(-1e308, 1e308), min_size=1, max_size=20),
)
def test_any_numbers_give_finite_features_in_the_same_order(trained, new):
    features = encode("number", trained, sorted(new))
    assert np.isfinite(features).all()
    assert (np.diff(features[:, 0]) >= 0).all()


def test_dates_have_a_trend_and_the_cycles_that_they_move_in():
    days = pd.date_range("2020-01-01", periods=800)
    features = encode("date", days)
    assert features.shape[1] == 5
    assert (np.diff(features[:, 0]) > 0).all()
    np.testing.assert_allclose(features[0, [1, 3]], features[365, [1, 3]], atol=0.01)
    np.testing.assert_allclose(features[:7, [2, 4]], features[700:707, [2, 4]], atol=1e-5)
    assert encode("date", pd.date_range("2020-01-01", periods=50, freq="h")).shape[1] == 7


def test_a_missing_date():
    assert encode("date", pd.to_datetime(["2020-01-01", "2020-03-05", None]))[2].tolist() == [
        0,
        1,
        0,
        0,
        0,
        0,
    ]


def test_categories():
    trained = ["red", "Red", "blue", "blue", None, None]
    assert encode("category", trained, [None, "blue", "RED", "new"]).tolist() == [
        *np.eye(3).tolist(),
        [0, 0, 0],
    ]
    assert encode("category", ["red", "red", "rare"], ["red", "rare", "new"]).tolist() == [
        [1, 0],
        [0, 1],
        [0, 1],
    ]


def test_the_most_common_categories_are_kept():
    features = encode("category", [f"v{n}" for n in range(500)] * 2 + ["zebra"] * 9, ["zebra"])
    assert (features.shape[1], features.argmax()) == (MAX_LEVELS + 1, MAX_LEVELS - 1)


def test_columns_follow_the_trained_order_across_blocks(monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CELLS", 1)
    cells = pd.DataFrame({"note": "text", "colour": ["a", "b", "b"] * 800, "size": [1.0, 3.0] * 1200})
    encoder = TableEncoder.fit(cells, {"size": "number", "note": "text", "photo": "image", "colour": "category"})
    expected = np.column_stack([cells["size"] - 2, cells["colour"] == "a", cells["colour"] == "b"])
    np.testing.assert_allclose(encoder.transform(cells), expected, atol=1e-6)


def test_no_table_columns():
    cells = pd.DataFrame(index=range(3))
    assert TableEncoder.fit(cells, {"photo": "image"}).transform(cells).shape == (3, 0)
