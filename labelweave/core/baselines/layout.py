"""Storage chosen by a matrix's contents, so that neither speed nor results depend on how it arrived."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.distances import mean_squared_distance

# Below this share of non-zero cells, sparse products beat BLAS.
SPARSE_BELOW = 0.12


def compact(X: Matrix) -> Matrix:
    """`X` as a sparse matrix if it is mostly zeros, and as an array if not."""
    filled = X.nnz if sparse.issparse(X) else np.count_nonzero(X != 0)
    return as_csr(X) if filled < SPARSE_BELOW * X.shape[0] * X.shape[1] else dense(X)


def as_csr(X: Matrix) -> Matrix:
    """Several times faster on an array than scipy's route through coordinates."""
    if sparse.issparse(X):
        return X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)
    n, d = X.shape
    cells = np.flatnonzero(X != 0)
    starts = np.searchsorted(cells, np.arange(n + 1) * d)
    columns = cells - np.repeat(np.arange(n) * d, np.diff(starts))
    index = np.int32 if max(len(cells), n, d) < 2**31 else np.int64
    return sparse.csr_array((X.ravel()[cells], columns.astype(index), starts.astype(index)), shape=X.shape)


def spread(X: Matrix) -> float:
    """The root mean square distance of the rows from their mean: the unit of defaults that follow scale."""
    return float(np.sqrt(mean_squared_distance(compact(X)) / 2))


def with_constant(X: Matrix, unit: float) -> Matrix:
    """`X / unit`, and a last column of ones."""
    X = compact(X) / unit
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([X, as_csr(ones)], format="csr") if sparse.issparse(X) else np.hstack([X, ones])


def add_ridge(gram: Array, ridge: float) -> float:
    """Adds to the diagonal in place, and returns how much: more than `ridge` if rounding would swallow it."""
    ridge = max(ridge, 1e-13 * float(np.trace(gram)))
    gram[np.diag_indices_from(gram)] += ridge
    return ridge
