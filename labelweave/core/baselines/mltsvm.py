"""MLTSVM: one twin-SVM plane for each label."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, blocks, stored_values
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.baselines.layout import Placement, with_constant
from labelweave.core.baselines.twin_plane import fit_plane, shared_products
from labelweave.core.distances import BLOCK_CELLS, rbf_kernel
from labelweave.core.memory import require_memory
from labelweave.core.runner import Runner
from labelweave.core.stored import stored

_POSITIVE = Interval(Real, 0, None, closed="neither")


@stored("MLTSVM")
class MLTSVM(MultiLabelClassifier):
    """Multi-label twin support vector machine (Chen, Shao, Li and Deng, Pattern Recognition 52, 2016).

    A label's plane f(x) = w·x + b is near 0 on its positives and at most −1 on its negatives. The kernel
    form and both decision rules are reconstructed: the authors' text and code were not available.

    Parameters
    ----------
    c : float, default=0.125
        The penalty on negatives above −1.
    kernel : {"linear", "rbf"}, default="linear"
        Features are first scaled to a summed variance of 1, and centred unless sparse. "rbf" replaces a row
        by its kernel values with the training rows, and needs memory that grows with n².
    gamma : float or "scale", default="scale"
        The kernel is exp(−gamma‖x − x′‖²). "scale" is 1 / (the summed variance of the features).
    regularization : float, default=0.5
        λ, the weight of ½‖(w, b)‖².
    rule : {"midpoint", "distance"}, default="midpoint"
        "midpoint" scores f(x) + 1, on above 0.5. "distance" scores −|f(x)| / ‖w‖; a label is on within the
        least 1 / ‖w‖ of any plane, and a row with no label takes the nearest.
    tol : float, default=0.01
        The largest violation of the optimality conditions, in units of f, within 500 sweeps.
    n_jobs : int or None, default=None

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (q, d), or (q, n) for "rbf", and (q,)
    norms_ : array of shape (q,)
        ‖w‖ of each plane.
    rows_ : matrix of shape (n, d) for "rbf", else None
    gamma_ : float
        Like `rows_`, it is for rows moved by `placement_`.
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        "c": [_POSITIVE],
        "kernel": [StrOptions({"linear", "rbf"})],
        "gamma": [_POSITIVE, StrOptions({"scale"})],
        "regularization": [_POSITIVE],
        "rule": [StrOptions({"midpoint", "distance"})],
        "tol": [_POSITIVE],
    }

    def __init__(
        self,
        *,
        c: float = 0.125,
        kernel: str = "linear",
        gamma: float | str = "scale",
        regularization: float = 0.5,
        rule: str = "midpoint",
        tol: float = 0.01,
        n_jobs: int | None = None,
    ) -> None:
        self.c = c
        self.kernel = kernel
        self.gamma = gamma
        self.regularization = regularization
        self.rule = rule
        self.tol = tol
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self.placement_ = Placement.of(X)
        X = self.placement_(X)
        n, d = X.shape
        self.gamma_ = 1.0 if self.gamma == "scale" else float(self.gamma) * self.placement_.unit**2
        self.rows_ = X if self.kernel == "rbf" else None
        wide = self.kernel == "rbf" or (d + 1 >= n and not sparse.issparse(X))
        positives = Y.sum(axis=0, dtype=float)
        widths = (
            positives if wide else np.minimum(positives if sparse.issparse(X) else np.full(Y.shape[1], d), d)
        )
        needed = 24.0 * n * (widths.max() + n * wide)
        require_memory(needed, f"MLTSVM on {n:,} rows", "Train on fewer rows, or use Weave.")

        if self.kernel == "rbf":
            seconds = n * (1e-8 * n + 5e-11 * stored_values(X))
            design = runner.submit("kernel", _kernel_design, X, self.gamma_, seconds=seconds)
        else:
            design = runner.submit("features", with_constant, X, seconds=1e-8 * stored_values(X))
        seconds = 3e-11 * n**2 * max(n, d) if wide else 1e-8 * stored_values(X)
        products = runner.submit("row products", shared_products, design, seconds=seconds)
        planes = runner.map(
            "planes",
            _fit_label,
            range(self.n_labels_),
            design,
            products,
            Y,
            float(self.c),
            float(self.regularization),
            float(self.tol),
            seconds=1e-3 + n * (4e-11 * widths**2 + 2e-8 * (widths + (n if wide else 50))),
        )
        found = np.array(planes.result())
        if self.kernel == "rbf":
            self.coef_, self.intercept_ = found[:, :-1].copy(), found[:, -1].copy()
            self.norms_ = runner.submit("plane norms", _kernel_norms, design, self.coef_).result()
        else:
            self.coef_, self.intercept_ = self.placement_.restore(found)
            self.norms_ = np.linalg.norm(self.coef_, axis=1)

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        if self.rows_ is None:
            values = X @ self.coef_.T
        else:
            n = self.rows_.shape[0]
            pieces = blocks(X.shape[0], max(64, BLOCK_CELLS // n))
            seconds = (1e-8 * n + 5e-11 * stored_values(self.rows_)) * X.shape[0] / len(pieces)
            shared = X, self.placement_, self.rows_, self.gamma_, self.coef_
            found = runner.map("kernel", _kernel_values, pieces, *shared, unit="rows", seconds=seconds)
            values = np.vstack(found.result())
        values += self.intercept_
        if self.rule == "midpoint":
            return values + 1
        return -np.abs(values) / np.maximum(self.norms_, 1e-12)

    def _threshold(self) -> float:
        return 0.5 if self.rule == "midpoint" else -1 / max(self.norms_.max(), 1e-12)

    def _decide(self, scores: Array) -> Array:
        on = scores > self._threshold()
        if self.rule == "distance":
            empty = np.flatnonzero(~on.any(axis=1))
            on[empty, scores[empty].argmax(axis=1)] = True
        return on


def _kernel_design(X: Matrix, gamma: float) -> Array:
    return with_constant(rbf_kernel(X, X, gamma))


def _fit_label(
    label: int, X: Matrix, products: Matrix, Y: Array, c: float, ridge: float, tolerance: float
) -> Array:
    positive = Y[:, label] == 1
    if positive.any() and not positive.all():
        return fit_plane(X, products, positive, c, ridge, tolerance)
    return np.append(np.zeros(X.shape[1] - 1), positive[0] - 1.0)


def _kernel_norms(design: Array, weights: Array) -> Array:
    return np.sqrt(np.maximum((weights @ design[:, :-1] * weights).sum(axis=1), 0))


def _kernel_values(
    rows: slice, X: Matrix, placement: Placement, training: Matrix, gamma: float, weights: Array
) -> Array:
    return rbf_kernel(placement(X[rows]), training, gamma) @ weights.T
