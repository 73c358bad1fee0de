"""Bringing features to one storage format and scale, so that results do not depend on how they came."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense, nonzero_values
from labelweave.core.distances import mean_squared_distance
from labelweave.core.stored import stored

# Below this share of non-zero cells, sparse products beat BLAS.
SPARSE_BELOW = 0.12


def compact(X: Matrix) -> Matrix:
    """`X` as a sparse matrix if it is mostly zeros, and as an array if not."""
    return as_csr(X) if nonzero_values(X) < SPARSE_BELOW * X.shape[0] * X.shape[1] else dense(X)


def as_csr(X: Matrix) -> Matrix:
    """`X` in CSR form. On an array this is several times faster than scipy's conversion."""
    if sparse.issparse(X):
        return X if isinstance(X, sparse.csr_array) else sparse.csr_array(X)
    n, d = X.shape
    cells = np.flatnonzero(X != 0)
    starts = np.searchsorted(cells, np.arange(n + 1) * d)
    columns = cells - np.repeat(np.arange(n) * d, np.diff(starts))
    index = np.int32 if max(len(cells), n, d) < 2**31 else np.int64
    return sparse.csr_array((X.ravel()[cells], columns.astype(index), starts.astype(index)), shape=X.shape)


@stored("Placement")
@dataclass(frozen=True, eq=False)
class Placement:
    """Moves rows to a summed variance of 1, and to the origin unless they are sparse.

    Defaults then follow the data's scale, and products lose no precision to a large offset.
    """

    origin: Array | None
    unit: float

    @classmethod
    def of(cls, X: Matrix) -> "Placement":
        X = compact(X)
        if sparse.issparse(X):
            return cls(None, (mean_squared_distance(X) / 2) ** 0.5)
        # Measuring from a row makes a constant column exactly 0.
        offsets = X - X[0]
        mean = offsets.mean(axis=0)
        variance = np.vdot(offsets, offsets) / len(X) - mean @ mean
        return cls(X[0] + mean, float(variance) ** 0.5 if variance > 0 else 1.0)

    def __call__(self, X: Matrix) -> Matrix:
        if self.origin is None:
            return as_csr(X) / self.unit
        moved = dense(X) - self.origin
        moved /= self.unit
        return moved

    def restore(self, planes: Array) -> tuple[Array, Array]:
        """Coefficients and intercepts for the original features, from planes over `with_constant` rows."""
        coefficients = planes[:, :-1] / self.unit
        return coefficients, planes[:, -1] - (0 if self.origin is None else coefficients @ self.origin)


def with_constant(X: Matrix) -> Matrix:
    ones = np.ones((X.shape[0], 1))
    return sparse.hstack([X, as_csr(ones)], format="csr") if sparse.issparse(X) else np.hstack([X, ones])


def add_ridge(gram: Array, ridge: float) -> float:
    """Adds to the diagonal in place, and returns how much: more than `ridge` if rounding would swallow it."""
    ridge = max(ridge, 1e-13 * float(np.trace(gram)))
    gram[np.diag_indices_from(gram)] += ridge
    return ridge
