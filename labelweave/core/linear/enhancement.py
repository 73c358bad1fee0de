"""Solving LEMLL, by steps that need only one factorisation.

A round takes a proximal gradient step in the regressor, which is a ridge regression whose matrix never
changes, and then settles the numerical labels U a row at a time. Both lower the objective. Reweighted least
squares would factorise again in every round.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled
from labelweave.core.solvers.anderson import Anderson
from labelweave.core.solvers.ridge import Ridge, RidgeFit

_MOST_SWEEPS = 30
# A round's sweeps end with one that gains less than this share of what the first did.
_LEAST_GAIN = 0.03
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

    @property
    def stride(self) -> float:
        """The length of the regressor's step, by which the ridge's penalty must be multiplied.

        Any under 2 descends. Loosely held labels follow the regressor, so a longer step saves rounds.
        It has only two values, so that a search over β and γ can share factorisations.
        """
        return 1.7 if self.beta + self.gamma < 2.5 else 1.0


@dataclass(frozen=True)
class Enhancement:
    weights: Array
    intercept: Array
    objective: Array  # after each round
    converged: bool


@dataclass(frozen=True)
class _Round:
    fit: RidgeFit
    targets: Array  # for the next regression
    value: float


def enhance(ridge: Ridge, neighbours: Matrix, Y: Array, settings: Objective) -> Enhancement:
    labels = _NumericalLabels(neighbours, Y, settings, ridge.dtype)
    anderson = Anderson(depth=3)

    def fell(before: _Round, after: _Round) -> bool:
        return before.value - after.value > settings.tol * after.value + 1e-14 * Y.size

    latest = labels.follow(ridge.solve(labels.values))
    history, converged = [latest.value], False
    while len(history) < settings.max_iter and not converged:
        check_cancelled()
        last = latest
        proposal = anderson.propose(last.targets) if Y.size <= _MOST_CELLS_EXTRAPOLATED else None
        if proposal is not None:
            saved = labels.values.copy(), labels.roughness.copy()
            latest = labels.follow(ridge.solve(proposal.astype(ridge.dtype), last.fit))
            if not fell(last, latest):
                labels.values, labels.roughness = saved
        if not fell(last, latest):
            latest = labels.follow(ridge.solve(last.targets, last.fit))
        history.append(latest.value)
        converged = not fell(last, latest)
    weights, intercept = latest.fit.weights.astype(float), latest.fit.intercept.astype(float)
    return Enhancement(weights, intercept, np.array(history), converged)


class _NumericalLabels:
    """Holds U as `values`, and U − AU as `roughness`."""

    def __init__(self, neighbours: Matrix, Y: Array, settings: Objective, dtype: np.dtype) -> None:
        self._Y, self._settings = Y, settings
        unmixed = sparse.csc_array(sparse.eye_array(len(Y), format="csr") - neighbours, dtype=dtype)
        self._columns = unmixed.indptr, unmixed.indices, unmixed.data
        self.values = 2 * Y.astype(dtype) - 1
        self.roughness = unmixed @ self.values

    def follow(self, fit: RidgeFit) -> _Round:
        """Moves the labels towards their best values for this regressor, far enough for one round."""
        settings = self._settings
        penalties = float(settings.beta), float(settings.gamma), float(settings.epsilon)
        state = self.values, self.roughness, np.ascontiguousarray(fit.fitted), self._Y, *penalties
        first_gain = _sweep(*self._columns, *state)
        for _ in range(_MOST_SWEEPS):
            if _sweep(*self._columns, *state) <= _LEAST_GAIN * first_gain:
                break
        targets, value = _assess(*state, settings.stride)
        return _Round(fit, targets, value + fit.penalty / settings.stride)


@kernel(inline="always")
def _share_outside_tube(squared_length: float, epsilon: float) -> float:
    return 1 - epsilon / np.sqrt(squared_length) if squared_length > epsilon**2 else 0.0


@kernel(fastmath=True)
def _sweep(
    starts: Array, rows: Array, shares: Array, U: Array, roughness: Array, fitted: Array, Y: Array,
    beta: float, gamma: float, epsilon: float,
) -> float:  # fmt: skip
    """Minimises over each row of U in turn, given I − A by columns. Returns the least that this gained."""
    n, q = U.shape
    slope, change = np.empty(q, U.dtype), np.empty(q, U.dtype)
    gain = 0.0
    for i in range(n):
        slope[:] = 0
        stiffness = beta
        for at in range(starts[i], starts[i + 1]):
            share, other = shares[at], np.uint32(rows[at])
            stiffness += gamma * share * share
            for c in range(q):
                slope[c] += share * roughness[other, c]
        # First to where β and γ alone would put the row, then part of the way from there to the tube.
        squared_length = 0.0
        for c in range(q):
            change[c] = (beta * (2.0 * Y[i, c] - 1 - U[i, c]) - gamma * slope[c]) / stiffness
            squared_length += (U[i, c] + change[c] - fitted[i, c]) ** 2
        pull = _share_outside_tube(squared_length, epsilon) / (1 + stiffness)
        for c in range(q):
            change[c] -= pull * (U[i, c] + change[c] - fitted[i, c])
            U[i, c] += change[c]
            gain += stiffness * change[c] ** 2
        for at in range(starts[i], starts[i + 1]):
            share, other = shares[at], np.uint32(rows[at])
            for c in range(q):
                roughness[other, c] += share * change[c]
    return gain


@kernel(fastmath=True)
def _assess(
    U: Array, roughness: Array, fitted: Array, Y: Array,
    beta: float, gamma: float, epsilon: float, stride: float,
) -> tuple[Array, float]:  # fmt: skip
    """The regressor's next targets, and the objective without the regressor's penalty."""
    n, q = U.shape
    targets = np.empty_like(U)
    value = 0.0
    for i in range(n):
        squared_length = 0.0
        for c in range(q):
            squared_length += (U[i, c] - fitted[i, c]) ** 2
            value += beta * (2.0 * Y[i, c] - 1 - U[i, c]) ** 2 + gamma * roughness[i, c] ** 2
        outside = _share_outside_tube(squared_length, epsilon)
        value += outside**2 * squared_length
        for c in range(q):
            targets[i, c] = fitted[i, c] + stride * outside * (U[i, c] - fitted[i, c])
    return targets, value
