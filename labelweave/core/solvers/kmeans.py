"""Lloyd's k-means with one start, for the hundreds of small clusterings that LIFT needs.

Products are in single precision, so rows should lie around the origin. Only the rows that change
cluster touch the centres.
"""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, squared_norms
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

MOST_ROUNDS = 100
# The rounds end once no more than this share of the rows changes cluster.
SETTLED = 0.002


def kmeans(X: Matrix, k: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Centres (k × d) and the cluster of each row. Needs k ≤ n, and leaves no cluster empty."""
    n, d = X.shape
    if k == 1:
        return (np.ones(n) @ X / n)[None], np.zeros(n, np.int64)
    is_sparse = sparse.issparse(X)
    if is_sparse:
        X = sparse.csr_array((X.data.astype(np.float32), X.indices, X.indptr), shape=X.shape)
    else:
        X = X.astype(np.float32)
    norms = squared_norms(X)
    sums, sizes = np.zeros((k, d)), np.zeros(k, np.int64)
    centres = np.empty((d, k), np.float32)

    def move(before: Array, after: Array) -> Array:
        if is_sparse:
            _move_sparse_rows(X.indptr, X.indices, X.data, before, after, sums)
        else:
            _move_rows(X, before, after, sums)
        return _update_centres(sums, sizes, centres)

    cluster = np.full(n, -1)
    cluster[rng.choice(n, k, replace=False)] = np.arange(k)
    sizes[:] = 1
    centre_norms = move(np.full(n, -1), cluster)
    for _ in range(MOST_ROUNDS):
        check_cancelled()
        before, cluster = cluster, _assign(X @ centres, norms, centre_norms, sizes)
        centre_norms = move(before, cluster)
        if np.count_nonzero(before != cluster) <= SETTLED * n:
            break
    return sums / sizes[:, None], cluster


@kernel
def _assign(products: Array, norms: Array, centre_norms: Array, sizes: Array) -> Array:
    """The nearest centre of each row; fills in `sizes`. An empty cluster takes the worst-placed row."""
    n, k = products.shape
    cluster, distances = np.empty(n, np.int64), np.empty(n, np.float32)
    sizes[:] = 0
    for row in range(n):
        nearest, least = 0, np.float32(np.inf)
        for centre in range(k):
            distance = centre_norms[centre] - np.float32(2) * products[row, centre]
            nearest = centre if distance < least else nearest
            least = min(least, distance)
        cluster[row], distances[row] = nearest, least + norms[row]
        sizes[nearest] += 1
    for centre in range(k):
        if sizes[centre] == 0:
            worst = -1
            for row in range(n):
                if sizes[cluster[row]] > 1 and (worst < 0 or distances[row] > distances[worst]):
                    worst = row
            sizes[cluster[worst]] -= 1
            cluster[worst], sizes[centre] = centre, 1
    return cluster


@kernel
def _move_rows(X: Array, before: Array, after: Array, sums: Array) -> None:
    for row in range(len(X)):
        if before[row] != after[row]:
            for centre, sign in ((before[row], -1.0), (after[row], 1.0)):
                if centre >= 0:
                    for column in range(X.shape[1]):
                        sums[centre, column] += sign * X[row, column]


@kernel
def _move_sparse_rows(
    starts: Array, columns: Array, values: Array, before: Array, after: Array, sums: Array
) -> None:
    for row in range(len(before)):
        if before[row] != after[row]:
            for centre, sign in ((before[row], -1.0), (after[row], 1.0)):
                if centre >= 0:
                    for at in range(starts[row], starts[row + 1]):
                        sums[centre, columns[at]] += sign * values[at]


@kernel(fastmath=True)
def _update_centres(sums: Array, sizes: Array, centres: Array) -> Array:
    """Fills in `centres` (d × k), and returns their squared norms."""
    k, d = sums.shape
    norms = np.empty(k, np.float32)
    for centre in range(k):
        share, norm = 1 / sizes[centre], 0.0
        for column in range(d):
            value = sums[centre, column] * share
            centres[column, centre] = value
            norm += value * value
        norms[centre] = norm
    return norms
