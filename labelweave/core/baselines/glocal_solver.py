"""Block descent on GLOCAL's objective, for signs S (n × q) and rows X_m in groups m:

    ½‖S − VUᵀ‖² + (λ/2)‖V − XW‖² + ½(λ_U‖U‖² + λ_V‖V‖² + λ_W‖W‖²) + ½Σ_m tr(U WᵀA_m W Uᵀ Z_m Z_mᵀ)

with A_m = λ_g(n_m/n)XᵀX + λ_l X_mᵀX_m and unit-length rows in each Z_m. No A_m is formed: everything
goes through XW. The U and W blocks are ridge problems but for the last term, so conjugate gradients
preconditioned with the ridge solution takes a step or two.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dpotri

from labelweave.core.arrays import Array, Matrix
from labelweave.core.baselines.layout import add_ridge, compact
from labelweave.core.distances import inner_products
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

MOST_STEPS = 60
CORRELATION_SWEEPS = 3
TOLERANCE = 1e-6


class Penalties(NamedTuple):
    """λ, λ_g, λ_l, λ_U, λ_V and λ_W."""

    fit: float
    overall: float
    local: float
    U: float
    V: float
    W: float


def ridge_inverse(X: Matrix, ridge: float) -> tuple[Array, float]:
    """The inverse of the smaller of XᵀX and XXᵀ, plus a ridge; and the ridge that was used."""
    side = X if X.shape[0] < X.shape[1] else compact(X.T)
    gram = inner_products(side, side)
    ridge = add_ridge(gram, ridge)
    half = dpotri(linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False), lower=True)[0]
    inverse = half + half.T
    np.fill_diagonal(inverse, half.diagonal())
    return inverse, ridge


class Factors:
    """The unknowns, and one method to minimise over each. The rows of a group are adjacent."""

    def __init__(
        self,
        X: Matrix,
        S: Array,
        groups: list[slice],
        inverse: tuple[Array, float],
        penalties: Penalties,
        rank: int,
        rng: np.random.Generator,
    ) -> None:
        (n, d), q = X.shape, S.shape[1]
        self.X, self.X_transposed, self.S, self.groups, self.penalties = X, X.T, S, groups, penalties
        self.inverse, self.ridge = inverse
        self.shares = np.array([(group.stop - group.start) / n for group in groups])[:, None, None]
        self.U, self.V = rng.random((q, rank)), rng.random((n, rank))
        self.Z = rng.random((len(groups), q, rank))
        self.Z /= np.linalg.norm(self.Z, axis=2, keepdims=True)
        self.W, self.XW = np.zeros((d, rank)), np.zeros((n, rank))
        self.identity = np.eye(rank)

    def descend(self, rounds: int) -> list[float]:
        """`rounds` without the correlation term, then up to as many with it. Returns their objectives."""
        for _ in range(rounds):
            check_cancelled()
            self.U = self.S.T @ self.V @ np.linalg.inv(self._curvature_in_U())
            self.update_V()
            self.W = self._ridge_solve(self.X_transposed @ self.V)
            self.XW = self.X @ self.W
        return self.refine(rounds)

    def refine(self, rounds: int) -> list[float]:
        history: list[float] = []
        spreads = self.spreads()
        for _ in range(rounds):
            check_cancelled()
            for Z, spread in zip(self.Z, spreads, strict=True):
                _align(Z, self.U @ spread, self.U)
            self.update_V()
            self.update_U(spreads)
            self.update_W()
            spreads = self.spreads()
            history.append(self.objective(spreads))
            if len(history) > 4 and history[-4] - history[-1] <= TOLERANCE * history[-1]:
                break
        return history

    def spreads(self) -> Array:
        """WᵀA_m W for each group."""
        local = np.array([self.XW[group].T @ self.XW[group] for group in self.groups])
        return self.penalties.overall * self.shares * local.sum(axis=0) + self.penalties.local * local

    def couplings(self) -> Array:
        """UᵀZ_m Z_mᵀU for each group."""
        projected = self.U.T @ self.Z
        return projected @ projected.mT

    def objective(self, spreads: Array) -> float:
        weights = self.penalties
        total = _square(self.S - self.V @ self.U.T) + weights.fit * _square(self.V - self.XW)
        total += weights.U * _square(self.U) + weights.V * _square(self.V) + weights.W * _square(self.W)
        return float(total + np.vdot(spreads, self.couplings())) / 2

    def update_V(self) -> None:
        weights = self.penalties
        inverse = np.linalg.inv(self.U.T @ self.U + (weights.fit + weights.V) * self.identity)
        self.V = self.S @ (self.U @ inverse)
        self.V += self.XW @ (weights.fit * inverse)

    def update_U(self, spreads: Array) -> None:
        curvature = self._curvature_in_U()
        inverse = np.linalg.inv(curvature)

        def apply(U: Array) -> Array:
            return U @ curvature + (self.Z @ (self.Z.mT @ U @ spreads)).sum(axis=0)

        residual = self.S.T @ self.V - apply(self.U)
        self.U = self.U + _conjugate_gradients(apply, lambda R: R @ inverse, residual)

    def update_W(self) -> None:
        # The equations are divided by λ, so that their main part is XᵀX + ridge·I.
        weights, couplings = self.penalties, self.couplings()
        overall = weights.overall * (self.shares * couplings).sum(axis=0)
        mixers = self.identity + (overall + weights.local * couplings) / weights.fit

        def mix(XW: Array) -> Array:
            return np.vstack([XW[group] @ mixer for group, mixer in zip(self.groups, mixers, strict=True)])

        def apply(W: Array) -> Array:
            return self.X_transposed @ mix(self.X @ W) + self.ridge * W

        residual = self.X_transposed @ (self.V - mix(self.XW)) - self.ridge * self.W
        self.W = self.W + _conjugate_gradients(apply, self._ridge_solve, residual)
        self.XW = self.X @ self.W

    def _curvature_in_U(self) -> Array:
        return self.V.T @ self.V + self.penalties.U * self.identity

    def _ridge_solve(self, R: Array) -> Array:
        if len(self.inverse) == len(R):
            return self.inverse @ R
        return (R - self.X_transposed @ (self.inverse @ (self.X @ R))) / self.ridge


def _square(A: Array) -> float:
    return float(np.vdot(A, A))


def _conjugate_gradients(
    apply: Callable[[Array], Array], precondition: Callable[[Array], Array], residual: Array
) -> Array:
    """The change that removes all but a thousandth of `residual`. Every step lowers the objective."""
    change, enough = np.zeros_like(residual), 1e-6 * _square(residual)
    direction, previous = change, np.inf
    for _ in range(MOST_STEPS):
        if _square(residual) <= enough:
            break
        guess = precondition(residual)
        size = float(np.vdot(residual, guess))
        direction, previous = guess + size / previous * direction, size
        image = apply(direction)
        curvature = float(np.vdot(direction, image))
        if not (size > 0 and curvature > 0):
            break
        change = change + size / curvature * direction
        residual = residual - size / curvature * image
    return change


@kernel(fastmath=True)
def _align(Z: Array, left: Array, U: Array) -> None:
    """Lowers tr(ZᵀMZ), M = left·Uᵀ, by giving each unit row of Z in turn its exact best direction."""
    q, rank = U.shape
    projected, pull = U.T @ Z, np.empty(rank)
    for _ in range(CORRELATION_SWEEPS):
        for label in range(q):
            own = 0.0
            pull[:] = 0
            for factor in range(rank):
                own += left[label, factor] * U[label, factor]
                for column in range(rank):
                    pull[column] -= left[label, factor] * projected[factor, column]
            length = 0.0
            for column in range(rank):
                pull[column] += own * Z[label, column]
                length += pull[column] ** 2
            if length <= 1e-20 * own**2:
                continue
            for column in range(rank):
                best = pull[column] / np.sqrt(length)
                pull[column], Z[label, column] = best - Z[label, column], best
            for factor in range(rank):
                for column in range(rank):
                    projected[factor, column] += U[label, factor] * pull[column]
