"""LEMLL's neighbour weights: each row as an affine mix of its nearest rows."""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, stored_values
from labelweave.core.distances import nearest_others, nearest_rows
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Handle, Runner

# With more rows than this, neighbours are sought within cells, so that the time stays linear.
LARGEST_EXACT_SEARCH = 20_000
_CELL_ROWS = 4096
_BLOCK_ROWS = 1024


def neighbour_weights(runner: Runner, X: Matrix, k: int, seed: int) -> Handle[Matrix]:
    """The sparse n × n matrix A, whose rows sum to one."""
    n = X.shape[0]
    k = min(k, n - 1)
    if k == 0:
        return runner.submit("neighbour graph", _assemble, [], n)
    per_pair = 2e-9 + 1e-10 * stored_values(X) / n
    parts: Handle[list[tuple[Array, Array, Array]]]
    if n <= LARGEST_EXACT_SEARCH:
        seconds = per_pair * n * min(n, _BLOCK_ROWS)
        parts = runner.map("neighbours", _weigh, blocks(n, _BLOCK_ROWS), X, k, unit="rows", seconds=seconds)
    else:
        size = max(_CELL_ROWS, 4 * k)
        cells = runner.submit("neighbour cells", _cells, X, size, seed).result()
        parts = runner.map("neighbours", _weigh_cell, cells, X, k, unit="cells", seconds=per_pair * size**2)
    return runner.submit("neighbour graph", _assemble, parts, n)


def neighbour_weights_from_products(products: Array, k: int) -> Matrix:
    """The same matrix, where the inner products of all pairs of rows are at hand."""
    n = len(products)
    if n == 1:
        return _assemble([], n)
    nearest = nearest_others(products, min(k, n - 1))
    return _assemble([(np.arange(n), nearest, _mixes(_gathered_local_grams(products, nearest)))], n)


def _cells(X: Matrix, size: int, seed: int) -> list[Array]:
    """Halves the rows along the line between two random groups of them, until each part is small."""
    rng = stream(seed, "cells")
    waiting, cells = [np.arange(X.shape[0])], []
    while waiting:
        rows = waiting.pop()
        if len(rows) <= size:
            cells.append(np.sort(rows))
            continue
        direction = X[rng.choice(rows, 32)].T @ np.repeat([1.0, -1.0], 16)
        waiting += np.array_split(rows[np.argsort(X[rows] @ direction, kind="stable")], 2)
    return cells


def _weigh_cell(cell: Array, X: Matrix, k: int) -> tuple[Array, Array, Array]:
    _, nearest, weights = _weigh(slice(0, len(cell)), X[cell], k)
    return cell, cell[nearest], weights


def _weigh(rows: slice, X: Matrix, k: int) -> tuple[Array, Array, Array]:
    nearest = nearest_rows(rows, X, X, k, skip_self=True)
    own = np.arange(rows.start, rows.stop)
    if sparse.issparse(X):
        local = _sparse_local_grams(X.indptr, X.indices, X.data, X.shape[1], own, nearest)
    else:
        local = np.empty((len(own), k, k))
        for part in blocks(len(own), max(1, 2**18 // (k * X.shape[1]))):
            differences = X[nearest[part]] - X[own[part], None]
            local[part] = differences @ differences.transpose(0, 2, 1)
    return own, nearest, _mixes(local)


def _mixes(local: Array) -> Array:
    n, k, _ = local.shape
    trace = np.einsum("ikk->i", local)
    local += np.where(trace > 0, 1e-3 * trace, 1)[:, None, None] * np.eye(k)
    weights = np.linalg.solve(local, np.ones((n, k, 1)))[..., 0]
    return weights / weights.sum(axis=1, keepdims=True)


def _assemble(parts: list[tuple[Array, Array, Array]], n: int) -> Matrix:
    if not parts:
        return sparse.eye_array(n, format="csr")
    rows, nearest, weights = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return sparse.csr_array((weights.ravel(), (np.repeat(rows, nearest.shape[1]), nearest.ravel())), (n, n))


@kernel
def _gathered_local_grams(products: Array, nearest: Array) -> Array:
    """For each row, the inner products of its neighbours' differences from it."""
    n, k = nearest.shape
    local = np.empty((n, k, k))
    for i in range(n):
        for a, first in enumerate(nearest[i]):
            for b, second in enumerate(nearest[i, : a + 1]):
                between = (products[first, second] - products[i, first]) - (
                    products[i, second] - products[i, i]
                )
                local[i, a, b] = local[i, b, a] = between
        # Copies of a row can differ from it by the rounding of their products.
        if np.trace(local[i]) <= 1e-11 * products[i, i]:
            local[i] = 0
    return local


@kernel
def _sparse_local_grams(
    starts: Array, columns: Array, values: Array, d: int, own: Array, nearest: Array
) -> Array:
    """As `_gathered_local_grams`, but computed from sparse rows."""
    k = nearest.shape[1]
    local = np.empty((len(own), k, k))
    scattered = np.zeros(d)
    products = np.empty((k + 1, k + 1))
    group = np.empty(k + 1, dtype=np.int64)
    for i in range(len(own)):
        group[k] = own[i]
        for a in range(k):
            group[a] = nearest[i, a]
        for a in range(k + 1):
            for at in range(starts[group[a]], starts[group[a] + 1]):
                scattered[columns[at]] = values[at]
            for b in range(a + 1):
                total = 0.0
                for at in range(starts[group[b]], starts[group[b] + 1]):
                    total += scattered[np.uint32(columns[at])] * values[at]
                products[a, b] = products[b, a] = total
            for at in range(starts[group[a]], starts[group[a] + 1]):
                scattered[columns[at]] = 0
        for a in range(k):
            for b in range(k):
                local[i, a, b] = (products[a, b] - products[a, k]) - (products[b, k] - products[k, k])
    return local
