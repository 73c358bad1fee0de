"""Products with a sparse basis, in which the features that most rows have are held densely."""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel

# From this share of the basis rows, a vectorised pass over all of them is quicker than a scattered one.
_COMMON = 0.2


class SparseBasis:
    """A d × m sparse matrix. Text has a few very common features, which would take most of the time."""

    def __init__(self, columns: Matrix) -> None:
        common = np.flatnonzero(np.diff(columns.indptr) > _COMMON * columns.shape[1])
        self._slots = np.full(columns.shape[0], -1, dtype=np.int32)
        self._slots[common] = np.arange(len(common))
        self._common = columns[common].toarray()
        self._lists = columns.indptr, columns.indices, columns.data

    def products(self, X: Matrix) -> Array:
        """n × m, from a sparse n × d."""
        out = np.zeros((X.shape[0], self._common.shape[1]), dtype=np.float32)
        _accumulate(X.indptr, X.indices, X.data, *self._lists, self._slots, self._common, out)
        return out


@kernel
def _accumulate(
    starts: Array, columns: Array, values: Array, b_starts: Array, b_columns: Array, b_values: Array,
    slots: Array, common: Array, out: Array,
) -> None:  # fmt: skip
    for row in range(len(starts) - 1):
        sums = out[row]
        for at in range(starts[row], starts[row + 1]):
            value, column = values[at], np.uint32(columns[at])
            if slots[column] >= 0:
                slot = np.uint32(slots[column])
                for other in range(len(sums)):
                    sums[other] += value * common[slot, other]
            else:
                for place in range(np.uint64(b_starts[column]), np.uint64(b_starts[column + 1])):
                    sums[np.uint32(b_columns[place])] += value * b_values[place]
