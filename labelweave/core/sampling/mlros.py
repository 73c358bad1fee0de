"""ML-ROS: copies of rows that carry rare labels."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream
from labelweave.core.sampling.base import Sampler, carries_any, minority_labels, row_budget, select_rows
from labelweave.core.stored import stored


@stored("MLROS")
class MLROS(Sampler):
    """Multi-label random oversampling (Charte, Rivera, del Jesus and Herrera, Neurocomputing 163, 2015).

    Goes round the labels that are rarer than average, copying a random row of each, until they are rare
    no longer or the row_budget is spent. The copies follow the original rows. Features may be of any type.

    Parameters
    ----------
    share : float, default=0.1
        The most rows to add, as a share of those given.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    sample_indices_ : array
        The original row behind each returned row.
    """

    _parameter_constraints: dict[str, Any] = {
        **Sampler._parameter_constraints,
        "share": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(self, *, share: float = 0.1, random_state: Any = None) -> None:
        self.share = share
        self.random_state = random_state

    def _resample(self, X: Any, y: Any, Y: Array, seed: int) -> tuple[Any, Any]:
        minority, counts, enough = minority_labels(Y)
        # Every copy brings a label one row nearer to enough, which bounds even a huge share.
        most = min(row_budget(self.share, len(Y)), len(minority) * int(enough + 1))
        self.sample_indices_ = _rows_and_copies(
            Y, minority, counts, enough, stream(seed, "mlros").random(most)
        )
        return select_rows(X, self.sample_indices_), select_rows(y, self.sample_indices_)


@kernel
def _rows_and_copies(Y: Array, minority: Array, counts: Array, enough: float, draws: Array) -> Array:
    """The numbers of all rows, then of those to copy. `draws` has a uniform number for each copy."""
    n, q = len(Y), len(minority)
    # Written whether or not the row has the label, which spares a branch that cannot be predicted.
    bags, sizes = np.empty((q, int(enough) + 2), np.int64), np.zeros(q, np.int64)
    for row in np.flatnonzero(carries_any(Y, minority)):
        for bag in range(q):
            bags[bag, sizes[bag]] = row
            sizes[bag] += Y[row, minority[bag]]
    rows, counts = np.arange(n + len(draws)), counts[minority]
    made = bag = passed = 0
    while made < len(draws) and passed < q:
        passed += 1
        if counts[bag] < enough:
            rows[n + made] = bags[bag, int(draws[made] * sizes[bag])]
            for other in range(q):
                counts[other] += Y[rows[n + made], minority[other]]
            made, passed = made + 1, 0
        bag = (bag + 1) % q
    return rows[: n + made]
