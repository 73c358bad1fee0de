"""Finds rows that are copies of one another, so that no split tests on a row that it trained on.

Equal rows are not always copies. With three yes/no columns there are only eight different rows, every new
row will be one of them, and holding one out would understate a model. So equal rows count as copies only if
their values are too unlikely to have come together again by chance.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel

# Each repeat multiplies by this the odds that a row is just a common input, which new data will have too.
_ODDS_PER_REPEAT = 10
# A larger group than this would unbalance the folds.
_LARGEST_SHARE, _ALWAYS_SMALL = 0.05, 3
_SAMPLE_ROWS = 2000


def copies_in(X: Matrix) -> Array | None:
    """A group number for each row of a matrix, shared by copies; or None if it has no copies."""
    return group_copies(_row_keys(X), X.__getitem__)


def group_copies(keys: Array, values_of: Callable[[Array], Matrix]) -> Array | None:
    """A group number for each row, shared by copies; or None if there are none.

    Equal rows have equal `keys`. `values_of` gives a matrix of the rows at some positions.
    """
    n = len(keys)
    _, firsts, kind_of_row, counts = np.unique(keys, True, True, True)
    repeated = np.flatnonzero((counts > 1) & (counts <= _largest_group(n)))
    if not len(repeated):
        return None
    sample = np.linspace(0, n - 1, min(n, _SAMPLE_ROWS)).astype(int)
    values = sparse.csr_array(values_of(np.concatenate([sample, firsts[repeated]])))
    surprisal = _surprisal(values[len(sample) :], values[: len(sample)], counts[repeated] / n)
    is_copied = np.zeros(len(counts), dtype=bool)
    is_copied[repeated] = surprisal > np.log(n) + (counts[repeated] - 1) * np.log(_ODDS_PER_REPEAT)
    if not is_copied.any():
        return None
    return np.where(is_copied[kind_of_row], firsts[kind_of_row], np.arange(n))


def merge_groups(*groupings: Array | None) -> Array | None:
    """Groups in which two rows are together if any of the `groupings` puts them together.

    A later grouping is passed over if it would chain so many rows together that they could not be split.
    """
    merged = None
    for grouping in groupings:
        if grouping is None:
            continue
        grouping = np.unique(grouping, return_inverse=True)[1]
        if merged is None:
            merged = grouping
            continue
        n = len(grouping)
        links = sparse.coo_array((np.ones(n), (merged, n + grouping)), shape=(2 * n, 2 * n))
        joined = connected_components(links, directed=False)[1][merged]
        if np.bincount(joined).max() <= np.bincount(merged).max() + 2 * _largest_group(n):
            merged = joined
    return merged


def _largest_group(rows: int) -> float:
    return max(_ALWAYS_SMALL, _LARGEST_SHARE * rows)


def _surprisal(rows: Matrix, sample: Matrix, shares: Array) -> Array:
    """−log of each row's probability if columns were independent. No cell is rarer than its row's share."""
    size = sample.shape[0]
    zero_shares = 1 - np.bincount(sample.indices, minlength=sample.shape[1]) / size
    of_zero = -np.log(np.maximum(zero_shares, 1 / size))
    seen, counts = np.unique(_cell_keys(sample), return_counts=True)
    cells, owners = _cell_keys(rows), np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    places = np.searchsorted(seen, cells)
    found = np.append(counts, 0)[places] * (np.append(seen, np.uint64(0))[places] == cells)
    of_cell = -np.log(np.maximum(found / size, shares[owners]))
    return of_zero.sum() + np.bincount(owners, of_cell - of_zero[rows.indices], minlength=rows.shape[0])


def _cell_keys(X: Matrix) -> Array:
    return X.data.astype(float).view(np.uint64) + X.indices.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def _row_keys(X: Matrix) -> Array:
    if sparse.issparse(X):
        return _hash_rows(X.indptr.astype(np.int64), X.indices, X.data.view(np.uint64))
    n, d = X.shape
    return _hash_rows(np.arange(n + 1) * d, np.arange(d, dtype=np.int32), X.ravel().view(np.uint64))


@kernel
def _hash_rows(starts: Array, columns: Array, bits: Array) -> Array:
    """Hashes CSR rows, ignoring zeros. For a dense matrix, `columns` is one list for all rows."""
    keys = np.zeros(len(starts) - 1, np.uint64)
    same_columns = len(columns) < len(bits)
    for row in range(len(keys)):
        key, first_column = np.uint64(0), starts[row] * same_columns
        for at in range(starts[row], starts[row + 1]):
            value, column = bits[np.uint64(at)], np.uint64(columns[np.uint64(at - first_column)])
            cell = (value ^ (value >> np.uint64(32)) ^ column) * np.uint64(0xBF58476D1CE4E5B9) + column
            cell = (cell ^ (cell >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
            key += (cell ^ (cell >> np.uint64(32))) * np.uint64(value << np.uint64(1) != 0)
        keys[row] = key
    return keys
