import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelweave.core.solvers.cholesky import Cholesky


@given(
    side=st.integers(1, 40),
    dtype=st.sampled_from([np.float32, np.float64]),
    order=st.sampled_from("CF"),
    overwrite=st.booleans(),
)
def test_agrees_with_numpy_from_the_upper_triangle_alone(side, dtype, order, overwrite):
    rows = np.random.default_rng(side).normal(size=(side, side + 2))
    matrix = rows @ rows.T + side * np.eye(side)
    upper = np.triu(matrix).astype(dtype, order=order)
    factor, close = Cholesky(upper, overwrite), {"atol": 100 * np.finfo(dtype).eps}
    assert overwrite or np.array_equal(upper, np.triu(matrix).astype(dtype))
    for values in (rows[:, 0], rows):
        np.testing.assert_allclose(factor.solve(values), np.linalg.solve(matrix, values), **close)
    lower = np.linalg.cholesky(matrix)
    np.testing.assert_allclose(factor.diagonal(), lower.diagonal(), **close)
    np.testing.assert_allclose(np.tril(factor.inverse_factor()), np.linalg.inv(lower), **close)
    np.testing.assert_allclose(factor.inverse(), np.linalg.inv(matrix), **close)


def test_refuses_what_lapack_cannot_take():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        Cholesky(np.array([[1.0, 2], [2, 1]]))
    with pytest.raises(ValueError, match="square"):
        Cholesky(np.ones((2, 3)))
    with pytest.raises(ValueError, match="2 rows"):
        Cholesky(np.eye(2)).solve(np.ones(3))
