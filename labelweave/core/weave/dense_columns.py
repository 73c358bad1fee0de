"""The compiled loops of Weave's two dense scalings."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, kernel

_SEARCH_STEPS = 6
QUANTILES = 2**_SEARCH_STEPS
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
def quantile_ranks(X: Array, quantiles: Array) -> Array:
    """Each value's place among its column's quantiles. A value that fills several gets their middle."""
    ranks = np.empty(X.shape, dtype=np.float32)
    below, reached = np.empty(_COLUMNS_PER_RUN, np.uint32), np.empty(_COLUMNS_PER_RUN, np.uint32)
    for first in range(0, X.shape[1], _COLUMNS_PER_RUN):
        last = first + _COLUMNS_PER_RUN
        for i in range(len(X)):
            _rank_run(X[i, first:last], quantiles[first:last], below, reached, ranks[i, first:last])
    return ranks


@inlined
def _rank_run(values: Array, marks: Array, below: Array, reached: Array, ranks: Array) -> None:
    _search(values, marks, False, below)
    any_tie = False
    for j in range(len(values)):
        before, after = marks[j, below[j]], marks[j, below[j] + np.uint32(1)]
        share = min(max((values[j] - before) / (after - before), 0.0), 1.0)
        ranks[j] = (below[j] + share) / QUANTILES - 0.5
        any_tie |= (values[j] <= before) | (values[j] >= after)
    if not any_tie:
        return
    _search(values, marks, True, reached)
    for j in range(len(values)):
        value, lowest, highest = values[j], marks[j, 0], marks[j, QUANTILES]
        under = below[j] + (lowest < value) + (highest < value)
        up_to = reached[j] + (lowest <= value) + (highest <= value)
        if lowest == highest:
            ranks[j] = 0
        elif (under < up_to) | (value < lowest) | (value > highest):
            ranks[j] = (under + up_to - 1) / 2 / QUANTILES - 0.5


@inlined
def _search(values: Array, marks: Array, or_equal: bool, counts: Array) -> None:
    """Counts the marks below each value, the first and last aside. The searches advance side by side."""
    for j in range(len(values)):
        counts[j] = 0
    for step in range(_SEARCH_STEPS - 1, -1, -1):
        for j in range(len(values)):
            mark = marks[j, np.uint32(counts[j] + (1 << step))]
            counts[j] += (mark <= values[j] if or_equal else mark < values[j]) << step
