"""ML-RUS: fewer rows that carry only common labels."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream
from labelweave.core.sampling.base import Sampler, carries_any, minority_labels, row_budget, select_rows
from labelweave.core.stored import stored


@stored("MLRUS")
class MLRUS(Sampler):
    """Multi-label random undersampling (Charte, Rivera, del Jesus and Herrera, Neurocomputing 163, 2015).

    Drops random rows that carry no label rarer than average, as mldr.resampling does; Mulan's version may
    drop rare labels too. The other rows keep their order. Features may be of any type.

    Parameters
    ----------
    share : float, default=0.1
        The most rows to drop, as a share of those given.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    sample_indices_ : array
        The rows that were kept.
    """

    _parameter_constraints: dict[str, Any] = {
        **Sampler._parameter_constraints,
        "share": [Interval(Real, 0, 1, closed="left")],
    }

    def __init__(self, *, share: float = 0.1, random_state: Any = None) -> None:
        self.share = share
        self.random_state = random_state

    def _resample(self, X: Any, y: Any, Y: Array, seed: int) -> tuple[Any, Any]:
        most = min(row_budget(self.share, len(Y)), len(Y) - 1)
        self.sample_indices_ = _kept_rows(
            carries_any(Y, minority_labels(Y)[0]), stream(seed, "mlrus").random(most)
        )
        return select_rows(X, self.sample_indices_), select_rows(y, self.sample_indices_)


@kernel
def _kept_rows(rare: Array, draws: Array) -> Array:
    """Drops a row that is not `rare` for each uniform draw, while there are any."""
    common, kept = np.flatnonzero(~rare), np.ones(len(rare), np.bool_)
    for dropped, draw in enumerate(draws[: len(common)]):
        left = len(common) - dropped
        chosen = int(draw * left)
        kept[common[chosen]] = False
        common[chosen] = common[left - 1]
    return np.flatnonzero(kept)
