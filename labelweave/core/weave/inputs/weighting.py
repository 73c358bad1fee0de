"""Row weights as repeats of rows, so that every part of Weave honours them without knowing of them."""

from typing import Any

import numpy as np
from scipy.optimize import brentq

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.parallel.seeds import stream

_MOST_REPEATS = 20
_MOST_GROWTH = 3
# The lightest rows, which together have this share of the weight, may be left out at random.
_NEGLIGIBLE_SHARE = 0.02


def check_weights(sample_weight: Any, n: int) -> Array:
    """`sample_weight` as n floats. None gives ones."""
    try:
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    except (ValueError, TypeError):
        raise UserError("sample_weight must hold numbers.") from None
    if weights.shape != (n,):
        raise UserError(f"sample_weight has shape {weights.shape}, and it needs one number a row: ({n},).")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError("sample_weight must be finite, and 0 or more, on every row.")
    if not weights.any():
        raise UserError("Every sample weight is zero, which leaves no row to learn from.")
    return weights


def repeated_rows(weights: Array, seed: int) -> Array:
    """Row numbers in order, each as often as its positive weight asks. Only the weights' ratios matter."""
    n, weights = len(weights), weights / weights.max()
    if weights.min() == 1:
        return np.arange(n)

    def repeats(log_unit: float) -> Array:
        return np.minimum(weights * np.exp(-log_unit), _MOST_REPEATS)

    # Weights that the cap on repeats would cut must not make all the others look negligible.
    ascending = np.sort(np.minimum(weights, _MOST_REPEATS * np.quantile(weights, 0.9, method="lower")))
    unit = ascending[np.searchsorted(ascending.cumsum(), _NEGLIGIBLE_SHARE * ascending.sum())]
    log_unit = float(np.log(unit))
    if repeats(log_unit).sum() > _MOST_GROWTH * n:
        log_unit = brentq(lambda tried: repeats(tried).sum() - _MOST_GROWTH * n, log_unit, 0)
    wanted = repeats(log_unit).round(6)
    counts = np.floor(wanted + stream(seed, "weights").random(n)).astype(int)
    return np.repeat(np.arange(n), counts)
