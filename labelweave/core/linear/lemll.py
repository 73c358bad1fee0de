"""LEMLL: regression on numerical labels that are learnt along with it."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.distances import BLOCK_CELLS, inner_products, mean_squared_distance
from labelweave.core.linear.enhancement import Enhancement, Objective, enhance
from labelweave.core.linear.manifold import neighbour_weights, neighbour_weights_from_products
from labelweave.core.linear.regressors import exact_ridge, landmark_ridge, linear_ridge, similarities
from labelweave.core.memory import require_memory
from labelweave.core.parallel.seeds import resolve_seed
from labelweave.core.runner import Handle, Runner
from labelweave.core.solvers.landmarks import choose_landmarks
from labelweave.core.stored import stored

_POSITIVE = [Interval(Real, 0, None, closed="neither")]
_NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
_COUNT = [Interval(Integral, 1, None, closed="left")]
_MOST_LANDMARKS = 2048
_MOST_LANDMARK_CELLS = 15 * 10**7
# Single precision serves for an RBF kernel, unless the penalty is weaker or the tolerance finer than these.
_LEAST_SINGLE_ALPHA = 0.05
_LEAST_SINGLE_TOL = 1e-6


@stored("LEMLL")
class LEMLL(MultiLabelClassifier):
    """Multi-label learning with label enhancement (Shao, Xu and Geng, ICDM 2018).

    With S the labels as ±1, finds a regressor f and numerical labels U that minimise
    Σ max(0, ‖u − f(x)‖ − ε)² + α‖f‖² + β‖U − S‖² + γ‖U − AU‖², where A mixes each row's neighbours.
    Scores are (f + 1)/2. The objective is as the IFTWLE paper gives it; the solver, the neighbour
    weights and the defaults are reconstructed. Scale the features first.

    Parameters
    ----------
    alpha, beta, gamma : float, default 0.25, 1 and 0.25
        At 1 each, the scores shrink so far that rare labels never reach the threshold.
    epsilon : float, default 0.1
    kernel : "rbf" or "linear"
    width : float, default 1
        The RBF kernel is exp(−‖x − x′‖² / (width × the mean squared distance between training rows)).
    n_neighbors : int, default 10
    max_exact : int, default 8000
        The largest side of a matrix that is factorised. Past it, Nyström's approximation is used.
    tol : float, default 1e-6
        The relative fall of the objective at which to stop.
    max_iter : int, default 500
    random_state : int or None, default 0
        Governs the landmarks and the neighbour search of large data only.

    Attributes
    ----------
    basis_ : matrix or None
        The rows that the kernel is taken against. None where `weights_` apply to the features.
    weights_, intercept_ : arrays
    objective_ : array
        The objective after each round.
    """

    _parameter_constraints = {
        **MultiLabelClassifier._parameter_constraints,
        **dict.fromkeys(("alpha", "beta", "width", "tol"), _POSITIVE),
        **dict.fromkeys(("gamma", "epsilon"), _NOT_NEGATIVE),
        **dict.fromkeys(("n_neighbors", "max_exact", "max_iter"), _COUNT),
        "kernel": [StrOptions({"rbf", "linear"})],
    }

    def __init__(
        self,
        *,
        alpha: float = 0.25,
        beta: float = 1.0,
        gamma: float = 0.25,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        width: float = 1.0,
        n_neighbors: int = 10,
        max_exact: int = 8000,
        tol: float = 1e-6,
        max_iter: int = 500,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.gamma = gamma
        self.epsilon = epsilon
        self.kernel = kernel
        self.width = width
        self.n_neighbors = n_neighbors
        self.max_exact = max_exact
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        n, d = X.shape
        seed = resolve_seed(self.random_state)
        self.decay_ = 1 / (self.width * mean_squared_distance(X)) if self.kernel == "rbf" else None
        # Distances do not change with a shift, and products of centred rows lose less to rounding.
        self.centre_ = None if sparse.issparse(X) else X.mean(axis=0)
        X = self._centred(X)
        objective = Objective(self.beta, self.gamma, self.epsilon, self.tol, self.max_iter)
        alpha = self.alpha * objective.stride
        coarse = self.kernel == "rbf" and self.alpha >= _LEAST_SINGLE_ALPHA and self.tol >= _LEAST_SINGLE_TOL
        dtype = np.dtype(np.float32 if coarse else np.float64)
        ridge: Handle[Any]
        self.basis_: Matrix = None
        origin = None
        if self.kernel == "linear" and d <= min(n, self.max_exact):
            side = d
            _require_memory(Y, dtype, 32 * d**2)
            neighbours = neighbour_weights(runner, X, self.n_neighbors, seed)
            ridge = runner.submit("factorise", linear_ridge, X, alpha, seconds=1e-11 * n * d**2)
        elif n <= self.max_exact:
            side = n
            _require_memory(Y, dtype, (8 + dtype.itemsize) * n**2)
            self.basis_ = X.copy()
            products = runner.submit("row products", inner_products, X, X, seconds=1e-8 * n**2)
            neighbours = runner.submit(
                "neighbours", neighbour_weights_from_products, products, self.n_neighbors
            )
            ridge = runner.submit(
                "factorise", exact_ridge, products, self.decay_, alpha, dtype, seconds=4e-12 * n**3
            )
        else:
            side = min(self.max_exact, _MOST_LANDMARKS, max(64, _MOST_LANDMARK_CELLS // n))
            _require_memory(Y, dtype, 32 * side**2 + 12 * n * side)
            neighbours = neighbour_weights(runner, X, self.n_neighbors, seed)
            self.basis_ = runner.submit("landmarks", choose_landmarks, X, Y, side, seed).result()
            ridge, origin = landmark_ridge(runner, X, self.basis_, self.decay_, alpha, dtype)

        seconds = Y.size * (2e-7 + 2e-10 * side)
        found: Enhancement = runner.submit(
            "label enhancement", enhance, ridge, neighbours, Y, objective, seconds=seconds
        ).result()
        if not found.converged:
            message = f"LEMLL did not converge. Raise max_iter from {self.max_iter}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.weights_, self.intercept_, self.objective_ = found.weights, found.intercept, found.objective
        if origin is not None:
            self.intercept_ = found.intercept - origin.result() @ found.weights
        self.n_iter_ = len(found.objective)

    def _centred(self, X: Matrix) -> Matrix:
        return X if self.centre_ is None else X - self.centre_

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        side = len(self.weights_)
        rows = blocks(X.shape[0], max(256, BLOCK_CELLS // side))
        seconds = 1e-8 * side * X.shape[0] / len(rows)
        parts = runner.map("LEMLL scores", _score_rows, rows, X, self, unit="rows", seconds=seconds)
        return np.vstack(parts.result())


def _score_rows(rows: slice, X: Matrix, model: LEMLL) -> Array:
    features = model._centred(X[rows])
    if model.basis_ is not None:
        features = similarities(features, model.basis_, model.decay_)
    return (features @ model.weights_ + model.intercept_ + 1) / 2


def _require_memory(Y: Array, dtype: np.dtype, regressor_bytes: float) -> None:
    require_memory(
        int(9 * dtype.itemsize * Y.size + regressor_bytes),
        f"LEMLL on {len(Y):,} rows and {Y.shape[1]:,} labels",
        "Use the weave method, or fewer rows.",
    )
