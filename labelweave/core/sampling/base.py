"""The base class of the samplers, the test for rare labels, and row selection from any container."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import validate_parameter_constraints

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import resolve_seed
from labelweave.core.validation import check_labels


class Sampler(BaseEstimator):
    """Base class of the samplers. A subclass implements `_resample` and has a `random_state`."""

    _parameter_constraints: dict[str, Any] = {"random_state": ["random_state"]}
    random_state: Any

    def fit(self, X: Any, y: Any) -> "Sampler":
        """Checks the input. A sampler learns nothing: use `fit_resample`."""
        self._check(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """New features and labels, in the kinds of container that `X` (n × d) and `y` (n × q) came in."""
        Y = self._check(X, y)
        if type(y) is np.ndarray and (y.dtype, y.shape) == (Y.dtype, Y.shape):
            # The same values in C order, from which rows are copied faster.
            y = Y
        return self._resample(X, y, Y, resolve_seed(self.random_state))

    def _resample(self, X: Any, y: Any, Y: Array, seed: int) -> tuple[Any, Any]:
        """`y` is as the caller gave it, and `Y` is the same as an array of 0 and 1."""
        raise NotImplementedError

    def _check(self, X: Any, y: Any) -> Array:
        # `_validate_params` would first inspect the signature, which takes as long as a small resampling.
        validate_parameter_constraints(self._parameter_constraints, vars(self), type(self).__name__)
        shape = np.shape(X)
        if len(shape) != 2:
            raise UserError(f"X must be a rows × features table, but its shape is {shape}.")
        self.n_features_in_ = shape[1]
        return check_labels(y, shape[0])


@kernel
def minority_labels(Y: Array) -> tuple[Array, Array, float]:
    """The labels whose IRLbl is above MeanIR, every label's count, and the count at which IRLbl is MeanIR.

    IRLbl, a label's imbalance ratio, is the commonest label's count divided by its own. MeanIR is the mean
    of those ratios. Labels with no positive row are left out.
    """
    n, q = Y.shape
    counts = np.zeros(q, np.uint32)
    for row in range(n):
        for label in range(q):
            counts[label] += Y[row, label]
    present = counts[counts > 0]
    # IRLbl > MeanIR is the same as a count below the harmonic mean. Rounding must not break a tie.
    enough = (1 - 1e-12) * len(present) / (1 / present).sum() if len(present) else 0.0
    return np.flatnonzero((counts > 0) & (counts < enough)), counts.astype(np.int64), enough


@kernel
def carries_any(Y: Array, labels: Array) -> Array:
    """For each row, whether it has one of `labels`."""
    n, q = Y.shape
    wanted, found = np.zeros(q, np.uint8), np.empty(n, np.bool_)
    wanted[labels] = 1
    for row in range(n):
        shared = np.uint8(0)
        for label in range(q):
            shared = np.uint8(shared | (Y[row, label] & wanted[label]))
        found[row] = shared
    return found


def row_budget(share: float, n: int) -> int:
    """⌊share × n⌋, safe from rounding error: 0.29 × 100 gives 29, not 28."""
    return int(share * n + 1e-9)


def select_rows(table: Any, rows: Array) -> Any:
    if isinstance(table, np.ndarray):
        return table.take(rows, axis=0)
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if sparse.issparse(table):
        return _take_sparse_rows(table.tocsr(), rows).asformat(table.format)
    if isinstance(table, list | tuple):
        return type(table)(table[row] for row in rows)
    return table[rows]


def _take_sparse_rows(table: Any, rows: Array) -> Any:
    # scipy's indexing spends longer on checking the row numbers than on copying the rows.
    if table.dtype != np.float64 or len(rows) * table.shape[1] >= 2**31:
        return table[rows]
    parts = _gather_rows(table.indptr, table.indices, table.data, rows)
    return type(table)(parts, shape=(len(rows), table.shape[1]))


@kernel
def _gather_rows(starts: Array, columns: Array, values: Array, rows: Array) -> tuple[Array, Array, Array]:
    new_starts = np.zeros(len(rows) + 1, np.int64)
    for place, row in enumerate(rows):
        new_starts[place + 1] = new_starts[place] + starts[row + 1] - starts[row]
    new_values, new_columns = np.empty(new_starts[-1], values.dtype), np.empty(new_starts[-1], columns.dtype)
    for place, row in enumerate(rows):
        source, target = np.uint64(starts[row]), np.uint64(new_starts[place])
        for at in range(np.uint64(starts[row + 1] - starts[row])):
            new_values[target + at], new_columns[target + at] = values[source + at], columns[source + at]
    return new_values, new_columns, new_starts.astype(starts.dtype)
