import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.plain import classifiers as plain
from labelweave import MLTSVM
from tests.samples import dense_problem, sparse_problem

# One for each way of solving: whitened or through the positives, dense or sparse.
PROBLEMS = {
    "tall": dense_problem(150),
    "wide": dense_problem(60, d=90),
    "sparse tall": sparse_problem(200, d=20, density=0.1),
    "sparse wide": sparse_problem(100, d=150, density=0.05),
}


@pytest.mark.parametrize("gamma", [None, 0.05])
@pytest.mark.parametrize("name", PROBLEMS)
def test_planes_equal_those_of_liblinear(name, gamma):
    X, Y = PROBLEMS[name]
    kernel = {} if gamma is None else {"kernel": "rbf", "gamma": gamma}
    model = MLTSVM(c=0.5, regularization=2.0, tol=1e-5, **kernel).fit(X[20:], Y[20:])
    expected = plain.mltsvm(X[20:], Y[20:], X, 0.5, 2.0, gamma, tol=1e-7, sweeps=100_000)
    assert expected.std() > 0.1
    np.testing.assert_allclose(model.predict_scores(X), expected, atol=5e-3)


def test_no_nearby_plane_has_a_lower_objective():
    X, Y = PROBLEMS["tall"]
    X = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    model = MLTSVM(c=0.5, regularization=2.0, tol=1e-6).fit(X, Y)
    nudges = np.random.default_rng(0).normal(scale=1e-3, size=(500, 11))
    for label, y in enumerate(Y.T):
        planes = np.r_[model.coef_[label], model.intercept_[label]] + np.vstack([np.zeros(11), nudges])
        values = planes @ plain.with_ones(X).T
        objective = (values[:, y == 1] ** 2).sum(axis=1) / 2 + (planes**2).sum(axis=1)
        objective += 0.5 * np.maximum(1 + values[:, y == 0], 0).sum(axis=1)
        assert objective.argmin() == 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_distance_rule(kernel):
    X, Y = PROBLEMS["tall"]
    model = MLTSVM(kernel=kernel, rule="distance").fit(X, Y)
    K = rbf_kernel(X, gamma=1 / X.var(axis=0).sum())
    features, metric = (X, np.eye(10)) if kernel == "linear" else (K, K)
    norms = np.sqrt(np.diag(model.coef_ @ metric @ model.coef_.T))
    distances = np.abs(features @ model.coef_.T + model.intercept_) / norms
    np.testing.assert_allclose(model.predict_scores(X), -distances)
    limit = np.maximum((1 / norms).min(), distances.min(axis=1, keepdims=True))
    np.testing.assert_array_equal(model.predict(X), distances <= limit)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_units_do_not_change_the_default(kernel):
    X, Y = PROBLEMS["tall"]
    found = [MLTSVM(kernel=kernel).fit(X * unit, Y).predict_scores(X * unit) for unit in (2.0**-20, 2.0**20)]
    np.testing.assert_allclose(*found, atol=1e-6)
    assert ((found[0] > 0.5) == Y).mean() > 0.8
