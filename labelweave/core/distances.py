"""Inner products, distances and nearest neighbours between rows, dense or sparse."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, dense, squared_norms
from labelweave.core.compiled import kernel
from labelweave.core.runner import check_cancelled

# Cells in one block of a distance matrix: no n × n matrix is ever held for a search.
BLOCK_CELLS = 2**22


def inner_products(A: Matrix, B: Matrix) -> Array:
    """`A @ B.T` as a dense array."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return np.ascontiguousarray(A @ B.T)
    by_column = sparse.csr_array(B.T)
    # BLAS does about twenty multiplications in the time of one scattered addition.
    scattered = np.bincount(A.indices, minlength=A.shape[1]) @ np.diff(by_column.indptr).astype(float)
    if 20 * scattered > A.shape[0] * B.shape[0] * A.shape[1]:
        return dense(A) @ dense(B).T
    return sparse_products(A, by_column)


def sparse_products(A: Matrix, B: Matrix) -> Array:
    """`A @ B` for two CSR matrices, as a dense array."""
    out = np.zeros((A.shape[0], B.shape[1]), dtype=np.result_type(A.dtype, B.dtype))
    _accumulate_products(A.indptr, A.indices, A.data, B.indptr, B.indices, B.data, out)
    return out


def squared_distances(A: Matrix, B: Matrix) -> Array:
    distances = inner_products(A, B)
    distances *= -2
    distances += squared_norms(A)[:, None]
    distances += squared_norms(B)
    return np.maximum(distances, 0, out=distances)


def rbf_kernel(A: Matrix, B: Matrix, gamma: float) -> Array:
    values = squared_distances(A, B)
    values *= -gamma
    return np.exp(values, out=values)


def mean_squared_distance(X: Matrix) -> float:
    """Over all ordered pairs of rows, without forming any; 1 where all rows are equal."""
    if sparse.issparse(X):
        centre = np.asarray(X.mean(axis=0)).ravel()
        size = float(squared_norms(X).mean())
        spread = size - float(centre @ centre)
        return 2 * spread if spread > 1e-12 * size else 1.0
    return 2 * float(X.var(axis=0).sum()) or 1.0


def nearest_rows(rows: slice, queries: Matrix, reference: Matrix, k: int, skip_self: bool) -> Array:
    """For each of `queries[rows]`, the indices of its `k` nearest rows of `reference`, nearest first.

    Ties go to the lower index. With `skip_self`, the two matrices are one, and no row is its own neighbour.
    """
    norms = squared_norms(reference)
    found = []
    for block in blocks(rows.stop - rows.start, max(64, BLOCK_CELLS // reference.shape[0])):
        check_cancelled()
        first = rows.start + block.start
        products = inner_products(queries[first : rows.start + block.stop], reference)
        found.append(_smallest(products, norms, k, first if skip_self else -len(products)))
    return np.vstack(found)


@kernel
def _accumulate_products(
    starts: Array,
    columns: Array,
    values: Array,
    b_starts: Array,
    b_columns: Array,
    b_values: Array,
    out: Array,
) -> None:
    for row in range(len(starts) - 1):
        sums = out[row]
        for at in range(starts[row], starts[row + 1]):
            value = values[at]
            # Unsigned indices spare numba's check for negative ones.
            for other in range(np.uint64(b_starts[columns[at]]), np.uint64(b_starts[columns[at] + 1])):
                sums[np.uint32(b_columns[other])] += value * b_values[other]


@kernel
def _smallest(products: Array, norms: Array, k: int, first_self: int) -> Array:
    nearest = np.zeros((len(products), k), dtype=np.int32)
    best = np.empty(k)
    # Distances that differ only by rounding are ties, whichever way the products were summed.
    slack = 1e-12 * norms.mean()
    for row in range(len(products)):
        best[:] = np.inf
        for other in range(products.shape[1]):
            distance = norms[other] - 2 * products[row, other] + slack
            if distance < best[k - 1] and other != first_self + row:
                place = k - 1
                while place > 0 and distance < best[place - 1]:
                    best[place], nearest[row, place] = best[place - 1], nearest[row, place - 1]
                    place -= 1
                best[place], nearest[row, place] = distance - slack, other
    return nearest
