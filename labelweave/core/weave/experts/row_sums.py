"""Dense products and distances in single precision, each summed in one fixed order.

With BLAS, a row's score would depend on the rows beside it.
"""

from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, kernel
from labelweave.core.parallel.lanes import WIDTH, absolute, load, multiply_add, repeat, store, subtract

PRODUCT, GAP, SQUARED_GAP = range(3)
_PANEL = 2 * WIDTH
# So many features of a panel fit in the processor's nearest cache. Summing them apart also rounds less.
_FEATURES_PER_RUN = 128
_ROWS_PER_RUN = 64


class Panels:
    """A d × m matrix, laid out so that a few columns at a time can be read in one sweep."""

    def __init__(self, columns: Array) -> None:
        d, self._count = columns.shape
        self._values = aligned_zeros(-(-self._count // _PANEL), d, _PANEL)
        for panel, first in zip(self._values, range(0, self._count, _PANEL), strict=True):
            panel[:, : self._count - first] = columns[:, first : first + _PANEL]

    def sum_over_features(self, X: Array, term: int) -> Array:
        """n × m, from n × d: the sum of a `term` in each row's and each column's values."""
        if X.shape[1] != self._values.shape[1]:
            raise ValueError(f"The rows have {X.shape[1]} features, not {self._values.shape[1]}.")
        return _sums(np.ascontiguousarray(X, np.float32), self._values, term)[:, : self._count]


def aligned_zeros(*shape: int) -> Array:
    """Single precision, from the start of a cache line, so that no vector instruction has to read two."""
    size = int(np.prod(shape))
    room = np.zeros(size + WIDTH, dtype=np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


@kernel
def _sums(X: Array, panels: Array, term: int) -> Array:
    n, d = X.shape
    sums = np.zeros((n + 3, len(panels) * _PANEL), dtype=np.float32)
    for top in range(0, n, _ROWS_PER_RUN):
        for first in range(0, d, _FEATURES_PER_RUN):
            last = min(d, first + _FEATURES_PER_RUN)
            for panel in range(len(panels)):
                for row in range(top, min(n, top + _ROWS_PER_RUN), 4):
                    # With a constant for the term, each copy of the inner loop has no branch.
                    if term == PRODUCT:
                        _add_tile(X, row, panels, panel, first, last, np.int64(PRODUCT), sums)
                    elif term == GAP:
                        _add_tile(X, row, panels, panel, first, last, np.int64(GAP), sums)
                    else:
                        _add_tile(X, row, panels, panel, first, last, np.int64(SQUARED_GAP), sums)
    return sums[:n]


@inlined
def _add_tile(
    X: Array, row: int, panels: Array, panel: int, first: int, last: int, term: int, sums: Array
) -> None:
    """Adds features `first` to `last` for four rows and one panel. The last row is repeated if need be."""
    i, j = np.uint64(row), np.uint64(min(row + 1, len(X) - 1))
    k, m = np.uint64(min(row + 2, len(X) - 1)), np.uint64(min(row + 3, len(X) - 1))
    a = b = c = d = (repeat(0), repeat(0))
    at = (panel * X.shape[1] + first) * _PANEL
    for feature in range(np.uint64(first), np.uint64(last)):
        values = load(panels, at), load(panels, at + WIDTH)
        a, b = _add_terms(a, values, X[i, feature], term), _add_terms(b, values, X[j, feature], term)
        c, d = _add_terms(c, values, X[k, feature], term), _add_terms(d, values, X[m, feature], term)
        at += _PANEL
    at = row * sums.shape[1] + panel * _PANEL
    factor = repeat(2 if term == GAP else 1)
    for left, right in (a, b, c, d):
        store(sums, at, multiply_add(left, factor, load(sums, at)))
        store(sums, at + WIDTH, multiply_add(right, factor, load(sums, at + WIDTH)))
        at += sums.shape[1]


@inlined
def _add_terms(sums: Any, values: Any, value: np.float32, term: int) -> Any:
    x = repeat(value)
    if term == PRODUCT:
        return multiply_add(values[0], x, sums[0]), multiply_add(values[1], x, sums[1])
    left, right = subtract(values[0], x), subtract(values[1], x)
    if term == GAP:
        # Processors multiply in other units than they subtract in, so adding halves keeps both busy.
        return multiply_add(absolute(left), repeat(0.5), sums[0]), multiply_add(
            absolute(right), repeat(0.5), sums[1]
        )
    return multiply_add(left, left, sums[0]), multiply_add(right, right, sums[1])
