"""Filling gaps and scaling columns, with statistics of the training rows."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense, squared_norms
from labelweave.core.stored import stored

# A row's TF-IDF values have Euclidean length 1. Beside them, one column weighs about as much as an
# informative word, and all the columns together have at most half that squared length.
_COLUMN_WEIGHT = 0.3
_COLUMNS_SQUARED_LENGTH = 0.5
_MOST_DEVIATIONS = 4


@stored("Scaler")
@dataclass(frozen=True, eq=False)
class Scaler:
    """Each value becomes `(value - centre) * factor`, within ±`bound`. A gap is first set to `fill`."""

    fill: Array
    centre: Array
    factor: Array
    bound: float | None = None

    @classmethod
    def filling(cls, X: Matrix) -> "Scaler":
        """Fills gaps with the column's mean, and scales nothing."""
        mean, _ = _moments(X)
        return cls(mean, np.zeros_like(mean), np.ones_like(mean))

    @classmethod
    def standardising(cls, X: Matrix) -> "Scaler":
        mean, deviation = _moments(X)
        return cls(mean, mean, _inverse(deviation))

    @classmethod
    def by_largest(cls, X: Matrix) -> "Scaler":
        """Divides each sparse column by its largest magnitude, which keeps zeros as zeros."""
        mean, _ = _moments(X)
        largest = np.zeros_like(mean)
        np.fmax.at(largest, X.indices, np.abs(X.data))
        return cls(mean, np.zeros_like(mean), 1 / np.where(largest > 0, largest, 1))

    @classmethod
    def beside_text(cls, X: Matrix, is_category: Array, is_sparse: bool) -> "Scaler":
        """Numbers standardised and categories left as 0 or 1, then all weighted to sit beside TF-IDF."""
        if is_sparse:
            plain = cls.by_largest(X)
        else:
            mean, deviation = _moments(X)
            factor = np.where(is_category, deviation > 0, _inverse(deviation))
            plain = cls(mean, np.where(is_category, 0, mean), factor)
        squared_length = max(squared_norms(plain.transform(X)).mean(), 1e-12)
        weight = float(min(_COLUMN_WEIGHT, np.sqrt(_COLUMNS_SQUARED_LENGTH / squared_length)))
        return cls(plain.fill, plain.centre, weight * plain.factor, weight * _MOST_DEVIATIONS)

    def transform(self, X: Matrix) -> Matrix:
        if sparse.issparse(X):
            X = X.copy()
            np.copyto(X.data, self.fill[X.indices], where=np.isnan(X.data))
            if self.centre.any():
                X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(self.centre[None])
            values, factor = X.data, self.factor[X.indices]
        else:
            X = np.where(np.isnan(X), self.fill, X)
            X -= self.centre
            values, factor = X, self.factor
        values *= factor
        if self.bound is not None:
            np.clip(values, -self.bound, self.bound, out=values)
        return X


def _moments(X: Matrix) -> tuple[Array, Array]:
    """The mean and standard deviation of each column, gaps aside. A constant column has deviation 0."""
    from sklearn.preprocessing import StandardScaler

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        fitted = StandardScaler(with_mean=False).fit(X if X.shape[0] > 1 else dense(X))
    varies = np.isclose(fitted.scale_**2, fitted.var_, atol=0)
    return np.nan_to_num(fitted.mean_), np.where(varies, fitted.scale_, 0)


def _inverse(deviation: Array) -> Array:
    """1 / deviation, or 0 for a column that was constant in training, so that it is ignored later."""
    return np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
