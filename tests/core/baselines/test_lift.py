import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.svm import SVC

from benchmarks.plain import classifiers as plain
from labelweave import LIFT
from labelweave.core.arrays import dense
from labelweave.core.metrics import ranking_metrics
from labelweave.core.solvers.kmeans import kmeans
from labelweave.core.solvers.platt import fit_sigmoid
from labelweave.core.solvers.svm import linear_svm, without_rows
from tests.samples import dense_problem, sparse_problem


@given(seed=st.integers(0, 99), k=st.integers(1, 12), words=st.booleans())
def test_kmeans_ends_with_means_for_centres_and_each_row_at_the_nearest(seed, k, words):
    X = sparse_problem(80, seed=seed)[0] if words else dense_problem(80, seed=seed)[0]
    centres, cluster = kmeans(X, k, np.random.default_rng(seed))
    X = dense(X)
    np.testing.assert_allclose(centres, [X[cluster == c].mean(axis=0) for c in range(k)], rtol=0, atol=1e-5)
    distances = cdist(X, centres)
    np.testing.assert_allclose(distances[np.arange(80), cluster], distances.min(axis=1), atol=1e-4)


def test_kmeans_leaves_no_cluster_empty_among_equal_rows():
    assert set(kmeans(np.ones((5, 2)), 4, np.random.default_rng(0))[1]) == {0, 1, 2, 3}


@pytest.mark.parametrize(("n", "C"), [(40, 0.01), (150, 10.0), (1200, 0.3)])
def test_the_linear_svm_equals_libsvm_also_from_a_warm_start(n, C):
    Z, Y = dense_problem(n)
    Z, positive, held = Z - Z.mean(axis=0), Y[:, 2] == 1, np.arange(n) % 5 == 0
    beta, intercept = linear_svm(Z, positive, C)
    expected = SVC(kernel="linear", C=C, tol=1e-5).fit(Z, positive).decision_function(Z)
    np.testing.assert_allclose(Z @ (beta @ Z) + intercept, expected, atol=0.02)

    beta, intercept = linear_svm(Z, positive, C * ~held, without_rows(beta, held))
    expected = SVC(kernel="linear", C=C, tol=1e-5).fit(Z[~held], positive[~held]).decision_function(Z)
    np.testing.assert_allclose(Z @ (beta @ Z) + intercept, expected, atol=0.02)
    assert abs(beta.sum()) < 1e-9 and not beta[held].any()


@given(seed=st.integers(0, 99), scale=st.sampled_from([1e-4, 1, 1e4]), gap=st.floats(1, 20))
def test_the_sigmoid_zeroes_the_gradient_of_platts_loss(seed, scale, gap):
    positive = np.arange(100) < 20
    decisions = np.random.default_rng(seed).normal(size=100) + gap * positive
    slope, offset = fit_sigmoid(scale * decisions, positive)
    errors = expit(slope * scale * decisions + offset) - np.where(positive, 21 / 22, 1 / 82)
    np.testing.assert_allclose([errors.mean(), (errors * decisions).mean()], 0, atol=1e-4)


def test_the_sigmoid_never_reverses_a_ranking():
    slope, offset = fit_sigmoid(np.array([-2.0, 0, 1, 2]), np.array([True, False, False, False]))
    assert (slope, expit(offset)) == (0, pytest.approx((2 / 3 + 3 / 5) / 4))


@pytest.mark.parametrize("problem", [dense_problem(400), sparse_problem(400, density=0.08)])
def test_log_odds_are_those_of_an_svm_on_distances_to_the_centres(problem):
    X, Y = problem
    model = LIFT(C=1.0, random_state=0).fit(X[:300], Y[:300])
    scores = model.predict_proba(X)
    for label, part in enumerate(model.models_):
        assert part.centres.shape[0] == 2 * -(-min(Y[:300, label].sum(), 300 - Y[:300, label].sum()) // 10)
        Z = cdist(dense(model.placement_(X)), dense(part.centres)) * model.placement_.unit
        expected = SVC(kernel="linear").fit(Z[:300], Y[:300, label]).decision_function(Z)
        assert np.corrcoef(np.log(scores[:, label] / (1 - scores[:, label])), expected)[0, 1] > 0.9999
    peer = plain.lift(X[:300], Y[:300], X[300:], C=1.0)
    assert np.mean((scores[300:] - Y[300:]) ** 2) < 1.15 * np.mean((peer - Y[300:]) ** 2)


def test_neither_units_nor_storage_change_the_default():
    X, Y = dense_problem()
    expected = LIFT(random_state=0).fit(X, Y).predict_proba(X)
    assert ranking_metrics(Y, expected)["average_precision"] > 0.85
    for other in (X * 1024, sparse.csr_array(X)):
        np.testing.assert_allclose(
            LIFT(random_state=0).fit(other, Y).predict_proba(other), expected, atol=0.01
        )
