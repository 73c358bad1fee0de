"""Solving LEMLL, by exact steps on a form of the objective that needs only one factorisation.

max(0, ‖r‖ − ε)² is the squared distance from r to a ball of radius ε. With Z the nearest point of that
ball, the objective is a plain quadratic in the regressor and the numerical labels U, and its matrices
never change. Reweighted least squares would factorise again in every round.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.linear.anderson import Anderson
from labelweave.core.linear.ridge import Ridge, RidgeFit
from labelweave.core.runner import check_cancelled

_MOST_GRADIENT_STEPS = 30
# Extrapolation keeps several copies of the labels, which only a modest problem can afford.
_MOST_CELLS_EXTRAPOLATED = 10**7


@dataclass(frozen=True)
class Objective:
    """Σ max(0, ‖u − f‖ − ε)² + the regressor's penalty + β‖U − S‖² + γ‖U − AU‖²."""

    beta: float
    gamma: float
    epsilon: float
    tol: float
    max_iter: int


@dataclass(frozen=True)
class Enhancement:
    weights: Array
    intercept: Array
    objective: Array  # after each round
    converged: bool


def enhance(ridge: Ridge, neighbours: Matrix, Y: Array, settings: Objective) -> Enhancement:
    problem = _Rounds(ridge, neighbours, 2.0 * Y - 1, settings)
    anderson = Anderson(depth=3)
    targets = labels = problem.signs
    history: list[float] = []
    while len(history) < settings.max_iter:
        check_cancelled()
        fit, labels, targets, value = problem.advance(targets, labels)
        proposal = anderson.propose(targets) if Y.size <= _MOST_CELLS_EXTRAPOLATED else None
        if proposal is not None:
            extrapolated = problem.advance(proposal, labels)
            if extrapolated[-1] < value:
                fit, labels, targets, value = extrapolated
        history.append(value)
        if len(history) > 1 and history[-2] - value <= settings.tol * value + 1e-14 * Y.size:
            return Enhancement(fit.weights, fit.intercept, np.array(history), converged=True)
    return Enhancement(fit.weights, fit.intercept, np.array(history), converged=False)


class _Rounds:
    def __init__(self, ridge: Ridge, neighbours: Matrix, signs: Array, settings: Objective) -> None:
        self.ridge, self.signs, self.settings = ridge, signs, settings
        self.roughness = sparse.csr_array(sparse.eye_array(len(signs)) - neighbours)
        self.transposed = sparse.csr_array(self.roughness.T)
        self.diagonal = 1 + settings.beta + settings.gamma * self.roughness.power(2).sum(axis=0)[:, None]

    def advance(self, targets: Array, labels: Array) -> tuple[RidgeFit, Array, Array, float]:
        """Fits the regressor to `targets` (U − Z). Returns it, the new U and targets, and the objective."""
        beta, gamma = self.settings.beta, self.settings.gamma
        fit = self.ridge.solve(targets)
        labels = self._smooth(labels, labels - self._outside_tube(labels - fit.fitted) + beta * self.signs)
        excess = self._outside_tube(labels - fit.fitted)
        value = _size(excess) + fit.penalty + beta * _size(labels - self.signs)
        return fit, labels, fit.fitted + excess, value + gamma * _size(self.roughness @ labels)

    def _outside_tube(self, residuals: Array) -> Array:
        lengths = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
        residuals *= np.maximum(0, 1 - self.settings.epsilon / np.maximum(lengths, 1e-300))[:, None]
        return residuals

    def _apply(self, labels: Array) -> Array:
        result = self.transposed @ (self.roughness @ labels)
        result *= self.settings.gamma
        result += (1 + self.settings.beta) * labels
        return result

    def _smooth(self, start: Array, right: Array) -> Array:
        """Conjugate gradients on ((1 + β)I + γM)·U = `right`, far enough for one round."""
        labels = start.copy()
        right -= self._apply(labels)
        direction = right / self.diagonal
        error = first_error = float(np.vdot(right, direction))
        for _ in range(_MOST_GRADIENT_STEPS):
            if error <= 0.01 * first_error:
                break
            image = self._apply(direction)
            step = error / np.vdot(direction, image)
            labels += step * direction
            right -= step * image
            scaled = np.divide(right, self.diagonal, out=image)
            previous, error = error, float(np.vdot(right, scaled))
            direction *= error / previous
            direction += scaled
        return labels


def _size(values: Array) -> float:
    return float(np.vdot(values, values))
