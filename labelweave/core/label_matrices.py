"""Operations on n × q labels and scores, which are arrays with few labels and CSR matrices with many.

Sparse scores hold each row's shortlist. A cell that is not stored reads as 0, and ranks below the others.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError
from labelweave.core.memory import require_memory
from labelweave.core.parallel.compiled import kernel

# Below this many cells, asking the system for its memory costs more than the array.
_SURELY_FITS = 10**7


class TopLabels(NamedTuple):
    """Each row's best labels and their scores, n × k, best first. A short row ends in labels of -1."""

    labels: Array
    scores: Array

    @property
    def listed(self) -> Array:
        return self.labels >= 0

    @property
    def starts(self) -> Array:
        """Where each row begins in `labels[listed]`, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.listed.sum(axis=1))])


def top_labels(scores: Matrix, k: int) -> TopLabels:
    """The k best labels of each row, or all that it has. Of tied labels, the earlier comes first."""
    if not isinstance(k, Integral) or k < 1:
        raise UserError(f"k is a whole number of labels, 1 or more, not {k!r}.")
    n, q = scores.shape
    if sparse.issparse(scores):
        starts, values = scores.indptr.astype(np.int64), scores.data
    else:
        starts, values = np.arange(n + 1) * q, scores.ravel()
    values = as_floats(values)
    cells = _best_cells(starts, values, int(min(k, np.diff(starts).max(initial=0))))
    labels = scores.indices[cells] if sparse.issparse(scores) else cells - starts[:-1, None]
    return TopLabels(np.where(cells >= 0, labels, -1), np.where(cells >= 0, values[cells], 0))


def keep_top(scores: Matrix, k: int) -> Matrix:
    """A CSR matrix that stores each row's k best scores, even those that are 0."""
    top = top_labels(scores, k)
    kept = _csr(top.scores[top.listed], top.labels[top.listed], top.starts, scores.shape)
    kept.sort_indices()
    return kept


def as_floats(values: Array) -> Array:
    """`values` in one of the two types that kernels are compiled for."""
    return np.ascontiguousarray(values, dtype=np.float32 if values.dtype == np.float32 else np.float64)


def cell_values(M: Matrix) -> Array:
    """An array itself, or the values that a sparse matrix stores."""
    return M.data if sparse.issparse(M) else M


def cell_rows(M: Matrix) -> Array:
    """The row of each cell that a CSR matrix stores."""
    return np.repeat(np.arange(M.shape[0], dtype=M.indices.dtype), np.diff(M.indptr))


def keep_cells(M: Matrix, keep: Array, values: Array | None = None) -> Matrix:
    """The stored cells of a CSR matrix for which `keep` is true, with their own values or other `values`."""
    places = np.flatnonzero(keep)
    kept = (M.data if values is None else values)[places]
    return _csr(kept, M.indices[places], np.searchsorted(places, M.indptr), M.shape)


def values_at(M: Matrix, rows: Array, labels: Array) -> Array:
    """`M[rows[i], labels[i]]` for each i."""
    return np.asarray(M[rows, labels]) if len(rows) else np.zeros(0, M.dtype)


def row_sums(M: Matrix) -> Array:
    """How many labels each row of a 0/1 matrix has."""
    return np.asarray(M.sum(axis=1, dtype=np.int64))


def stack(parts: Sequence[Matrix]) -> Matrix:
    """The rows of all `parts`, which are sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if not any(map(sparse.issparse, parts)):
        return np.concatenate(parts)
    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")


def replace_rows(M: Matrix, rows: Array, new: Matrix) -> Matrix:
    """A copy of `M` with the rows of `new` in place of these."""
    source = np.arange(M.shape[0])
    source[rows] = M.shape[0] + np.arange(len(rows))
    return stack([M, new])[source]


def take_labels(M: Matrix, columns: Sequence[int] | Array, fill: float = 0) -> Matrix:
    """`M[:, columns]`, where column -1 is a new one: `fill` in an array, and empty in a sparse matrix."""
    if not sparse.issparse(M):
        return np.pad(M, ((0, 0), (0, 1)), constant_values=fill).take(columns, axis=1)
    taken = _csr(M.data, M.indices, M.indptr, (M.shape[0], M.shape[1] + 1))[:, np.asarray(columns)]
    taken.sort_indices()
    return taken


def require_room_for_array(shape: tuple[int, int], alternative: str, bytes_per_cell: float = 8) -> None:
    """Raises if an array with a cell for each row and label would not fit in memory."""
    n, q = shape
    if n * q > _SURELY_FITS:
        require_memory(bytes_per_cell * n * q, f"An array of {n:,} rows by {q:,} labels", alternative)


def _csr(values: Array, labels: Array, starts: Array, shape: tuple[int, int]) -> Matrix:
    index: Any = np.int32 if len(values) < 2**31 else np.int64
    return sparse.csr_array(
        (values, labels.astype(index, copy=False), starts.astype(index, copy=False)), shape=shape
    )


@kernel
def _best_cells(starts: Array, values: Array, k: int) -> Array:
    best = np.full((len(starts) - 1, k), -1, np.int64)
    for row in range(len(best)):
        held = 0
        for cell in range(starts[row], starts[row + 1]):
            if held < k:
                held += 1
            elif values[cell] <= values[best[row, k - 1]]:
                continue
            place = held - 1
            while place and values[best[row, place - 1]] < values[cell]:
                best[row, place] = best[row, place - 1]
                place -= 1
            best[row, place] = cell
    return best
