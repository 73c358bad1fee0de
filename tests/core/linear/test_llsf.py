import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.preprocessing import normalize

from labelweave import LLSF, read_dataset
from labelweave.core.linear import losses
from labelweave.core.linear.losses import Penalty
from tests.samples import dense_problem, sparse_problem

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def unlikeness(Y):
    Y = Y + np.finfo(float).eps
    lengths = np.linalg.norm(Y, axis=0)
    return 1 - Y.T @ Y / np.outer(lengths, lengths)


def optimality_violation(model, X, Y):
    """The largest KKT violation, as a share of the η that zeroes all weights."""
    X = X.toarray() if sparse.issparse(X) else X
    W = model.coef_.T
    residuals = X @ W + model.intercept_ - Y
    gradient = X.T @ residuals + model.delta_ * W @ unlikeness(Y) + model.ridge_ * W
    violation = np.where(W != 0, np.abs(gradient + model.eta_ * np.sign(W)), np.abs(gradient) - model.eta_)
    if model.fit_intercept:
        np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-8)
        X = X - X.mean(axis=0)
    return violation.max() / np.abs(X.T @ Y).max()


@given(
    seed=st.integers(0, 1000),
    d=st.sampled_from([5, 60]),
    delta=st.integers(-10, 10),
    eta=st.integers(-10, 3),
    intercept=st.booleans(),
    problem=st.sampled_from([dense_problem, sparse_problem]),
)
def test_meets_its_optimality_conditions(seed, d, delta, eta, intercept, problem):
    X, Y = problem(n=40, d=d, q=5, seed=seed)
    model = LLSF(delta=2.0**delta, eta=2.0**eta, fit_intercept=intercept).fit(X, Y)
    assert optimality_violation(model, X, Y) < 1e-4


def test_without_coupling_it_is_the_lasso():
    X, Y = dense_problem()
    expected = Lasso(alpha=3 / len(X), tol=1e-12).fit(X, Y)
    assert 0 < np.count_nonzero(expected.coef_) < expected.coef_.size
    model = LLSF(delta=0, eta=3, tol=1e-10).fit(X, Y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=1e-8)


def test_adds_ridge_only_where_the_published_problem_is_not_convex():
    X, Y = dense_problem()
    assert LLSF(delta=0.25, eta=1).fit(X, Y).ridge_ == 0
    model = LLSF(delta=1024, eta=1).fit(X, Y)
    centred = X - X.mean(axis=0)
    needed = -1024 * np.linalg.eigvalsh(unlikeness(Y))[0] - np.linalg.eigvalsh(centred.T @ centred)[0]
    assert 0 < needed < model.ridge_ < 1.5 * needed


@pytest.mark.parametrize("delta", ["auto", 0.1, 4.0])
def test_label_blocks_reach_the_joint_optimum(delta):
    X, Y = sparse_problem(n=60, d=90, q=9)
    joint = LLSF(delta=delta, eta=0.3, tol=1e-9).fit(X, Y)
    divided = LLSF(delta=delta, eta=0.3, tol=1e-9, labels_per_task=2).fit(X, Y)
    assert divided.n_iter_ > 1
    np.testing.assert_allclose(divided.coef_, joint.coef_, atol=1e-5)


@pytest.mark.parametrize("problem", [dense_problem, sparse_problem])
def test_the_solver_for_wide_data_finds_the_same_optimum(problem, monkeypatch):
    X, Y = problem(n=50, d=70)
    narrow = LLSF(delta=0.5, eta=0.2, tol=1e-10).fit(X, Y)
    monkeypatch.setattr(losses, "WIDEST_GRAM", 10)
    assert not losses.uses_gram(X)
    np.testing.assert_allclose(LLSF(delta=0.5, eta=0.2, tol=1e-10).fit(X, Y).coef_, narrow.coef_, atol=1e-6)


@given(seed=st.integers(0, 1000), delta=st.sampled_from(["auto", 0.01, 16.0]), eta=st.integers(-6, 3))
def test_screening_misses_no_weight(seed, delta, eta):
    X, Y = sparse_problem(n=40, d=60, q=5, seed=seed)
    Y[:, 0] *= seed % 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(losses, "WIDEST_GRAM", 10)
        model = LLSF(delta=delta, eta=2.0**eta).fit(X, sparse.csr_array(Y))
    assert optimality_violation(model, X, Y) < 1e-4


@pytest.mark.parametrize("widest_gram", [10, 2500])
def test_repeated_features_do_not_slow_it(widest_gram, monkeypatch):
    monkeypatch.setattr(losses, "WIDEST_GRAM", widest_gram)
    X, Y = sparse_problem(n=300, d=100, q=8)
    X = sparse.hstack([X, X, X]).tocsr()
    model = LLSF().fit(X, Y)
    assert model.n_iter_ < 500
    assert optimality_violation(model, X, Y) < 1e-4


def test_converges_with_a_hundred_times_more_features_than_rows():
    X, Y = sparse_problem(n=200, d=20_000, q=4, density=0.01)
    assert optimality_violation(LLSF().fit(X, Y), X, Y) < 1e-4


def test_automatic_penalties_follow_the_scale_of_the_features():
    X, Y = dense_problem()
    scores = LLSF().fit(X, Y).predict_scores(X)
    np.testing.assert_allclose(LLSF().fit(1e4 * X + 1e7, Y).predict_scores(1e4 * X + 1e7), scores, atol=1e-4)


def test_a_warm_start_saves_sweeps_and_changes_no_weight():
    X, Y = dense_problem(n=40, d=60)
    cold = LLSF(delta=0.1, eta=0.5, tol=1e-9).fit(X, Y)
    warm = LLSF(delta=0.1, eta=0.5001, tol=1e-9, warm_start=True).fit(X, Y).set_params(eta=0.5).fit(X, Y)
    np.testing.assert_allclose(warm.coef_, cold.coef_, atol=1e-6)
    assert warm.n_iter_ < cold.n_iter_


def test_running_out_of_sweeps_names_the_setting():
    with warnings.catch_warnings(), pytest.warns(ConvergenceWarning, match="max_iter from 1"):
        LLSF(max_iter=1).fit(*dense_problem())


@pytest.mark.parametrize("name", ["emotions", "medical"])
@pytest.mark.parametrize(("delta", "eta"), [(-10, -10), (-2, -3), (2, -3), (10, -10), (10, 10)])
def test_converges_across_the_papers_grid_on_real_data(real_data, name, delta, eta):
    dataset = read_dataset(real_data / f"{name}.arff.gz")
    X, Y = normalize(dataset.X), dataset.Y.astype(int)
    model = LLSF(delta=2.0**delta, eta=2.0**eta).fit(X, Y)
    assert optimality_violation(model, X, Y) < 1e-4
    assert np.abs(model.predict_scores(X)).max() < 3


def test_the_penalty_of_many_labels_with_few_weights_equals_its_equation():
    rng = np.random.default_rng(0)
    W = rng.normal(size=(220, 60)) * (rng.random((220, 60)) < 0.02)
    penalty = Penalty(rng.random((220, 220)), rng.normal(size=W.shape), rng.random(220))
    value = np.trace(W.T @ penalty.coupling @ W) / 2 - (penalty.pull * W).sum() + (penalty.l1 @ abs(W)).sum()
    assert penalty.value(W) == pytest.approx(value)
    np.testing.assert_allclose(penalty.slope(W), (penalty.pull - penalty.coupling @ W).T, atol=1e-12)
