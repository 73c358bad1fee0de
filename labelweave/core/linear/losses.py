"""LLSF's squared loss in the two forms that coordinate descent can sweep: by Gram matrix, or by column.

Weights are q × d here. Each form keeps a `state`, from which the loss's gradient can be read and which
a sweep keeps up to date.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from labelweave.core.arrays import Array, Matrix, dense, squared_norms
from labelweave.core.compiled import kernel
from labelweave.core.distances import inner_products

WIDEST_GRAM = 2500


@dataclass(frozen=True)
class Penalty:
    """½·tr(Wᵀ·coupling·W) − ⟨pull, W⟩ + Σ l1·|W|, for one block of labels."""

    coupling: Array  # q × q
    pull: Array  # q × d
    l1: Array  # q

    def value(self, W: Array) -> float:
        return float(np.vdot(self.coupling @ W / 2 - self.pull, W) + self.l1 @ np.abs(W).sum(axis=1))


@dataclass(frozen=True)
class GramLoss:
    """For narrow data: once XᵀX is known, a sweep does not depend on the number of rows."""

    means: Array
    curvature: Array
    gram: Array

    def lowest_curvature(self) -> float:
        """The least eigenvalue of XᵀX."""
        if not self.curvature.all():
            return 0.0
        return max(0.0, float(linalg.eigvalsh(self.gram, subset_by_index=(0, 0), check_finite=False)[0]))

    def state(self, W: Array, Y: Array, correlations: Array) -> Array:
        few = 10 * np.count_nonzero(W) < W.size and W.size > 10_000
        return correlations - (sparse.csr_array(W) if few else W) @ self.gram

    def value(self, W: Array, state: Array, correlations: Array) -> float:
        return -float(np.vdot(W, state + correlations)) / 2

    def sweep(self, W: Array, state: Array, slope: Array, penalty: Penalty, everything: bool) -> float:
        return _sweep_gram(self.gram, W, state, slope, penalty.coupling, penalty.l1, everything)


@dataclass(frozen=True)
class ColumnLoss:
    """For wide data: keeps the residuals, and centres implicitly so that sparse columns stay sparse."""

    means: Array
    curvature: Array
    columns: Matrix

    def lowest_curvature(self) -> float:
        """A lower bound on the least eigenvalue of XᵀX."""
        return 0.0

    def state(self, W: Array, Y: Array, correlations: Array) -> Array:
        return Y - self.columns @ W.T + W @ self.means

    def value(self, W: Array, state: Array, correlations: Array) -> float:
        return float(np.vdot(state, state)) / 2

    def sweep(self, W: Array, state: Array, slope: Array, penalty: Penalty, everything: bool) -> float:
        columns = self.columns.indptr, self.columns.indices, self.columns.data, self.means, self.curvature
        return _sweep_columns(*columns, W, state, slope, penalty.coupling, penalty.l1, everything)


Loss = GramLoss | ColumnLoss


def uses_gram(X: Matrix) -> bool:
    n, d = X.shape
    return d <= WIDEST_GRAM or (not sparse.issparse(X) and d <= n)


def squared_loss(X: Matrix, centre: bool) -> Loss:
    n, d = X.shape
    means = np.asarray(X.mean(axis=0)).ravel() if centre else np.zeros(d)
    sizes = squared_norms(X.T)
    if not uses_gram(X):
        curvature = sizes - n * means**2
        return ColumnLoss(means, curvature * (curvature > 1e-12 * sizes), sparse.csc_array(X))
    if sparse.issparse(X):
        by_column = sparse.csr_array(X.T)
        gram = inner_products(by_column, by_column)
        gram = linalg.blas.dger(-n, means, means, a=gram.T, overwrite_a=True).T
        constant = gram.diagonal() <= 1e-12 * sizes
    else:
        centred = X - means
        gram = centred.T @ centred
        constant = gram.diagonal() <= 1e-24 * sizes
    # Rounding leaves a constant column a trace of variance, which would earn it a huge weight.
    gram[constant], gram[:, constant] = 0, 0
    return GramLoss(means, gram.diagonal().copy(), gram)


def label_correlations(X: Matrix, Y: Array, loss: Loss) -> Array:
    """YᵀX for the centred features, q × d."""
    if sparse.issparse(X):
        products = dense(sparse.csr_array(Y.T, dtype=float) @ X) - np.outer(Y.sum(axis=0), loss.means)
    else:
        products = Y.T.astype(float) @ (X - loss.means)
    return products * (loss.curvature > 0)


@kernel(inline="always")
def _step(weight: float, descent: float, curvature: float, l1: float) -> float:
    """The change that minimises the objective along one weight."""
    target = descent + curvature * weight
    return np.sign(target) * max(abs(target) - l1, 0.0) / curvature - weight


# Both sweeps return the largest breach of the optimality conditions that they met. `slope` is the
# negative gradient of the smooth penalty. Unless `everything` is set, they visit only weights in use.


@kernel(fastmath=True)
def _sweep_gram(
    gram: Array, W: Array, state: Array, slope: Array, coupling: Array, l1: Array, everything: bool
) -> float:
    q, d = W.shape
    worst = 0.0
    for c in range(q):
        descent = state[c]
        for j in range(d):
            if W[c, j] == 0 and (not everything or abs(descent[j] + slope[j, c]) <= l1[c]):
                continue
            if gram[j, j] == 0:
                continue
            curvature = gram[j, j] + coupling[c, c]
            change = _step(W[c, j], descent[j] + slope[j, c], curvature, l1[c])
            worst = max(worst, abs(change) * curvature)
            W[c, j] += change
            row = gram[j]
            for other in range(d):
                descent[other] -= change * row[other]
            for other in range(q):
                slope[j, other] -= change * coupling[c, other]
    return worst


@kernel(fastmath=True)
def _sweep_columns(
    starts: Array, rows: Array, values: Array, means: Array, curvatures: Array,
    W: Array, residuals: Array, slope: Array, coupling: Array, l1: Array, everything: bool,
) -> float:  # fmt: skip
    q, d = W.shape
    n = len(residuals)
    worst = 0.0
    # What centring adds to every row's residual; settled once, at the end.
    shift = np.zeros(q)
    descent, changes = np.empty(q), np.empty(q)
    for j in range(d):
        wanted = everything
        for c in range(q):
            wanted |= W[c, j] != 0
            descent[c] = n * means[j] * shift[c]
        if not wanted or curvatures[j] == 0:
            continue
        for at in range(starts[j], starts[j + 1]):
            row, value = np.uint32(rows[at]), values[at]
            for c in range(q):
                descent[c] += value * residuals[row, c]
        moved = False
        for c in range(q):
            curvature = curvatures[j] + coupling[c, c]
            change = changes[c] = _step(W[c, j], descent[c] + slope[j, c], curvature, l1[c])
            if change != 0:
                moved = True
                worst = max(worst, abs(change) * curvature)
                W[c, j] += change
                shift[c] += change * means[j]
                for other in range(q):
                    slope[j, other] -= change * coupling[c, other]
        if moved:
            for at in range(starts[j], starts[j + 1]):
                row, value = np.uint32(rows[at]), values[at]
                for c in range(q):
                    residuals[row, c] -= value * changes[c]
    for i in range(n):
        for c in range(q):
            residuals[i, c] += shift[c]
    return worst
