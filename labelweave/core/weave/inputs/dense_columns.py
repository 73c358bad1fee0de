"""The compiled loops of Weave's two dense scalings."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, kernel

QUANTILES, OCTILES = 64, 8
MOST_DEVIATIONS = 4.0
# So many columns' quantiles stay in the processor's nearest cache while the rows pass.
_COLUMNS_PER_RUN = 48


@kernel
def standardise(X: Array, limits: Array, means: Array, deviations: Array) -> Array:
    """Clips each column to its `limits`, standardises it, and clips it again."""
    standard = np.empty(X.shape, dtype=np.float32)
    low, high = limits[0], limits[1]
    for i in range(len(X)):
        for j in range(X.shape[1]):
            value = (min(max(X[i, j], low[j]), high[j]) - means[j]) / deviations[j]
            standard[i, j] = min(max(value, -MOST_DEVIATIONS), MOST_DEVIATIONS)
    return standard


@kernel
def octile_ranks(X: Array, octiles: Array) -> Array:
    """As `quantile_ranks`, from 9 × d marks. So few need no search, so many columns are done at once."""
    ranks = np.empty(X.shape, dtype=np.float32)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            value, before, after, below, reached = X[i, j], -np.inf, np.inf, 0.0, 0.0
            for k in range(OCTILES + 1):
                rising, falling = octiles[k, j], octiles[OCTILES - k, j]
                before, after = rising if rising < value else before, falling if falling > value else after
                below, reached = below + (rising < value), reached + (rising <= value)
            between = (below == reached) & (below > 0) & (below <= OCTILES)
            share = (value - before) / (after - before)
            place = (below + reached) / 2 - 1 + (share if between else 0.5)
            # No further out than `quantile_ranks` goes.
            place = min(max(place / OCTILES, -0.5 / QUANTILES), 1 + 0.5 / QUANTILES)
            ranks[i, j] = place - 0.5 if octiles[0, j] < octiles[OCTILES, j] else 0.0
    return ranks


@kernel
def quantile_ranks(X: Array, quantiles: Array) -> Array:
    """Each value's place among its column's quantiles. A value that fills several gets their middle."""
    n, d = X.shape
    ranks = np.empty((n, d), dtype=np.float32)
    for first in range(0, d, _COLUMNS_PER_RUN):
        for i in range(n):
            for j in range(np.uint64(first), np.uint64(min(d, first + _COLUMNS_PER_RUN))):
                ranks[i, j] = _place(quantiles, j, X[i, j]) / QUANTILES - 0.5
    return ranks


@inlined
def _place(quantiles: Array, j: np.uint64, value: float) -> float:
    below = _interval(quantiles, j, value, False)
    before, after = quantiles[j, below], quantiles[j, below + np.uint64(1)]
    if before < value < after:
        return np.int32(below) + (value - before) / (after - before)
    lowest, highest = quantiles[j, 0], quantiles[j, QUANTILES]
    if lowest == highest:
        return QUANTILES / 2
    ends = int(lowest < value) + int(lowest <= value) + int(highest < value) + int(highest <= value)
    return (np.int32(below + _interval(quantiles, j, value, True)) + ends - 1) / 2


@inlined
def _interval(quantiles: Array, j: np.uint64, value: float, or_equal: bool) -> np.uint64:
    """How many of a column's inner quantiles are below `value`, by a search with no jumps to mispredict."""
    count = np.uint64(0)
    for step in (np.uint64(16), np.uint64(4), np.uint64(1)):
        passed = np.uint64(0)
        for quarter in range(1, 4):
            mark = quantiles[j, count + np.uint64(quarter) * step]
            passed += np.uint64(mark <= value if or_equal else mark < value)
        count += passed * step
    return count
