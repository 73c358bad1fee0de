"""Ridge regression with an unpenalised intercept, factorised once and then solved for many targets."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg

from labelweave.core.arrays import Array, Matrix, dense


@dataclass(frozen=True)
class RidgeFit:
    weights: Array
    intercept: Array
    fitted: Array
    penalty: float


class Ridge(Protocol):
    def solve(self, targets: Array) -> RidgeFit: ...


class PrimalRidge:
    """Over explicit features, with the penalty tr(Wᵀ·`penalty`·W)."""

    def __init__(self, features: Matrix, penalty: Array) -> None:
        self._features, self._penalty = features, penalty
        self._means = np.asarray(features.mean(axis=0)).ravel()
        gram = dense(features.T @ features) - features.shape[0] * np.outer(self._means, self._means)
        gram += penalty
        # Landmarks can repeat, and then neither term has full rank.
        gram[np.diag_indices_from(gram)] *= 1 + 1e-10
        gram[np.diag_indices_from(gram)] += 1e-12 * (gram.diagonal().mean() or 1)
        self._factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)

    def solve(self, targets: Array) -> RidgeFit:
        centre = targets.mean(axis=0)
        weights = linalg.cho_solve(self._factor, self._features.T @ (targets - centre), check_finite=False)
        intercept = centre - self._means @ weights
        penalty = float(np.vdot(weights, self._penalty @ weights))
        return RidgeFit(weights, intercept, self._features @ weights + intercept, penalty)


class DualRidge:
    """Over an n × n kernel matrix, in that matrix's precision."""

    def __init__(self, kernel: Array, alpha: float) -> None:
        self._alpha = alpha
        shifted = kernel.copy()
        shifted[np.diag_indices_from(shifted)] += alpha
        self._factor = linalg.cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        self._constant = self._divide(np.ones(len(kernel)))

    def solve(self, targets: Array) -> RidgeFit:
        intercept = self._constant @ targets / self._constant.sum()
        weights = self._divide(targets - intercept)
        fitted = targets - self._alpha * weights
        return RidgeFit(weights, intercept, fitted, self._alpha * float(np.vdot(weights, fitted - intercept)))

    def leave_one_out(self, targets: Array, fit: RidgeFit, groups: Array | None = None) -> Array:
        """For each row, exactly what a fit to all the other rows, or other groups of rows, would give."""
        inverse, _ = linalg.get_lapack_funcs("trtri", self._factor[:1])(self._factor[0], lower=True)
        if groups is not None:
            scores = targets.copy()
            for rows in np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1]):
                # Above its diagonal, the factor still holds the kernel.
                columns = inverse[:, rows] * (np.arange(len(groups))[:, None] >= rows)
                block = (
                    columns.T @ columns
                    - np.outer(self._constant[rows], self._constant[rows]) / self._constant.sum()
                )
                scores[rows] -= np.linalg.solve(block, fit.weights[rows])
            return scores
        diagonal = np.array([column[i:] @ column[i:] for i, column in enumerate(inverse.T)])
        diagonal -= self._constant**2 / self._constant.sum()
        return targets - fit.weights / np.maximum(diagonal, 1e-12)[:, None]

    def _divide(self, values: Array) -> Array:
        return linalg.cho_solve(self._factor, values.astype(self._factor[0].dtype), check_finite=False)
