import numpy as np
import pytest

from labelweave import Weave
from labelweave.core.metrics import ranking_metrics
from labelweave.core.weave import costs
from labelweave.core.weave.experts.basis import FittedKernel

ROWS = 1600


def smooth(rng):
    X = rng.normal(size=(2 * ROWS, 4))
    return X, X[:, :3] + np.abs(X[:, 1:]) + rng.normal(size=(2 * ROWS, 3)) > 1


def clustered(rng):
    centres, cluster = rng.normal(size=(300, 6)), rng.integers(300, size=2 * ROWS)
    return centres[cluster] + 0.1 * rng.normal(size=(2 * ROWS, 6)), (rng.random((300, 3)) < 0.4)[cluster]


def fit(problem, **options):
    """The model, its largest kernel basis, and its average precision on new rows."""
    X, Y = problem(np.random.default_rng(0))
    model = Weave(**options).fit(X[:ROWS], Y[:ROWS])
    size = max(len(expert.basis) for expert in model.panel_.experts if isinstance(expert, FittedKernel))
    return model, size, ranking_metrics(Y[ROWS:], model.predict_proba(X[ROWS:]))["average_precision"]


@pytest.mark.parametrize(("problem", "grows"), [(smooth, False), (clustered, True)])
def test_kernels_grow_only_where_that_helps_and_lose_little_by_it(problem, grows, monkeypatch):
    _, size, precision = fit(problem)
    assert (size == ROWS) == grows
    monkeypatch.setattr(costs, "routine_seconds", lambda shape, q: np.inf)
    _, full_size, full_precision = fit(problem)
    assert full_size == ROWS
    assert precision > full_precision - 0.003


def test_named_experts_are_fitted_in_full():
    model, size, _ = fit(smooth, experts=["lemll", "forest"])
    assert size == ROWS
    assert len(model.panel_.experts[-1].roots) == 128
