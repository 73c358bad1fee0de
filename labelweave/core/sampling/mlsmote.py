"""MLSMOTE: synthetic rows between neighbours that share a rare label."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, dense, stored_values
from labelweave.core.baselines.layout import as_csr, compact
from labelweave.core.errors import UserError
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import running
from labelweave.core.sampling.base import Sampler, carries_any, minority_labels, select_rows
from labelweave.core.sampling.synthesis import join, new_rows
from labelweave.core.sampling.tables import append_labels, append_rows, as_numbers
from labelweave.core.stored import stored


@stored("MLSMOTE")
class MLSMOTE(Sampler):
    """Synthetic oversampling (Charte, Rivera, del Jesus and Herrera, Knowledge-Based Systems 89, 2015).

    For each label that is rarer than average, each of its rows gives one new row. A numeric feature falls
    between that row and one of its neighbours, and a nominal one takes the neighbours' commonest value.
    Neighbours carry the same label, and are found on range-scaled features, with a gap read as the mean.
    New rows follow the original ones. Integer features that get fractions come back as floats.

    Parameters
    ----------
    k : int, default=5
        Neighbours. A label with fewer other rows uses them all, and a label with one row is skipped.
    labels : {"ranking", "union", "intersection"}, default="ranking"
        A new row has the labels of more than half, any, or all of its source and the neighbours.
    categorical_features : column numbers, names or a mask, default=None
        Nominal columns, besides those of only 0 and 1 and a frame's columns that are not numbers.
    random_state : int, RandomState or None, default=None
    n_jobs : int or None, default=None
    """

    _parameter_constraints: dict[str, Any] = {
        **Sampler._parameter_constraints,
        "k": [Interval(Integral, 1, None, closed="left")],
        "labels": [StrOptions({"ranking", "union", "intersection"})],
        "categorical_features": ["array-like", None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        *,
        k: int = 5,
        labels: str = "ranking",
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.labels = labels
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _resample(self, X: Any, y: Any, Y: Array, seed: int) -> tuple[Any, Any]:
        numbers, categories = as_numbers(X)
        coded = self._categorical_mask(X, numbers.shape[1])
        coded[list(categories)] = True
        minority, counts, _ = minority_labels(Y)
        minority = minority[counts[minority] > 1]
        if not len(minority):
            return select_rows(X, np.arange(len(Y))), select_rows(y, np.arange(len(Y)))

        low, high, mean, binary = _describe_columns(numbers)
        used = np.flatnonzero(carries_any(Y, minority))
        rows = select_rows(numbers, used)
        space = _distance_space(rows, low, high, mean, coded & ~binary)
        seconds = 3e-4 + counts[minority] * (5e-9 * counts[minority] + 5e-8 * stored_values(rows) / len(used))
        with running(self.n_jobs) as runner:
            parts = runner.map(
                "new rows",
                new_rows,
                minority.tolist(),
                X=as_csr(rows),
                space=space,
                Y=Y[used],
                nominal=coded | binary,
                k=self.k,
                rule=self.labels,
                seed=seed,
                seconds=seconds,
            ).result()
        sources = used[np.concatenate([part.sources for part in parts])]
        features, labels = join(parts, numbers.shape[1]), np.vstack([part.labels for part in parts])
        return append_rows(X, features, sources, categories), append_labels(y, labels, sources)

    def _categorical_mask(self, X: Any, width: int) -> Array:
        chosen = np.asarray([] if self.categorical_features is None else self.categorical_features)
        if chosen.dtype.kind in "UO":
            names = list(getattr(X, "columns", ()))
            chosen = np.array([names.index(name) if name in names else width for name in chosen])
        mask = np.zeros(width, bool)
        try:
            mask[chosen if chosen.size else []] = True
        except IndexError:
            raise UserError(
                f"categorical_features={self.categorical_features!r} does not fit the {width} columns of X."
            ) from None
        return mask


def _describe_columns(X: Matrix) -> tuple[Array, Array, Array, Array]:
    """Each column's minimum, maximum and mean, ignoring NaN, and whether it holds only 0 and 1."""
    n, d = X.shape
    if sparse.issparse(X):
        low, high, total, gaps, others = _sparse_statistics(X.indices, X.data, d)
        has_zero = np.bincount(X.indices, minlength=d) < n
        low, high = np.where(has_zero, np.minimum(low, 0), low), np.where(has_zero, np.maximum(high, 0), high)
    else:
        low, high, total, gaps, others = _dense_statistics(X)
    return low, high, total / np.maximum(n - gaps, 1), others == 0


@kernel(inline="always")
def _add_value(sums: tuple[Array, Array, Array, Array, Array], column: int, value: float) -> None:
    low, high, total, gaps, others = sums
    known = value == value
    low[column] = value if value < low[column] else low[column]
    high[column] = value if value > high[column] else high[column]
    total[column] += value if known else 0.0
    gaps[column] += not known
    others[column] += known & (value != 0) & (value != 1)


@kernel
def _sparse_statistics(columns: Array, values: Array, d: int) -> tuple[Array, Array, Array, Array, Array]:
    sums = np.full(d, np.inf), np.full(d, -np.inf), np.zeros(d), np.zeros(d), np.zeros(d)
    for at in range(len(values)):
        _add_value(sums, columns[at], values[at])
    return sums


@kernel
def _dense_statistics(X: Array) -> tuple[Array, Array, Array, Array, Array]:
    n, d = X.shape
    sums = np.full(d, np.inf), np.full(d, -np.inf), np.zeros(d), np.zeros(d), np.zeros(d)
    for row in range(n):
        for column in range(d):
            _add_value(sums, column, X[row, column])
    return sums


def _distance_space(rows: Matrix, low: Array, high: Array, mean: Array, coded: Array) -> Matrix:
    """Rescales and one-hot encodes `rows`, so that each feature adds at most 1 to a squared distance."""
    scales = np.divide(1, high - low, out=np.zeros(len(low)), where=(high > low) & ~coded)
    # A column that is never 0 can be centred for free, and a large offset would swamp its differences.
    origin = np.where((low > 0) | (high < 0), mean, 0)

    def placed(values: Array, columns: Array | slice) -> Array:
        return (np.where(np.isnan(values), mean[columns], values) - origin[columns]) * scales[columns]

    if sparse.issparse(rows):
        space = sparse.csr_array(
            (placed(rows.data, rows.indices), rows.indices, rows.indptr), shape=rows.shape
        )
    else:
        space = placed(rows, slice(None))
    if coded.any():
        codes = [np.unique(column, return_inverse=True)[1] for column in dense(rows[:, coded]).T]
        n = rows.shape[0]
        one_hot = [sparse.csr_array((np.full(n, 0.5**0.5), code, np.arange(n + 1))) for code in codes]
        space = sparse.hstack([as_csr(space), *one_hot], format="csr")
    return compact(space)
