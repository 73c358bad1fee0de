"""LLSF's squared loss in the two forms that coordinate descent can sweep: by Gram matrix, or by column.

Weights are q × d here. Each form keeps a `state`, from which the loss's gradient can be read and which
a sweep keeps up to date.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from labelweave.core.arrays import Array, Matrix, label_counts, squared_norms
from labelweave.core.distances import inner_products, sparse_products
from labelweave.core.parallel.compiled import kernel

WIDEST_GRAM = 2500
_MANY_LABELS, _FEW_WEIGHTS = 200, 0.05
_ALL = slice(None)


@dataclass(frozen=True)
class Penalty:
    """½·tr(Wᵀ·coupling·W) − ⟨pull, W⟩ + Σ l1·|W|, for one block of labels."""

    coupling: Array  # q × q
    pull: Array  # q × d
    l1: Array  # q

    def value(self, W: Array) -> float:
        if (used := _few_weights(W)) is None:
            return float(np.vdot(self.coupling @ W / 2 - self.pull, W) + self.l1 @ np.abs(W).sum(axis=1))
        linear = self.l1[used.row] @ np.abs(used.data) - self.pull[used.row, used.col] @ used.data
        return float(np.vdot(self.coupling, (used @ used.T).toarray()) / 2 + linear)

    def slope(self, W: Array) -> Array:
        """The negative gradient of the smooth part, d × q."""
        if (used := _few_weights(W)) is None:
            return np.ascontiguousarray((self.pull - self.coupling @ W).T)
        slope = used.T.tocsr() @ np.ascontiguousarray(-self.coupling.T)
        slope += self.pull.T
        return slope


def _few_weights(W: Array) -> Matrix | None:
    """`W` as a COO matrix where that pays. With hundreds of labels, dense products would be most of a fit."""
    if len(W) < _MANY_LABELS or np.count_nonzero(is_used := W != 0) > _FEW_WEIGHTS * W.size:
        return None
    labels, features = np.divmod(np.flatnonzero(is_used), W.shape[1])
    return sparse.coo_array((W[labels, features], (labels, features)), shape=W.shape)


@dataclass(frozen=True)
class GramLoss:
    """For narrow data: once XᵀX is known, a sweep does not depend on the number of rows."""

    means: Array
    curvature: Array
    gram: Array
    # How often a descent sweeps the labels that had settled.
    cycles_per_check = 1

    def work(self, used: Array) -> tuple[Array, Array]:
        """Each label's multiplications in a sweep over its `used` weights, and in its `local_model`."""
        counts = used.sum(axis=1)
        return counts * len(self.gram), counts**2

    def over(self, features: Array) -> "GramLoss":
        return GramLoss(self.means[features], self.curvature[features], self.gram[np.ix_(features, features)])

    def lowest_curvature(self) -> float:
        """The least eigenvalue of XᵀX."""
        if not self.curvature.all():
            return 0.0
        return max(0.0, float(np.linalg.eigvalsh(self.gram)[0]))

    def state(self, W: Array, Y: Matrix, correlations: Array, labels: Array | slice = _ALL) -> Array:
        W = W[labels]
        few = 10 * np.count_nonzero(W) < W.size and W.size > 10_000
        return correlations[labels] - (sparse.csr_array(W) if few else W) @ self.gram

    def value(self, W: Array, state: Array, correlations: Array) -> float:
        return -float(np.vdot(W, state + correlations)) / 2

    def local_model(self, label: int, features: Array, state: Array) -> tuple[Array, Array]:
        """The Hessian and the negative gradient over a few of one label's weights."""
        return self.gram[np.ix_(features, features)], state[label, features]

    def sweep(
        self, W: Array, state: Array, slope: Array, penalty: Penalty, labels: Array, admit: bool
    ) -> Array:
        return _sweep_gram(self.gram, W, state, slope, penalty.coupling, penalty.l1, labels, admit)

    def settle(
        self, W: Array, correlations: Array, penalty: Penalty, tolerances: Array, most: int
    ) -> tuple[float, int]:
        """Sweeps until the `tolerances` are met. Returns the last KKT violation and the number of sweeps."""
        state, slope = self.state(W, None, correlations), penalty.slope(W)
        return _settle(self.gram, W, state, slope, penalty.coupling, penalty.l1, tolerances, most)


@dataclass(frozen=True)
class ColumnLoss:
    """For wide data: keeps the residuals, and centres implicitly so that sparse columns stay sparse."""

    means: Array
    curvature: Array
    columns: Matrix
    # Xᵀ, stored so that a product with it jumps about in the shorter of its two sides.
    transposed: Matrix
    # The weights that a sweep may bring into use: all, or a q × d mask.
    candidates: Array | bool = True
    cycles_per_check = 4

    def over(self, features: Array, candidates: Array) -> "ColumnLoss":
        columns = self.columns[:, features]
        return ColumnLoss(self.means[features], self.curvature[features], columns, columns.T, candidates)

    def descent(self, state: Array) -> Array:
        """The negative gradient, d × q."""
        return self.transposed @ state.T

    def work(self, used: Array) -> tuple[Array, Array]:
        values = used @ np.diff(self.columns.indptr).astype(float)
        return 10 * values, 50 * values + 5 * values**2 / self.columns.shape[0]

    def lowest_curvature(self) -> float:
        """A lower bound on the least eigenvalue of XᵀX."""
        return 0.0

    def state(self, W: Array, Y: Array, correlations: Array, labels: Array | slice = _ALL) -> Array:
        """The residuals, q × n."""
        W = W[labels]
        residuals = np.ascontiguousarray(Y.T[labels] + (W @ self.means)[:, None])
        used = sparse.csr_array(W)
        residuals -= sparse_products(used, self.columns.T)
        return residuals

    def value(self, W: Array, state: Array, correlations: Array) -> float:
        return float(np.vdot(state, state)) / 2

    def local_model(self, label: int, features: Array, state: Array) -> tuple[Array, Array]:
        chosen, means = self.columns[:, features].T, self.means[features]
        return inner_products(chosen, chosen) - state.shape[1] * np.outer(means, means), chosen @ state[label]

    def sweep(
        self, W: Array, state: Array, slope: Array, penalty: Penalty, labels: Array, admit: bool
    ) -> Array:
        columns = self.columns.indptr, self.columns.indices, self.columns.data, self.means, self.curvature
        visit = W != 0
        if admit:
            visit |= self.candidates
        return _sweep_columns(*columns, W, state, slope, penalty.coupling, penalty.l1, labels, visit)


Loss = GramLoss | ColumnLoss


def uses_gram(X: Matrix) -> bool:
    n, d = X.shape
    return d <= WIDEST_GRAM or (not sparse.issparse(X) and d <= n)


def squared_loss(X: Matrix, centre: bool) -> Loss:
    n, d = X.shape
    means = np.asarray(X.mean(axis=0)).ravel() if centre else np.zeros(d)
    sizes = np.bincount(X.indices, X.data**2, d) if sparse.issparse(X) else squared_norms(X.T)
    if not uses_gram(X):
        curvature = sizes - n * means**2
        columns = sparse.csc_array(X)
        return ColumnLoss(
            means, curvature * (curvature > 1e-12 * sizes), columns, (X if n > d else columns).T
        )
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


def label_correlations(X: Matrix, Y: Matrix, loss: Loss) -> Array:
    """YᵀX for the centred features, q × d."""
    by_label = sparse.csr_array(Y.T, dtype=float)
    if sparse.issparse(X):
        products = sparse_products(by_label, X) - np.outer(label_counts(Y), loss.means)
    else:
        products = by_label @ (X - loss.means)
    return products * (loss.curvature > 0)


@kernel(inline="always")
def _step(weight: float, descent: float, curvature: float, l1: float) -> float:
    """The change that minimises the objective along one weight."""
    target = descent + curvature * weight
    return np.sign(target) * max(abs(target) - l1, 0.0) / curvature - weight


# Both sweeps return each label's largest KKT violation. `slope` is the negative
# gradient of the smooth penalty. Unless it may `admit` others, a sweep visits just the weights in use.


@kernel(fastmath=True)
def _sweep_gram(
    gram: Array, W: Array, state: Array, slope: Array, coupling: Array, l1: Array,
    labels: Array, everything: bool,
) -> Array:  # fmt: skip
    q, d = W.shape
    worst = np.zeros(q)
    for c in labels:
        descent = state[c]
        for j in range(d):
            if W[c, j] == 0 and (not everything or abs(descent[j] + slope[j, c]) <= l1[c]):
                continue
            if gram[j, j] == 0:
                continue
            curvature = gram[j, j] + coupling[c, c]
            change = _step(W[c, j], descent[j] + slope[j, c], curvature, l1[c])
            worst[c] = max(worst[c], abs(change) * curvature)
            W[c, j] += change
            row = gram[j]
            for other in range(d):
                descent[other] -= change * row[other]
            for other in range(q):
                slope[j, other] -= change * coupling[c, other]
    return worst


@kernel
def _settle(
    gram: Array, W: Array, state: Array, slope: Array, coupling: Array, l1: Array,
    tolerances: Array, most: int,
) -> tuple[float, int]:  # fmt: skip
    labels, violation, sweeps = np.arange(len(W)), np.inf, 0
    while violation > 1 and sweeps < most:
        violation = (_sweep_gram(gram, W, state, slope, coupling, l1, labels, True) / tolerances).max()
        sweeps += 1
    return violation, sweeps


@kernel(fastmath=True)
def _sweep_columns(
    starts: Array, rows: Array, values: Array, means: Array, curvatures: Array,
    W: Array, state: Array, slope: Array, coupling: Array, l1: Array, labels: Array, visit: Array,
) -> Array:  # fmt: skip
    q, n = state.shape
    worst = np.zeros(q)
    for c in labels:
        residuals = state[c]
        # What centring adds to every row's residual; settled once, at the end.
        shift = 0.0
        for j in range(W.shape[1]):
            if not visit[c, j] or curvatures[j] == 0:
                continue
            first, last = np.uint64(starts[j]), np.uint64(starts[j + 1])
            descent = n * means[j] * shift + slope[j, c]
            for at in range(first, last):
                descent += values[at] * residuals[np.uint32(rows[at])]
            curvature = curvatures[j] + coupling[c, c]
            change = _step(W[c, j], descent, curvature, l1[c])
            if change == 0:
                continue
            worst[c] = max(worst[c], abs(change) * curvature)
            W[c, j] += change
            shift += change * means[j]
            for at in range(first, last):
                residuals[np.uint32(rows[at])] -= values[at] * change
            for other in range(q):
                slope[j, other] -= change * coupling[c, other]
        for i in range(n):
            residuals[i] += shift
    return worst
