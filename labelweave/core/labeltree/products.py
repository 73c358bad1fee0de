"""Parts of the product of two CSR matrices, where the whole would be too large to keep."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.labeltree.heap import offer
from labelweave.core.parallel.compiled import inlined, kernel


def largest_products(A: Matrix, B: Matrix, most: int) -> Matrix:
    """A CSR matrix with the `most` cells of greatest size in each row of `A @ B`."""
    columns, values = _largest(*parts(A), *parts(B), B.shape[1], min(most, B.shape[1]), True)
    kept = values != 0
    starts = np.append(0, kept.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array((values[kept], columns[kept], starts), shape=(A.shape[0], B.shape[1]))


def best_columns(A: Matrix, B: Matrix, count: int) -> Array:
    """The columns of the `count` highest cells in each row of `A @ B`, and −1 where too few are above 0."""
    return _largest(*parts(A), *parts(B), B.shape[1], count, False)[0]


def products_at(A: Matrix, B: Matrix, columns: Array) -> Array:
    """`A @ B` at some `columns` of each row, which are n × k."""
    return _at(*parts(A), *parts(B), B.shape[1], columns)


def parts(M: Matrix) -> tuple[Array, Array, Array]:
    """Starts, columns and values, in the one set of types that the kernels are compiled for."""
    return (
        M.indptr.astype(np.int32, copy=False),
        M.indices.astype(np.int32, copy=False),
        M.data.astype(np.float32, copy=False),
    )


@inlined
def _add_row(
    first: int, end: int, columns: Array, values: Array, b_starts: Array, b_columns: Array, b_values: Array,
    sums: Array, met: Array, is_met: Array,
) -> np.int64:  # fmt: skip
    """Adds one row of the product to `sums`, lists its columns in `met`, and returns their number."""
    count = np.uint64(0)
    for at in range(first, end):
        value = values[at]
        for place in range(np.uint64(b_starts[columns[at]]), np.uint64(b_starts[columns[at] + 1])):
            column = np.uint32(b_columns[place])
            met[count] = column
            count += np.uint64(not is_met[column])
            is_met[column] = True
            sums[column] += value * b_values[place]
    return np.int64(count)


@kernel
def _largest(
    starts: Array, columns: Array, values: Array, b_starts: Array, b_columns: Array, b_values: Array,
    width: int, most: int, by_size: bool,
) -> tuple[Array, Array]:  # fmt: skip
    n = len(starts) - 1
    best, best_values = np.empty((n, most), np.int32), np.empty((n, most), np.float32)
    sums, met, is_met = np.zeros(width, np.float32), np.empty(width + 1, np.uint32), np.zeros(width, np.bool_)
    sizes, chosen = np.empty(most, np.float32), np.empty(most, np.int32)
    for row in range(n):
        count = _add_row(
            starts[row], starts[row + 1], columns, values, b_starts, b_columns, b_values, sums, met, is_met
        )
        for at in range(most):
            sizes[at], chosen[at] = 0, -1
        for at in range(count):
            offer(sizes, chosen, abs(sums[met[at]]) if by_size else sums[met[at]], met[at])
        for at in range(most):
            best[row, at], best_values[row, at] = chosen[at], sums[chosen[at]] if chosen[at] >= 0 else 0
        for at in range(count):
            sums[met[at]], is_met[met[at]] = 0, False
    return best, best_values


@kernel
def _at(
    starts: Array, columns: Array, values: Array, b_starts: Array, b_columns: Array, b_values: Array,
    width: int, wanted: Array,
) -> Array:  # fmt: skip
    found = np.empty(wanted.shape, np.float32)
    sums, met, is_met = np.zeros(width, np.float32), np.empty(width + 1, np.uint32), np.zeros(width, np.bool_)
    for row in range(len(wanted)):
        count = _add_row(
            starts[row], starts[row + 1], columns, values, b_starts, b_columns, b_values, sums, met, is_met
        )
        for at in range(wanted.shape[1]):
            found[row, at] = sums[wanted[row, at]]
        for at in range(count):
            sums[met[at]], is_met[met[at]] = 0, False
    return found
