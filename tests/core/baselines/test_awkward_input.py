"""Beyond the common suite: the other variants, and inputs that strain these solvers in particular."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from labelweave import GLOCAL, LIFT, MLTSVM, ACkEL, MLkNN, Resampled, UserError
from tests.samples import dense_problem

MODELS = [
    MLkNN(),
    LIFT(ratio=1.0, random_state=0),
    MLTSVM(rule="distance"),
    MLTSVM(kernel="rbf"),
    GLOCAL(random_state=0),
    Resampled("mlsmote", MLkNN(), random_state=0),
    ACkEL(random_state=0),
    ACkEL(disjoint=True, gamma=2.0**-23, random_state=0),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS, ids=repr)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 12), st.integers(1, 7)),
    filled=st.sampled_from([0, 0.1, 0.6, 1]),
    scale=st.sampled_from([1e-30, 1, 1e30]),
)
def test_tiny_tables_give_finite_scores_and_keep_constant_labels(model, seed, shape, filled, scale):
    rng, (n, d, q) = np.random.default_rng(seed), shape
    X, Y = scale * (rng.random((n, d)) < filled), rng.random((n, q)) < rng.random(q)
    prediction = clone(model).fit(X, Y).predict_all(X)
    assert np.isfinite(prediction.scores).all()
    constant = (Y[0] == Y).all(axis=0)
    np.testing.assert_array_equal(prediction.labels[:, constant], Y[:, constant])


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
def test_a_large_offset_changes_no_prediction(model):
    X, Y = dense_problem()
    near, far = (clone(model).fit(X + offset, Y).predict(X + offset) for offset in (0, 1e9))
    assert 0.1 < near.mean() < 0.9
    assert (near == far).mean() > 0.99


@pytest.mark.parametrize("model", [ACkEL(), MLTSVM(kernel="rbf"), GLOCAL()], ids=repr)
def test_too_much_for_memory_is_refused_at_once(model):
    n = 1_000_000
    with pytest.raises(UserError, match="GB of memory"):
        model.fit(sparse.eye_array(n, format="csr"), np.arange(n) % 2)
