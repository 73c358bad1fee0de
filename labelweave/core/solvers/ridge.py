"""Ridge regression with an unpenalised intercept, factorised once and then solved for many targets."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.errors import UserError
from labelweave.core.parallel.compiled import kernel
from labelweave.core.solvers.cholesky import Cholesky


@dataclass(frozen=True)
class RidgeFit:
    weights: Array
    intercept: Array
    fitted: Array
    penalty: float


class Ridge(Protocol):
    dtype: np.dtype

    def solve(self, targets: Array, near: RidgeFit | None = None) -> RidgeFit:
        """An earlier fit `near` the answer lets a solver make up for the rounding in its factor."""


@dataclass(frozen=True)
class FeatureBlock:
    """Some consecutive rows of features, and their part of the normal equations."""

    features: Matrix
    sums: Array
    gram: Array

    @classmethod
    def of(cls, features: Matrix) -> "FeatureBlock":
        sums = np.asarray(features.sum(axis=0, dtype=float)).ravel()
        return cls(features, sums, dense(features.T @ features))


class PrimalRidge:
    """Ridge regression on explicit features, in their precision, with the penalty tr(Wᵀ·`penalty`·W)."""

    def __init__(self, parts: list[FeatureBlock], penalty: Array) -> None:
        self._features = [part.features for part in parts]
        ends = np.cumsum([features.shape[0] for features in self._features]).tolist()
        self._rows = [slice(start, end) for start, end in pairwise([0, *ends])]
        self.dtype = parts[0].features.dtype
        self._means = np.sum([part.sums for part in parts], axis=0) / ends[-1]
        gram = np.outer(-ends[-1] * self._means, self._means)
        for term in (penalty, *(part.gram for part in parts)):
            gram += term
        sizes = gram.diagonal() + 0.01 * (gram.diagonal().mean() or 1)
        # Landmarks can repeat, and then neither term has full rank.
        self._penalty, self._least_penalty = penalty, 1e-10 * sizes[:, None]
        gram[np.diag_indices_from(gram)] += 1e-10 * sizes
        self._factor = _factor_despite_rounding(gram, np.finfo(self.dtype).eps * sizes)

    def solve(self, targets: Array, near: RidgeFit | None = None) -> RidgeFit:
        centre = targets.mean(axis=0, dtype=float)
        residuals = targets - (centre.astype(self.dtype) if near is None else near.fitted)
        descent = -np.outer(self._means, residuals.sum(axis=0, dtype=float))
        for features, rows in zip(self._features, self._rows, strict=True):
            descent += features.T @ residuals[rows]
        if near is None:
            weights = self._factor.solve(descent)
        else:
            weights = near.weights + self._factor.solve(descent - self._penalise(near.weights))
        intercept = centre - self._means @ weights
        rounded, fitted = np.ascontiguousarray(weights, dtype=self.dtype), np.empty_like(residuals)
        for features, rows in zip(self._features, self._rows, strict=True):
            fitted[rows] = features @ rounded + intercept.astype(self.dtype)
        return RidgeFit(weights, intercept, fitted, float(np.vdot(weights, self._penalise(weights))))

    def _penalise(self, weights: Array) -> Array:
        return self._penalty @ weights + self._least_penalty * weights


def _factor_despite_rounding(gram: Array, rounding: Array) -> Cholesky:
    """Cholesky's factor, with a diagonal raised enough that `rounding` makes no eigenvalue negative."""
    diagonal = gram.diagonal().copy()
    for margin in (10, 300, 10_000):
        np.fill_diagonal(gram, diagonal + margin * rounding)
        with suppress(np.linalg.LinAlgError):
            return Cholesky(gram)
    raise UserError("The features are too nearly dependent for a ridge regression. Scale them.")


class DualRidge:
    """Kernel ridge regression on an n × n matrix, in its precision. Only the upper triangle is read."""

    def __init__(self, kernel: Array, alpha: float, overwrite: bool = False) -> None:
        self._alpha, self.dtype = alpha, kernel.dtype
        shifted = kernel if overwrite else kernel.copy()
        shifted[np.diag_indices_from(shifted)] += alpha
        self._factor = Cholesky(shifted, overwrite=True)
        self._constant = self._factor.solve(np.ones(len(kernel)))

    def solve(self, targets: Array, near: RidgeFit | None = None) -> RidgeFit:
        intercept = self._constant @ targets / self._constant.sum()
        weights = self._factor.solve(targets - intercept)
        fitted = targets - self._alpha * weights
        penalty = self._alpha * float((weights * (fitted - intercept)).sum(dtype=float))
        return RidgeFit(weights, intercept, fitted, penalty)

    def leave_one_out(self, targets: Array, fit: RidgeFit, groups: Array | None = None) -> Array:
        """For each row, exactly what a fit to all the other rows, or other groups of rows, would give."""
        inverse = self._factor.inverse_factor()
        diagonal = _lower_column_sizes(inverse.T)
        diagonal -= self._constant**2 / self._constant.sum()
        scores = targets - fit.weights / np.maximum(diagonal, 1e-12)[:, None]
        if groups is None:
            return scores
        for group in np.flatnonzero(np.bincount(groups) > 1):
            rows = np.flatnonzero(groups == group)
            # Above its diagonal, the factor still holds the kernel.
            columns = inverse[:, rows] * (np.arange(len(groups))[:, None] >= rows)
            constant = self._constant[rows]
            block = columns.T @ columns - np.outer(constant, constant) / self._constant.sum()
            scores[rows] = targets[rows] - np.linalg.solve(block, fit.weights[rows])
        return scores


@kernel(fastmath=True)
def _lower_column_sizes(columns: Array) -> Array:
    """Each column's sum of squares, from the diagonal down."""
    sizes = np.zeros(len(columns), columns.dtype)
    for i in range(len(columns)):
        size = 0.0
        for value in columns[i, i:]:
            size += value * value
        sizes[i] = size
    return sizes
