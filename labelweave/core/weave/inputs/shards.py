"""Large sparse training features, cut into shards of rows so that no one worker receives them all."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks

# Rows or columns up to this many can be numbered in two bytes.
_MOST_NARROW = 2**16
_FEWEST_SHARDS = 16
_FEWEST_VALUES = 4_000_000


@dataclass(frozen=True)
class Shard:
    """Consecutive rows of a CSR matrix, in the narrowest types that lose nothing."""

    lengths: Array
    columns: Array
    values: Array
    width: int

    @classmethod
    def of(cls, X: Matrix, rows: slice) -> "Shard":
        starts = X.indptr[rows.start : rows.stop + 1]
        columns, values = X.indices[starts[0] : starts[-1]], X.data[starts[0] : starts[-1]]
        with np.errstate(invalid="ignore"):
            counts = values.astype(np.uint8)
        return cls(
            np.diff(starts),
            columns.astype(np.uint16) if X.shape[1] <= _MOST_NARROW else columns,
            counts if np.array_equal(counts, values) else values,
            X.shape[1],
        )


def divide(X: Matrix) -> list[Shard]:
    """The shards of `X`. There are none if it is dense or small, and then it is sent whole."""
    if not sparse.issparse(X) or X.nnz < _FEWEST_VALUES:
        return []
    size = min(_MOST_NARROW, -(-X.shape[0] // _FEWEST_SHARDS))
    return [Shard.of(X, rows) for rows in blocks(X.shape[0], size)]


def join_shards(*shards: Shard) -> Matrix:
    lengths = np.concatenate([shard.lengths for shard in shards])
    starts = np.append(0, lengths).cumsum(dtype=lengths.dtype)
    columns = np.concatenate([shard.columns for shard in shards], dtype=lengths.dtype)
    values = np.concatenate([shard.values for shard in shards], dtype=float)
    return sparse.csr_array((values, columns, starts), shape=(len(lengths), shards[0].width))
