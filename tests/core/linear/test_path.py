import numpy as np
import pytest
from scipy import sparse

from labelweave import LLSF
from labelweave.core.linear import losses
from labelweave.core.linear.descent import Problem
from labelweave.core.linear.llsf import label_unlikeness
from labelweave.core.linear.path import PenaltyPath
from labelweave.core.linear.splitting import Spectrum, approach
from tests.samples import dense_problem

ETAS = ["auto", 1000.0, 8.0, 2.0, 1.0, 0.25, 0.01, 0.001]


def violation(W, gram, correlations, coupling, eta):
    """The largest error in the optimality conditions, as a share of the η that zeroes its label."""
    descent = correlations - W @ gram - coupling @ W
    errors = np.where(W != 0, np.abs(descent - eta * np.sign(W)), np.abs(descent) - eta)
    return (errors.max(axis=1) / np.abs(correlations).max(axis=1)).max()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["tall", "wide", "by column"])
def test_every_point_of_a_grid_is_as_near_its_optimum_as_a_fit_of_its_own(form, fit_intercept, monkeypatch):
    X, Y = dense_problem(n=40, d=12 if form == "tall" else 60, q=5)
    X[:, 3], X[:, 4] = 0, X[:, 5]
    if form == "by column":
        monkeypatch.setattr(losses, "WIDEST_GRAM", 10)
    given = sparse.csr_array(X) if form == "by column" else X
    centred = X - fit_intercept * X.mean(axis=0)
    path = PenaltyPath(LLSF(fit_intercept=fit_intercept), given, Y)
    for delta in ["auto", 0.5, 100.0]:
        for eta in ETAS:
            found = path.fit(delta, eta)
            alone = LLSF(delta=delta, eta=eta, fit_intercept=fit_intercept).fit(given, Y)
            coupling = alone.delta_ * label_unlikeness(Y) + alone.ridge_ * np.eye(5)
            problem = centred.T @ centred, Y.T @ centred, coupling, alone.eta_[:, None]
            # Both stop on the errors that a sweep meets, which the rest of that sweep changes a little.
            assert max(violation(model.coef_, *problem) for model in (found, alone)) <= 1.5 * alone.tol
            np.testing.assert_allclose(found.predict_scores(given), alone.predict_scores(given), atol=2e-3)


@pytest.mark.parametrize("d", [12, 60])
@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_splitting_alone_reaches_a_fine_tolerance_at_any_scale(d, unit):
    X, Y = dense_problem(n=40, d=d, q=5)
    gram, correlations = unit**2 * X.T @ X, unit * Y.T @ X
    coupling = unit**2 * (label_unlikeness(Y) + 2 * np.eye(5))
    problem = Problem(
        coupling, np.full(5, unit / 2), np.zeros(5), 1e-10, np.abs(correlations).max(axis=1), 999
    )
    spectra = Spectrum.of(gram, null_space=False), Spectrum.of(coupling, null_space=True)
    W = approach(problem, gram, correlations, *spectra, correlations / gram.trace())
    assert violation(W, gram, correlations, coupling, unit / 2) <= 1e-10
    assert 0 < np.count_nonzero(W) < W.size


def test_a_path_over_constant_features_gives_the_labels_rates():
    _, Y = dense_problem(n=40)
    model = PenaltyPath(LLSF(), np.ones((40, 3)), Y).fit(1.0, 0.0)
    np.testing.assert_allclose(model.predict_scores(np.zeros((1, 3)))[0], Y.mean(axis=0))
