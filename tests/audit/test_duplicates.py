import numpy as np

from unswayed.audit.duplicates import apart, conflicting_copies, copies_across, copy_groups, looks_embedded


def embeddings(rows, seed=0, near=None):
    vectors = np.random.default_rng(seed).normal(size=(rows, 128))
    vectors = vectors if near is None else near + 0.05 * vectors / np.sqrt(128)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def test_near_copies_of_embeddings_are_found_and_nothing_else():
    originals = embeddings(2000)
    own, copies = np.split(copy_groups(originals, embeddings(200, 1, near=originals[:200])), [2000])
    assert len(set(own)) == 2000
    assert (copies == own[:200]).mean() > 0.97


def test_table_rows_are_copies_only_when_equal():
    table = np.array([[1, 2], [1, 2.0001], [1, 2]], np.float32)
    assert copy_groups(table).tolist() == [0, 1, 0]
    assert copies_across(table, np.array([[5, 5], [1, 2.0001]], np.float32)) == [(1, 1)]


def test_embeddings_are_told_from_tables():
    generator = np.random.default_rng(0)
    one_hot = np.eye(20)[generator.integers(0, 20, (500, 20))].reshape(500, -1)
    assert looks_embedded(embeddings(500))
    assert not looks_embedded(generator.normal(size=(500, 128)))
    assert not looks_embedded(one_hot)


def test_conflicts_need_two_different_labels():
    groups, labels = np.array([0, 0, 1, 1, 2, 2, 3]), np.array([0, 1, 1, 1, 0, -1, 2])
    assert [rows.tolist() for rows in conflicting_copies(groups, labels)] == [[0, 1]]


def test_copies_join_the_users_groups():
    joined = apart(np.array([0, 0, 1, 2]), np.array([7, 8, 8, 9]), embedded=False)
    assert joined[0] == joined[1] == joined[2] != joined[3]


def test_a_common_combination_of_categories_is_not_a_set_of_copies():
    assert len(set(apart(np.arange(200) % 4, None, embedded=False))) == 200
