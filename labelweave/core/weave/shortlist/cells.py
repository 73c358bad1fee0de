"""Between n × k arrays, with a cell for each label on a row's shortlist, and n × q sparse matrices."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.label_matrices import keep_cells, values_at


def spread(values: Array, shortlist: Array, q: int) -> Matrix:
    """A CSR matrix that stores every listed cell."""
    n, k = shortlist.shape
    starts = np.arange(n + 1, dtype=np.int32 if n * k < 2**31 else np.int64) * k
    return sparse.csr_array((values.ravel(), shortlist.ravel(), starts), shape=(n, q))


def gather(M: Matrix, shortlist: Array) -> Array:
    n, k = shortlist.shape
    return values_at(M, np.repeat(np.arange(n), k), shortlist.ravel()).reshape(n, k)


def cells_where(test: Callable[..., Array], scores: Matrix, *by_label: Array) -> Matrix:
    """`test(scores, *by_label)`, which is boolean. Of a matrix from `spread`, only listed cells count."""
    if not sparse.issparse(scores):
        return test(scores, *by_label)
    values, shortlist = (part.reshape(scores.shape[0], -1) for part in (scores.data, scores.indices))
    passed = test(values, *(part[shortlist] for part in by_label)).ravel()
    return keep_cells(scores, passed, passed)
