import numpy as np
import pytest

from benchmarks.plain import classifiers as plain
from labelweave import GLOCAL
from labelweave.core.baselines.glocal_solver import Factors, Penalties, ridge_inverse
from tests.samples import dense_problem, sparse_problem


@pytest.mark.parametrize("d", [8, 60])
def test_descent_ends_where_every_gradient_of_the_objective_vanishes(d):
    X, Y = dense_problem(40, d=d, q=6)
    S, groups = 2.0 * Y - 1, [slice(0, 15), slice(15, 40)]
    weights = Penalties(fit=2.0, overall=0.3, local=0.2, U=1.5, V=0.7, W=3.0)
    factors = Factors(X, S, groups, ridge_inverse(X, 3.0 / 2.0), weights, 2, np.random.default_rng(0))
    history = np.concatenate([factors.descend(15), *(factors.refine(50) for _ in range(8))])
    assert (np.diff(history) <= 1e-9).all()

    U, V, W = factors.U, factors.V, factors.W
    As = [0.3 * len(X[rows]) / 40 * X.T @ X + 0.2 * X[rows].T @ X[rows] for rows in groups]
    terms = [(A, Z @ Z.T) for A, Z in zip(As, factors.Z, strict=True)]
    objective = np.sum((S - V @ U.T) ** 2) + 2 * np.sum((V - X @ W) ** 2)
    objective += 1.5 * np.sum(U**2) + 0.7 * np.sum(V**2) + 3 * np.sum(W**2)
    objective += sum(np.trace(U @ W.T @ A @ W @ U.T @ L) for A, L in terms)
    assert history[-1] == pytest.approx(objective / 2)
    assert np.abs(W).max() > 0.02
    for gradient in (
        (V @ U.T - S) @ U + 2 * (V - X @ W) + 0.7 * V,
        (U @ V.T - S.T) @ V + 1.5 * U + sum(L @ U @ W.T @ A @ W for A, L in terms),
        2 * X.T @ (X @ W - V) + 3 * W + sum(A @ W @ U.T @ L @ U for A, L in terms),
    ):
        np.testing.assert_allclose(gradient, 0, atol=0.02)
    for A, Z in zip(As, factors.Z, strict=True):
        gradient = U @ W.T @ A @ W @ U.T @ Z
        np.testing.assert_allclose(np.linalg.norm(Z, axis=1), 1)
        np.testing.assert_allclose(gradient - (gradient * Z).sum(axis=1, keepdims=True) * Z, 0, atol=0.02)


@pytest.mark.parametrize(
    "problem", [dense_problem(200), dense_problem(80, d=100), sparse_problem(120, d=150, density=0.05)]
)
def test_scores_equal_those_of_the_plain_version(problem):
    X, Y = problem
    model = GLOCAL(random_state=0).fit(X[20:], Y[20:])
    expected = plain.glocal(X[20:], Y[20:], X, rank=20, regularization=0.125)
    np.testing.assert_allclose(model.predict_scores(X), expected, atol=0.02)
    assert (model.predict(X) == Y).mean() > 0.8


def test_units_do_not_change_the_default():
    X, Y = dense_problem()
    found = [GLOCAL(random_state=0).fit(X * unit, Y).predict_scores(X * unit) for unit in (1e-6, 1e6)]
    np.testing.assert_allclose(*found, atol=1e-4)
