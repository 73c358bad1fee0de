"""GLOCAL: a low-rank linear model with learned global and local label correlations."""

from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.baselines.glocal_solver import Factors, Penalties, ridge_inverse
from labelweave.core.baselines.layout import Placement, with_constant
from labelweave.core.memory import require_memory
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner
from labelweave.core.solvers.kmeans import kmeans
from labelweave.core.stored import stored

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")


@stored("GLOCAL")
class GLOCAL(MultiLabelClassifier):
    """Multi-label learning with global and local label correlation (Zhu, Kwok and Zhou, IEEE TKDE, 2018).

    Features are scaled to a summed variance of 1, centred unless sparse, and joined by a constant. The
    weights below are rescaled by the data's shape, as in the authors' code. The block updates and the
    decision rule (on where the ±1 regression is above 0, which is a score above 0.5) are reconstructed.

    Parameters
    ----------
    rank : int or None, default=None
        Latent labels, and the rank of each correlation matrix. None is q, but from 20 to 100.
    n_groups : int, default=3
        Clusters of rows, each with its own label correlations.
    lambda_fit : float, default=1.0
        How closely the latent labels follow the features.
    lambda_global, lambda_local : float, default=1e-3 and 1e-5
        The weights of the correlations over all rows and within each group.
    regularization : float, default=0.125
        The ridge on all three factors.
    max_iter : int, default=15
        Rounds without the correlations, and then the most rounds with them.
    random_state : int, RandomState or None, default=None
        Governs the groups and the starting factors.
    n_jobs : int or None, default=None

    Attributes
    ----------
    coef_, intercept_ : arrays of shape (q, d) and (q,)
        The scores are `X @ coef_.T + intercept_`.
    objective_ : array of shape (n_iter_,)
        The objective after each round with correlations.
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        "rank": [_COUNT, None],
        "n_groups": [_COUNT],
        "lambda_fit": [_POSITIVE],
        "lambda_global": [_NOT_NEGATIVE],
        "lambda_local": [_NOT_NEGATIVE],
        "regularization": [_POSITIVE],
        "max_iter": [_COUNT],
    }

    def __init__(
        self,
        *,
        rank: int | None = None,
        n_groups: int = 3,
        lambda_fit: float = 1.0,
        lambda_global: float = 1e-3,
        lambda_local: float = 1e-5,
        regularization: float = 0.125,
        max_iter: int = 15,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.n_groups = n_groups
        self.lambda_fit = lambda_fit
        self.lambda_global = lambda_global
        self.lambda_local = lambda_local
        self.regularization = regularization
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        placement = Placement.of(X)
        X = placement(X)
        n, d = X.shape[0], X.shape[1] + 1
        side, cells = min(n, d), stored_values(X)
        rank = self.rank or min(max(Y.shape[1], 20), 100)
        needed = 24.0 * side**2 + 24.0 * Y.size + 64.0 * rank * (n + d)
        require_memory(needed, "GLOCAL", "Use fewer features, or Weave.")
        seed, n_groups = resolve_seed(self.random_state), min(self.n_groups, n)
        penalties = self._penalties(n, d, Y.shape[1], rank, n_groups)

        design = runner.submit("features", with_constant, X, seconds=1e-8 * cells)
        group_of = runner.submit("groups", _group_rows, design, n_groups, seed, seconds=5e-8 * cells)
        ridge = penalties.W / penalties.fit
        inverse = runner.submit(
            "ridge", ridge_inverse, design, ridge, seconds=3e-11 * side * (side**2 + cells)
        )
        seconds = self.max_iter * rank * (1e-9 * cells + 3e-10 * (side**2 + Y.size))
        settings = penalties, rank, self.max_iter, seed
        weights, self.objective_ = runner.submit(
            "factors", _factorise, design, Y, group_of, inverse, *settings, seconds=seconds
        ).result()
        self.n_iter_ = len(self.objective_)
        varied = self.constant_ < 0
        coefficients, intercepts = placement.restore(weights)
        self.coef_ = varied[:, None] * coefficients / 2
        self.intercept_ = np.where(varied, (intercepts + 1) / 2, self.constant_)

    def _penalties(self, n: int, d: int, q: int, rank: int, n_groups: int) -> Penalties:
        cells = n * q
        ridge = self.regularization * cells / rank
        return Penalties(
            fit=self.lambda_fit * cells / (rank * n),
            overall=self.lambda_global * cells / n**2,
            local=self.lambda_local * cells / (n / n_groups) ** 2,
            U=ridge / q,
            V=ridge / n,
            W=ridge / d,
        )

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return X @ self.coef_.T + self.intercept_


def _group_rows(X: Matrix, n_groups: int, seed: int) -> Array:
    return kmeans(X, n_groups, stream(seed, "groups"))[1]


def _factorise(
    X: Matrix,
    Y: Array,
    group_of: Array,
    inverse: tuple[Array, float],
    penalties: Penalties,
    rank: int,
    rounds: int,
    seed: int,
) -> tuple[Array, Array]:
    order = np.argsort(group_of, kind="stable")
    groups = [slice(*ends) for ends in pairwise([0, *np.cumsum(np.bincount(group_of))])]
    if len(inverse[0]) < X.shape[1]:
        inverse = inverse[0][np.ix_(order, order)], inverse[1]
    factors = Factors(X[order], 2.0 * Y[order] - 1, groups, inverse, penalties, rank, stream(seed, "factors"))
    history = factors.descend(rounds)
    return factors.U @ factors.W.T, np.array(history)
