import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.spatial.distance import cdist

from labelweave import LEMLL
from labelweave.core.linear import manifold
from labelweave.core.runner import SerialRunner
from labelweave.core.solvers.ridge import DualRidge, FeatureBlock, PrimalRidge
from tests.samples import dense_problem


def plain_neighbour_weights(X, k):
    A = np.zeros((len(X), len(X)))
    for i, distances in enumerate(cdist(X, X)):
        nearest = [j for j in np.argsort(distances, kind="stable") if j != i][:k]
        local = (X[nearest] - X[i]) @ (X[nearest] - X[i]).T
        weights = np.linalg.solve(local + 1e-3 * np.trace(local) * np.eye(k), np.ones(k))
        A[i, nearest] = weights / weights.sum()
    return A


def plain_kernel(X, kernel):
    squared = cdist(X, X, "sqeuclidean")
    return X @ X.T if kernel == "linear" else np.exp(-squared / squared.mean())


def plain_optimum(X, Y, kernel, alpha, beta, gamma, epsilon):
    """The published objective, handed to a general optimiser. Returns the value and the fitted scores."""
    (n, q), S = Y.shape, 2 * Y - 1
    values, vectors = np.linalg.eigh(plain_kernel(X, kernel))
    features = vectors * np.sqrt(values.clip(0))
    rough = np.eye(n) - plain_neighbour_weights(X, 5)

    def objective(flat):
        theta, U, b = np.split(flat.reshape(2 * n + 1, q), [n, 2 * n])
        residuals = U - features @ theta - b
        lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
        excess = np.maximum(0, lengths - epsilon)
        pull = excess * residuals / np.maximum(lengths, 1e-12)
        value = (excess**2).sum() + alpha * (theta**2).sum() + beta * ((U - S) ** 2).sum()
        slopes = (
            alpha * theta - features.T @ pull,
            pull + beta * (U - S) + gamma * rough.T @ rough @ U,
            -pull.sum(0),
        )
        return value + gamma * ((rough @ U) ** 2).sum(), 2 * np.vstack(slopes).ravel()

    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 5000}
    found = optimize.minimize(
        objective, np.zeros((2 * n + 1) * q), jac=True, method="L-BFGS-B", options=options
    )
    theta, _, b = np.split(found.x.reshape(2 * n + 1, q), [n, 2 * n])
    return found.fun, (features @ theta + b + 1) / 2


@pytest.mark.parametrize(("kernel", "d"), [("linear", 4), ("linear", 50), ("rbf", 4)])
@pytest.mark.parametrize(
    ("alpha", "beta", "gamma", "epsilon"), [(1, 1, 1, 0.1), (0.1, 0.3, 2, 0.3), (4, 4, 0, 0)]
)
def test_reaches_the_optimum_of_the_published_objective(kernel, d, alpha, beta, gamma, epsilon):
    X, Y = dense_problem(n=30, d=d, q=3)
    value, scores = plain_optimum(X, Y, kernel, alpha, beta, gamma, epsilon)
    settings = {"alpha": alpha, "beta": beta, "gamma": gamma, "epsilon": epsilon}
    model = LEMLL(kernel=kernel, n_neighbors=5, tol=1e-13, max_iter=5000, **settings).fit(X, Y)
    assert model.objective_[-1] == pytest.approx(value, rel=1e-7)
    assert (np.diff(model.objective_) < 1e-9).all()
    np.testing.assert_allclose(model.predict_scores(X), scores, atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_neighbour_weights_follow_their_equation(container):
    X, _ = dense_problem(n=50)
    A = manifold.neighbour_weights(SerialRunner(), container(X), 6, seed=0).result()
    np.testing.assert_allclose(A.toarray(), plain_neighbour_weights(X, 6), atol=1e-8)


@pytest.mark.parametrize("copies", [1, 7])
def test_neighbour_weights_from_products_are_the_same(copies):
    X, _ = dense_problem(n=50)
    X[:copies] = X[0]
    expected = manifold.neighbour_weights(SerialRunner(), X, 6, seed=0).result()
    found = manifold.neighbour_weights_from_products(X @ X.T, 6)
    np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-8)


def test_neighbours_sought_in_cells_are_mostly_the_true_ones(monkeypatch):
    X, _ = dense_problem(n=1000, d=2)
    exact = manifold.neighbour_weights(SerialRunner(), X, 5, seed=0).result().toarray() != 0
    monkeypatch.setattr(manifold, "LARGEST_EXACT_SEARCH", 100)
    monkeypatch.setattr(manifold, "_CELL_ROWS", 300)
    A = manifold.neighbour_weights(SerialRunner(), X, 5, seed=0).result().toarray()
    np.testing.assert_allclose(A.sum(axis=1), 1)
    assert 0.85 < (A[exact] != 0).mean() < 1


def test_landmarks_come_close_to_the_exact_kernel():
    X, Y = dense_problem(n=400, d=3)
    approximate = LEMLL(max_exact=100).fit(X, Y)
    assert approximate.basis_.shape == (100, 3)
    assert np.abs(approximate.predict_scores(X) - LEMLL().fit(X, Y).predict_scores(X)).mean() < 0.005


@pytest.mark.parametrize("max_exact", [150, 8000])
@pytest.mark.parametrize(("d", "distinct"), [(1, 400), (3, 400), (200, 400), (200, 250), (3, 8)])
def test_single_precision_comes_close_to_the_optimum(d, distinct, max_exact):
    X, Y = dense_problem(n=400, d=d)
    X = X[np.arange(400) % distinct]
    coarse, fine = (LEMLL(max_exact=max_exact, tol=tol).fit(X, Y) for tol in (1e-6, 1e-12))
    assert coarse.objective_[-1] == pytest.approx(fine.objective_[-1], rel=2e-5)
    np.testing.assert_allclose(coarse.predict_scores(X), fine.predict_scores(X), atol=5e-3)


def test_a_ridge_over_blocks_of_rows_solves_the_normal_equations():
    X, Y = dense_problem(n=90, d=4)
    extended = np.column_stack([X + 3, np.ones(90)])
    expected = np.linalg.solve(extended.T @ extended + np.diag([2, 2, 2, 2, 0]), extended.T @ Y)
    ridge = PrimalRidge([FeatureBlock.of(part) for part in np.split(X + 3, [20, 70])], 2 * np.eye(4))
    for near in (None, ridge.solve(1.0 - Y)):
        fit = ridge.solve(Y.astype(float), near)
        np.testing.assert_allclose(np.vstack([fit.weights, fit.intercept]), expected, atol=1e-7)
        np.testing.assert_allclose(fit.fitted, extended @ expected, atol=1e-7)


def test_with_no_tube_or_smoothing_it_is_kernel_ridge_regression():
    X, Y = dense_problem(n=60)
    model = LEMLL(alpha=0.1, beta=1, gamma=0, epsilon=0, tol=1e-14).fit(X, Y)
    fit = DualRidge(plain_kernel(X, "rbf"), 0.1 * (1 + 1 / 1)).solve(Y.astype(float))
    np.testing.assert_allclose(model.predict_scores(X), fit.fitted, atol=1e-5)


@pytest.mark.parametrize("groups", [None, np.arange(20) % 6])
def test_leave_one_out_equals_refitting(groups):
    X, Y = dense_problem(n=20)
    K, Y = plain_kernel(X, "rbf"), Y.astype(float)
    ridge = DualRidge(K, 0.3)
    for row, scores in enumerate(ridge.leave_one_out(Y, ridge.solve(Y), groups)):
        others = np.arange(20) != row if groups is None else groups != groups[row]
        fit = DualRidge(K[others][:, others], 0.3).solve(Y[others])
        np.testing.assert_allclose(scores, K[row, others] @ fit.weights + fit.intercept, atol=1e-10)
