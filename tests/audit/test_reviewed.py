import numpy as np

from unswayed.audit.evidence import Evidence
from unswayed.audit.noise import matrix_from, posterior, uniform_noise
from unswayed.audit.reviewed import ReviewedEvidence


def test_a_replaced_label_counts_as_a_mistake_and_casts_no_doubt_on_its_row():
    plain = Evidence(np.array([0, 0, 1, 1]), 2, trusted=np.array([True, True, True, False]))
    evidence = ReviewedEvidence.of(plain, np.array([1, -1, 1, -1]))
    assert evidence.counts.toarray().tolist() == [[0, 1], [0, 0], [0, 1], [0, 1]]
    assert evidence.take(np.array([3, 1])).counts.toarray().tolist() == [[0, 1], [0, 0]]
    posteriors = posterior(np.zeros((4, 2), np.float32), evidence, uniform_noise(2, 0.1))
    np.testing.assert_allclose(posteriors, [[1, 0], [1, 0], [0, 1], [0.1, 0.9]], atol=1e-6)
    assert matrix_from(posteriors, evidence)[0, 1] > 2 * matrix_from(posteriors, plain)[0, 1]
