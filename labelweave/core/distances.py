"""Inner products, distances and nearest neighbours between rows, dense or sparse."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, dense, squared_norms, take_rows
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

# Cells in one block of a distance matrix: no n × n matrix is ever held for a search.
BLOCK_CELLS = 2**22
_STRIP_CELLS = 2**20


def inner_products(A: Matrix, B: Matrix) -> Array:
    """`A @ B.T` as a dense array."""
    return _multiply(*_factors(A, B))


def product_strips(A: Matrix, B: Matrix) -> Iterator[tuple[slice, Array]]:
    """`A @ B.T`, a few rows at a time, so that each strip can be used while it is still in the cache."""
    A, transposed = _factors(A, B)
    for rows in blocks(A.shape[0], max(64, _STRIP_CELLS // max(1, B.shape[0]))):
        check_cancelled()
        yield rows, _multiply(take_rows(A, rows), transposed)


def _factors(A: Matrix, B: Matrix) -> tuple[Matrix, Matrix]:
    """`A` and `B.T`, in the forms that multiply fastest."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return A, B.T
    # BLAS does about twenty multiplications in the time of one scattered addition.
    in_a, in_b = (np.bincount(M.tocsr().indices, minlength=A.shape[1]) for M in (A, B))
    if 20 * (in_a @ in_b.astype(float)) <= A.shape[0] * B.shape[0] * A.shape[1]:
        return A, sparse.csr_array(B.T)
    filled = dense(A)
    # numpy does half the work for an array and its own transpose.
    return filled, (filled if A is B else dense(B)).T


def _multiply(A: Matrix, B: Matrix) -> Array:
    return sparse_products(A, B) if sparse.issparse(A) and sparse.issparse(B) else np.ascontiguousarray(A @ B)


def sparse_products(A: Matrix, B: Matrix, values: Array | None = None) -> Array:
    """`A @ B` for two CSR matrices, as a dense array. `values` stand in for `A.data`."""
    values = A.data if values is None else values
    out = np.zeros((A.shape[0], B.shape[1]), dtype=np.promote_types(values.dtype, B.data.dtype))
    _accumulate_products(A.indptr, A.indices, values, B.indptr, B.indices, B.data, out)
    return out


def dense_products(A: Matrix, B: Array) -> Array:
    """`A @ B` for a dense B. For one sparse row, scipy's checks would take longer than the work."""
    if not sparse.issparse(A):
        return A @ B
    if A.shape[1] != len(B):
        raise ValueError(f"Cannot multiply {A.shape[1]} columns by {len(B)} rows.")
    out = np.zeros((A.shape[0], B.shape[1]), dtype=np.promote_types(A.data.dtype, B.dtype))
    _accumulate_rows(A.indptr, A.indices, A.data, np.ascontiguousarray(B), out)
    return out


def squared_distances(A: Matrix, B: Matrix) -> Array:
    return distances_from_products(inner_products(A, B), squared_norms(A), squared_norms(B))


def distances_from_products(products: Array, row_norms: Array, column_norms: Array) -> Array:
    """Squared distances, written over `products`. The norms are squared."""
    _scale_distances(products, row_norms, column_norms, 1.0, products)
    return products


def rbf_kernel(A: Matrix, B: Matrix, gamma: float) -> Array:
    products = inner_products(A, B)
    return rbf_from_products(products, squared_norms(A), squared_norms(B), gamma, out=products)


def rbf_from_products(
    products: Array, row_norms: Array, column_norms: Array, gamma: float, out: Array
) -> Array:
    """The norms are squared. `out` may be `products`, or have less precision."""
    _scale_distances(products, row_norms, column_norms, -float(gamma), out)
    return np.exp(out, out=out)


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
    for strip, products in product_strips(take_rows(queries, rows), reference):
        found.append(_smallest(products, norms, k, rows.start + strip.start if skip_self else -len(products)))
    return np.vstack(found)


def nearest_others(products: Array, k: int) -> Array:
    """As `nearest_rows` with `skip_self`, where the inner products of all pairs are at hand."""
    return _smallest(products, products.diagonal().copy(), k, 0)


@kernel
def _scale_distances(
    products: Array, row_norms: Array, column_norms: Array, scale: float, out: Array
) -> None:
    for row in range(len(products)):
        for column in range(len(column_norms)):
            distance = row_norms[row] - 2 * products[row, column] + column_norms[column]
            out[row, column] = scale * max(distance, 0.0)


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
def _accumulate_rows(starts: Array, columns: Array, values: Array, B: Array, out: Array) -> None:
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            value, column = values[at], np.uint32(columns[at])
            for other in range(B.shape[1]):
                out[row, other] += value * B[column, other]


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
