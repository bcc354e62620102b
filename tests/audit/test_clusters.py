import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import multivariate_normal

from unswayed.audit.clusters import fit_clusters
from unswayed.audit.evidence import Evidence


def blobs(rows=300, width=5, gap=1.0):
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 3, rows)
    features = gap * generator.normal(size=(3, width))[truth] + generator.normal(size=(rows, width))
    return (features - features.mean(0)).astype(np.float32), truth


def test_the_rule_is_that_of_gaussians_with_one_shrunk_covariance():
    features, labels = blobs()
    means = np.array([features[labels == own].mean(0) for own in range(3)])
    shrinkage, within = 1.5 * np.sqrt(5 / 300), np.cov((features - means[labels]).T, bias=True)
    covariance = (1 - shrinkage) * within + shrinkage * features.var(0).mean() * np.eye(5)
    densities = np.stack([multivariate_normal(mean, covariance).logpdf(features) for mean in means], 1)
    clusters = fit_clusters(features, Evidence(labels, 3), 0, refits=0)
    expected = log_softmax(densities + np.log(np.bincount(labels)), 1)
    assert log_softmax(features @ clusters.weight.T + clusters.bias, 1) == pytest.approx(expected, abs=0.02)


def test_a_rows_score_does_not_follow_its_own_label():
    features, labels = blobs(rows=200, width=150, gap=0)
    clusters = fit_clusters(features, Evidence(labels, 3), 0, refits=0)
    assert ((features @ clusters.weight.T + clusters.bias).argmax(1) == labels).mean() > 0.7
    assert (clusters.scores.argmax(1) == labels).mean() < 0.42


def test_refitting_gives_back_the_rows_that_a_favourite_label_took():
    features, truth = blobs(rows=3000, width=20, gap=0.6)
    labels = np.where(np.random.default_rng(1).random(3000) < 0.55, 0, truth)
    first, refitted = (fit_clusters(features, Evidence(labels, 3), 0, refits) for refits in (0, 8))
    assert refitted.evening > 0.01
    assert (refitted.scores.argmax(1) == truth).mean() > (first.scores.argmax(1) == truth).mean() + 0.05
