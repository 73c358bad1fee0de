from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from benchmarks.plain import classifiers as plain
from labelweave import ACkEL
from labelweave.core.baselines.labelsets import disjoint_labelsets, kernel_sums, overlapping_labelsets
from labelweave.core.solvers.svm import kernel_svm
from tests.samples import dense_problem, sparse_problem


def problem(q, seed=0, n=80):
    X, Y = dense_problem(n, q=q, seed=seed)
    K = rbf_kernel(X, gamma=0.1)
    return K, Y, kernel_sums((K - 1).astype(np.float32), Y.astype(np.uint8))


@pytest.mark.parametrize("C", [0.1, 1.0, 100.0])
def test_the_kernel_svm_equals_libsvm(C):
    K, Y, _ = problem(2, n=300)
    beta, intercept, decisions = kernel_svm((K - 1).astype(np.float32), Y[:, 1] == 1, C)
    expected = SVC(kernel="precomputed", C=C, tol=1e-5).fit(K, Y[:, 1]).decision_function(K)
    np.testing.assert_allclose(K @ beta + intercept, expected, atol=5e-3)
    np.testing.assert_allclose(decisions, expected, atol=5e-3)


@given(seed=st.integers(0, 99), labelset=st.lists(st.integers(0, 7), min_size=1, max_size=6, unique=True))
def test_merit_follows_the_equations(seed, labelset):
    K, Y, sums = problem(8, seed)
    assert sums.merit(tuple(labelset)) == pytest.approx(plain.labelset_merit(K, Y, labelset), rel=1e-5)


@given(seed=st.integers(0, 99), q=st.integers(3, 11), beta=st.floats(0.1, 0.9))
def test_disjoint_labelsets_are_the_greedy_choice(seed, q, beta):
    K, Y, sums = problem(q, seed)
    expected = plain.ackel_labelsets(K, Y, 3, beta, True, np.random.default_rng(seed))
    found = disjoint_labelsets(sums, 3, beta, np.random.default_rng(seed))
    assert found == [tuple(sorted(labelset)) for labelset in expected]


@given(seed=st.integers(0, 99), q=st.integers(1, 12), k=st.integers(1, 5), unweighted=st.booleans())
def test_overlapping_labelsets_are_distinct_and_even(seed, q, k, unweighted):
    found = overlapping_labelsets(problem(q, seed)[2], k, 0.7, unweighted, np.random.default_rng(seed))
    assert len(set(found)) == len(found) == min(q, comb(q, min(k, q)))
    uses = np.bincount(np.ravel(found), minlength=q)
    assert uses.min() >= 1 and np.ptp(uses) <= 2


def test_overlapping_labelsets_beat_even_ones_drawn_blindly():
    sums = problem(12)[2]
    rngs = [np.random.default_rng(seed) for seed in range(20)]
    chosen = [labelset for rng in rngs for labelset in overlapping_labelsets(sums, 3, 1.0, False, rng)]
    blind = [tuple(labelset) for rng in rngs * 3 for labelset in rng.permutation(12).reshape(4, 3)]
    means = [np.mean([sums.merit(labelset).separability for labelset in side]) for side in (chosen, blind)]
    assert means[0] > 1.05 * means[1]


@pytest.mark.parametrize("disjoint", [False, True])
@pytest.mark.parametrize("data", [dense_problem(300, q=7), sparse_problem(300, q=7, density=0.08)])
def test_votes_equal_those_of_libsvm_on_the_same_labelsets(data, disjoint):
    X, Y = data
    model = ACkEL(disjoint=disjoint, order_ties=False, random_state=0).fit(X[:200], Y[:200])
    gamma = 1 / plain.summed_variance(X[:200])
    scores, threshold = plain.ackel(
        X[:200], Y[:200], X[200:], gamma, model.C, disjoint=disjoint, labelsets=model.labelsets_
    )
    assert model.threshold_ == threshold
    assert np.isclose(model.predict_scores(X[200:]), scores).mean() > 0.99
    assert (model.predict(X[200:]) == (scores >= threshold)).mean() > 0.99


def test_a_labelset_may_hold_more_than_63_labels():
    X, Y = np.eye(3).repeat(4, axis=0), np.zeros((12, 70), int)
    Y[:4, 68], Y[4:8, 69] = 1, 1
    np.testing.assert_array_equal(ACkEL(k=70).fit(X, Y).predict(X), Y)
