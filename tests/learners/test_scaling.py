import numpy as np
import pytest
from scipy import sparse

from unswayed.learners.scaling import Scaler


def scaled(features, together=False):
    return Scaler.fit(features, together=together).transform(features)


def test_columns_are_standardised_with_gaps_at_the_centre():
    column = np.array([1e9, 1e9 + 1, 1e9 + 5, np.nan])
    expected = np.append((column[:3] - column[:3].mean()) / column[:3].std(), 0)
    result = scaled(np.stack([column, np.full(4, 7.0), np.full(4, np.nan)], 1))
    assert result == pytest.approx(np.stack([expected, np.zeros(4), np.zeros(4)], 1), abs=1e-5)


def test_a_rare_flag_is_not_blown_up():
    assert scaled((np.arange(1000) == 0).astype(float)[:, None]).max() < 2


def test_one_scale_keeps_distances_in_proportion():
    features = np.random.default_rng(0).normal(size=(50, 4)) * [1, 2, 3, 4]
    ratios = np.diff(scaled(features, together=True), axis=0) / np.diff(features, axis=0)
    assert ratios == pytest.approx(ratios.mean(), rel=1e-3)


def test_very_wide_sparse_rows_are_narrowed_and_keep_their_geometry():
    features = sparse.random_array((40, 50_000), density=0.002, rng=0, format="csr")
    result, dense = scaled(features), features.toarray()
    assert result.shape == (40, 40)
    ratios = np.linalg.norm(np.diff(result, axis=0), axis=1) / np.linalg.norm(np.diff(dense, axis=0), axis=1)
    assert ratios == pytest.approx(ratios.mean(), rel=1e-3)
