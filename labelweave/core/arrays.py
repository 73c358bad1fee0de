"""The array types that the core passes around, and small operations that suit dense and sparse alike."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
# n × d: a C-ordered array, or a `csr_array` with sorted indices and no duplicates or stored zeros.
Matrix: TypeAlias = Any


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def stored_values(X: Matrix) -> int:
    """How many values a pass over `X` reads."""
    return int(X.nnz if sparse.issparse(X) else X.size)


def nonzero_values(X: Matrix) -> int:
    # numpy counts booleans several times faster than floats.
    return int(X.nnz if sparse.issparse(X) else np.count_nonzero(X != 0))


def label_counts(Y: Matrix) -> Array:
    """How many rows have each label."""
    return (
        np.bincount(Y.indices, minlength=Y.shape[1]) if sparse.issparse(Y) else Y.sum(axis=0, dtype=np.int64)
    )


def squared_norms(X: Matrix) -> Array:
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    X = X.tocsr()
    norms = np.zeros(X.shape[0], dtype=X.dtype)
    filled = X.indptr[1:] > X.indptr[:-1]
    norms[filled] = np.add.reduceat(X.data**2, X.indptr[:-1][filled])
    return norms


def take_rows(X: Matrix, rows: slice) -> Matrix:
    """`X[rows]`, or `X` itself if the slice covers it, since scipy would copy it."""
    return X if rows.stop - rows.start == X.shape[0] else X[rows]


def blocks(count: int, size: int) -> list[slice]:
    """`range(count)` cut into nearly equal slices of at most `size`."""
    pieces = max(1, -(-count // max(1, size)))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]
