from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from labelweave.core.labeltree.clustering import cluster_order, cluster_starts
from labelweave.core.labeltree.growth import Lesson, grow_tree, label_centroids, level_sizes
from labelweave.core.labeltree.machines import WIDTH, Machines
from labelweave.core.labeltree.products import best_columns, largest_products, products_at
from labelweave.core.labeltree.search import UNREACHED_LOSS
from labelweave.core.labeltree.tree import LabelTree, Level
from labelweave.core.runner import Ready, SerialRunner


def random_rows(seed, n, d, density=0.2):
    rng = np.random.default_rng(seed)
    return sparse.csr_array((rng.normal(size=(n, d)) * (rng.random((n, d)) < density)).astype(np.float32))


def test_machines_reach_liblinears_optimum():
    X = normalize(random_rows(0, 150, 30))
    Y = (X @ np.random.default_rng(1).normal(size=(30, 3)) > 0.4).astype(np.uint8)
    machines = Machines(X, sparse.csr_array(Y))
    machines.learn(np.arange(100), 60, np.random.default_rng(0))
    weights, intercepts = machines.pruned()
    for label in range(3):
        oracle = LinearSVC(C=0.5, tol=1e-8).fit(X[:100].astype(float), Y[:100, label])
        large = np.where(np.abs(oracle.coef_) >= 0.1, oracle.coef_, 0)
        np.testing.assert_allclose(weights[[label]].toarray(), large, atol=1e-3)
        assert intercepts[label] == pytest.approx(oracle.intercept_[0], abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_parts_of_a_product_are_those_of_the_whole(seed):
    A, B = random_rows(seed, 20, 15, 0.1), random_rows(seed + 9, 15, 25)
    whole = (A @ B).toarray()
    wanted = np.random.default_rng(seed).integers(25, size=(20, 6), dtype=np.int32)
    np.testing.assert_allclose(products_at(A, B, wanted), np.take_along_axis(whole, wanted, 1), atol=1e-5)
    fourth = np.sort(np.abs(whole), axis=1)[:, [-4]]
    np.testing.assert_allclose(largest_products(A, B, 4).toarray(), whole * (abs(whole) >= fourth), atol=1e-5)
    for row, found in zip(whole, best_columns(A, B, 4), strict=True):
        assert set(found) - {-1} == {column for column in np.argsort(-row)[:4] if row[column] > 0}


def test_labels_with_the_same_words_share_a_cluster():
    rng = np.random.default_rng(0)
    family = rng.permutation(np.arange(80) % 2)
    words = (rng.random((80, 40)) < 0.4) & (np.arange(40) % 2 == family[:, None])
    order = cluster_order(sparse.csr_array(normalize(words).astype(np.float32)), 2, rng)
    assert sorted(order) == list(range(80))
    assert len(set(family[order[:40]])) == 1


@pytest.mark.parametrize("q", [65, 1001, 2048, 16_384, 16_385, 100_000, 3_000_000])
def test_no_node_has_more_children_than_one_block_of_machines(q):
    sizes = level_sizes(q)
    assert sizes[-1] == q
    for above, size in pairwise(sizes):
        assert (
            1
            <= np.diff(cluster_starts(size, above)).min()
            <= np.diff(cluster_starts(size, above)).max()
            <= WIDTH
        )


@pytest.mark.parametrize("seed", range(3))
def test_search_is_beam_search_written_plainly(seed):
    rng, X = np.random.default_rng(seed), random_rows(seed, 12, 20)
    levels = [Level(random_rows(seed + m, 20, m), -rng.random(m, np.float32)) for m in (32, 203)]
    tree = LabelTree(levels, rng.permutation(203).astype(np.int32))
    forced = np.array([[rng.integers(203), -1] for _ in range(12)])
    labels, losses, margins = tree.search(X, forced, 6)

    top, bottom = ((X @ level.weights).toarray() + level.intercepts for level in levels)
    parent = np.repeat(np.arange(32), np.diff(cluster_starts(203, 32)))
    for row in range(12):
        own = np.maximum(1 - top[row], 0) ** 2
        reached = np.isin(parent, np.argsort(own)[:10])
        paths = np.where(reached, own[parent] + np.maximum(1 - bottom[row], 0) ** 2, np.inf)
        nodes = np.argsort(tree.order)[labels[row]]
        assert labels[row, 0] == forced[row, 0]
        assert len(set(nodes)) == 6
        np.testing.assert_allclose(np.sort(paths[nodes[1:]]), np.sort(np.delete(paths, nodes[0]))[:5])
        np.testing.assert_allclose(losses[row], np.where(reached, paths, UNREACHED_LOSS)[nodes], atol=1e-4)
        np.testing.assert_allclose(margins[row, 1:], bottom[row, nodes[1:]], atol=1e-5)


def test_a_held_row_teaches_only_the_second_version():
    labels = np.append(np.arange(1200) % 100, [100] * 12)
    X = sparse.csr_array(np.eye(101, dtype=np.float32)[labels])
    lesson = Lesson(sparse.csr_array(X.T, dtype=np.uint8), labels == 100, True, (2, 4, 101), 0, "tree")
    centroids = Ready(label_centroids(X, lesson.rows_of_label))
    without, with_them = grow_tree(SerialRunner(), Ready(X), X.nnz, lesson, centroids)
    rows, nothing = sparse.eye_array(101, format="csr"), np.empty((101, 0), int)
    assert with_them.result().search(rows, nothing, 1)[0].ravel().tolist() == list(range(101))
    assert all(level.weights[[100]].nnz == 0 for level in without.result().levels)
