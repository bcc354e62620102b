"""The path for very many rows and classes, brought down to a size at which the ordinary path can check it."""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from unswayed import UnswayedClassifier, rank_labels
from unswayed.audit import computed
from unswayed.audit.computed import Computed, rowwise
from unswayed.methods.tables import Shortlists

ROWS, CLASSES = 2400, 80


@pytest.fixture
def make_vast(monkeypatch):
    def lower_the_limits():
        monkeypatch.setattr(computed, "MOST_CELLS_HELD", 1500 * CLASSES)
        monkeypatch.setattr(computed, "CELLS_PER_READ", 1000 * CLASSES)
        monkeypatch.setattr("unswayed.learners.classifier._MOST_CELLS_IN_FLOAT32", 0)

    return lower_the_limits


@pytest.fixture(scope="module")
def case():
    generator, truth = np.random.default_rng(0), np.arange(ROWS) % CLASSES
    features = 0.8 * generator.normal(size=(CLASSES, 64))[truth] + generator.normal(size=(ROWS, 64))
    labels = np.where(generator.random(ROWS) < 0.3, generator.integers(CLASSES, size=ROWS), truth)
    return features / np.linalg.norm(features, axis=1, keepdims=True), labels, truth


@pytest.mark.parametrize("method", ["auto", "mixup"])
def test_a_vast_fit_finds_what_the_ordinary_one_does(case, make_vast, method):
    (features, labels, truth), found = case, []
    given = np.where(np.arange(ROWS) < 50, np.nan, labels)
    trusted = (np.arange(ROWS) % 7 == 0) & (labels == truth)
    for _ in range(2):
        issues = UnswayedClassifier(method, epochs=4).fit(features, given, trusted=trusted).label_issues_
        found.append([f1_score((labels != truth)[50:], issues["flagged"][50:]), np.mean(issues["suggested"] == truth)])
        assert not issues["flagged"][trusted].any()
        make_vast()
    assert found[1] == pytest.approx(found[0], abs=0.03)
    assert min(found[1]) > 0.9


def test_ranking_in_parts_equals_ranking_at_once(case, make_vast):
    _, labels, truth = case
    scores = np.exp(6 * np.eye(CLASSES)[truth] + np.random.default_rng(1).normal(size=(ROWS, CLASSES)))
    whole = rank_labels(labels, scores / scores.sum(1, keepdims=True))
    make_vast()
    parts = rank_labels(labels, scores / scores.sum(1, keepdims=True))
    assert (parts["flagged"] == whole["flagged"]).mean() > 0.99
    assert np.trace(parts.attrs["noise_matrix"]) == pytest.approx(np.trace(whole.attrs["noise_matrix"]), rel=0.02)


def test_a_shortlist_keeps_the_largest_entries_and_the_sum():
    rows = torch.rand(3, 70, generator=torch.Generator().manual_seed(0))
    table, index = Shortlists(5, 70, torch.device("cpu")), torch.tensor([4, 0, 2])
    table[index] = rows
    large = rows >= rows.sort(1).values[:, -16, None]
    assert table[index][large].equal(rows[large])
    assert torch.allclose(table[index].sum(1), rows.sum(1))
    assert not table[torch.tensor([1])].any()


def test_a_table_that_feeds_two_others_is_read_once():
    reads = []
    source = Computed(lambda rows: reads.append(rows) or rows * 10)
    total = rowwise(np.add, rowwise(np.negative, source), rowwise(np.multiply, source, np.arange(5)))
    assert total[np.array([4, 2])].tolist() == [120, 20]
    assert len(reads) == 1
