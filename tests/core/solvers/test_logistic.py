import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from labelweave.core.solvers.logistic import fit_logistic
from tests.samples import sparse_problem


def problem(seed):
    X, Y = sparse_problem(n=200, d=40, seed=seed)
    return sparse.csc_array(X, dtype=np.float32), Y[:, 0].astype(np.float32), np.arange(200) % 4 > 0


@given(seed=st.integers(0, 1000), l1=st.sampled_from([0.1, 0.8, 50]), l2=st.sampled_from([0.01, 1]))
def test_meets_its_optimality_conditions(seed, l1, l2):
    X, y, learnt = problem(seed)
    fit = fit_logistic(X, y, learnt, l1, l2, tol=1e-9)
    log_odds = X.toarray() @ fit.weights + fit.intercept
    np.testing.assert_allclose(fit.log_odds, log_odds, atol=1e-3)
    errors = (expit(log_odds) - y) * learnt
    slope = X.T @ errors + l2 * fit.weights
    violation = np.where(fit.weights != 0, np.abs(slope + l1 * np.sign(fit.weights)), np.abs(slope) - l1)
    assert max(violation.max(), abs(errors.sum())) < 0.03


def test_rows_that_are_not_learnt_from_change_nothing():
    X, y, learnt = problem(0)
    fits = [fit_logistic(X, labels, learnt, 0.1, 0.01) for labels in (y, np.where(learnt, y, 1 - y))]
    assert fits[0].weights.any()
    np.testing.assert_array_equal(fits[0].log_odds, fits[1].log_odds)


@pytest.mark.parametrize("value", [0, 1])
def test_a_constant_label_gets_its_smoothed_rate(value):
    X, y, learnt = problem(0)
    fit = fit_logistic(X, np.full_like(y, value), learnt, 0.1, 0.01)
    np.testing.assert_allclose(expit(fit.log_odds), (150 * value + 0.5) / 151, rtol=1e-5)
