"""Distances between rows over only the features that the first stage uses for one label."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.distances import squared_distances
from labelweave.core.parallel.compiled import kernel


def restricted_distances(A: Matrix, a_rows: Array, B: Matrix, b_rows: Array, features: Array) -> Array:
    """Squared distances from `A[a_rows]` to `B[b_rows]`, over the columns in `features`."""
    if sparse.issparse(A) and sparse.issparse(B):
        if len(a_rows) == 1 < len(b_rows):
            # The second side is the one that gets indexed.
            return restricted_distances(B, b_rows, A, a_rows, features).T
        return _sparse_distances(
            A.indptr, A.indices, A.data, a_rows, B.indptr, B.indices, B.data, b_rows, features, A.shape[1]
        )
    return squared_distances(_cells(A, a_rows, features), _cells(B, b_rows, features))


def _cells(X: Matrix, rows: Array, features: Array) -> Array:
    return (
        dense(X[rows][:, features]) if sparse.issparse(X) else X.take(rows[:, None] * X.shape[1] + features)
    )


@kernel
def _sparse_distances(
    a_starts: Array, a_columns: Array, a_values: Array, a_rows: Array,
    b_starts: Array, b_columns: Array, b_values: Array, b_rows: Array, features: Array, d: int,
) -> Array:  # fmt: skip
    # Index B by feature, so that the work follows the number of values that two rows share.
    slot = np.zeros(d, dtype=np.uint32)
    for place in range(len(features)):
        slot[features[place]] = place + 1
    ends = np.zeros(len(features) + 2, dtype=np.uint32)
    for row in b_rows:
        for at in range(b_starts[row], b_starts[row + 1]):
            ends[slot[b_columns[at]] + 1] += 1
    ends[1] = 0
    for place in range(1, len(ends)):
        ends[place] += ends[place - 1]
    holders, values = np.empty(ends[-1], dtype=np.uint32), np.empty(ends[-1])
    b_norms = np.zeros(len(b_rows))
    for other in range(len(b_rows)):
        for at in range(b_starts[b_rows[other]], b_starts[b_rows[other] + 1]):
            own = slot[b_columns[at]]
            if own:
                holders[ends[own]], values[ends[own]] = other, b_values[at]
                ends[own] += 1
                b_norms[other] += b_values[at] ** 2

    distances = np.zeros((len(a_rows), len(b_rows)))
    for i in range(len(a_rows)):
        out, norm = distances[i], 0.0
        for at in range(a_starts[a_rows[i]], a_starts[a_rows[i] + 1]):
            own = slot[a_columns[at]]
            if own:
                value = a_values[at]
                norm += value**2
                for entry in range(ends[own - 1], ends[own]):
                    out[holders[entry]] += value * values[entry]
        for other in range(len(b_rows)):
            out[other] = max(0.0, norm + b_norms[other] - 2 * out[other])
    return distances
