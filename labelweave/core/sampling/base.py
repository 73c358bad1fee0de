"""What the samplers share: which labels are rare, and handing rows back in the caller's container."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.seeds import resolve_seed
from labelweave.core.validation import check_labels


class Sampler(BaseEstimator):
    """A subclass fills in `_resample`, and has a `random_state` parameter."""

    _parameter_constraints: dict[str, Any] = {"random_state": ["random_state"]}
    random_state: Any

    def fit(self, X: Any, y: Any) -> "Sampler":
        """Checks the input. A sampler learns nothing: use `fit_resample`."""
        self._check(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """New features and labels, in the kinds of container that `X` (n × d) and `y` (n × q) came in."""
        Y = self._check(X, y)
        return self._resample(X, y, Y, resolve_seed(self.random_state))

    def _resample(self, X: Any, y: Any, Y: Array, seed: int) -> tuple[Any, Any]:
        """`y` is as the caller gave it, and `Y` is the same as an array of 0 and 1."""
        raise NotImplementedError

    def _check(self, X: Any, y: Any) -> Array:
        self._validate_params()
        shape = np.shape(X)
        if len(shape) != 2:
            raise UserError(f"X must be a rows × features table, but its shape is {shape}.")
        self.n_features_in_ = shape[1]
        return check_labels(y, shape[0])


def minority_labels(Y: Array) -> tuple[Array, Array, float]:
    """The labels whose IRLbl is above MeanIR, every label's count, and the count at which IRLbl is MeanIR.

    IRLbl is the largest count over a label's own. Labels with no positive are left out.
    """
    counts = Y.sum(axis=0, dtype=np.uint32).astype(np.int64)
    present = counts[counts > 0]
    # IRLbl > MeanIR is the same as a count below the harmonic mean. Rounding must not break a tie.
    enough = (1 - 1e-12) * len(present) / (1 / present).sum() if len(present) else 0.0
    return np.flatnonzero((counts > 0) & (counts < enough)), counts, enough


def budget(share: float, n: int) -> int:
    """⌊share × n⌋, where 0.29 × 100 is 29."""
    return int(share * n + 1e-9)


def take_rows(table: Any, rows: Array) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if sparse.issparse(table):
        return table.tocsr()[rows].asformat(table.format)
    if isinstance(table, list | tuple):
        return type(table)(table[row] for row in rows)
    return table.take(rows, axis=0) if isinstance(table, np.ndarray) else table[rows]
