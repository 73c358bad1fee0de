"""LLSF: a sparse linear model for each label, coupled through the labels' correlations."""

import warnings
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix, blocks, label_counts, stored_values
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.distances import sparse_products
from labelweave.core.linear.descent import Problem, Solution, solve
from labelweave.core.linear.losses import Loss, label_correlations, squared_loss, uses_gram
from labelweave.core.memory import require_memory
from labelweave.core.runner import Handle, Runner
from labelweave.core.stored import stored

AUTO_OR_NUMBER = [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")]
# The automatic coupling, at its strongest, as a share of a typical feature's curvature.
_COUPLING_SHARE = 0.02
# Only the strongest features count as typical: text has a long tail that would make any penalty tiny.
_TYPICAL_FEATURES = 2500
_SECONDS_WORTH_ROUNDS = 2.0
_LABELS_PER_BLOCK = 16
_ROUGH = 1e-3


@stored("LLSF")
class LLSF(MultiLabelClassifier):
    """Learning label-specific features (Huang, Li, Huang and Wu, ICDM 2015).

    Minimises ½‖XW + b − Y‖² + (δ/2)·tr(R·WᵀW) + (ridge/2)·‖W‖² + η‖W‖₁, where R is one minus the cosine
    between labels. The intercept and the ridge are our additions: the published objective can be unbounded
    below, so the ridge is raised just far enough to make it strictly convex. Scale the features first.

    Parameters
    ----------
    delta : float or "auto"
        The weight of the coupling. "auto" follows the size and scale of the data.
    eta : float or "auto"
        The weight of the L1 penalty. "auto" gives each label the correlation that a typical feature would
        have with it by chance.
    ridge : float, default 0
        The least ridge.
    fit_intercept : bool, default True
    tol : float, default 1e-5
        The largest error left in a label's optimality conditions, as a share of the η that zeroes it.
    max_iter : int, default 20000
    labels_per_task : int or None
        By default labels are divided among tasks only where that pays for the rounds that it needs.
    warm_start : bool, default False
        Start from the last fit's weights. The optimum is the same.

    Attributes
    ----------
    coef_ : array of shape (q, d)
        The non-zero entries of a row are that label's specific features.
    intercept_, eta_ : arrays of shape (q,)
    delta_, ridge_ : float
        The penalties that were used.
    n_iter_ : int
        Sweeps, or rounds where the labels were divided.
    """

    _parameter_constraints = {
        **MultiLabelClassifier._parameter_constraints,
        "delta": AUTO_OR_NUMBER,
        "eta": AUTO_OR_NUMBER,
        "ridge": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "labels_per_task": [Interval(Integral, 1, None, closed="left"), None],
        "warm_start": ["boolean"],
    }
    _takes_sparse_labels = True

    def __init__(
        self,
        *,
        delta: float | str = "auto",
        eta: float | str = "auto",
        ridge: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-5,
        max_iter: int = 20_000,
        labels_per_task: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.delta = delta
        self.eta = eta
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.labels_per_task = labels_per_task
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def linear_view(self, X: Any) -> tuple[Matrix, Matrix]:
        return self._check(X), self.coef_

    def _fit(self, X: Matrix, Y: Matrix, runner: Runner) -> None:
        shared = self._prepare(X, Y, runner)
        problem, shape = self._pose(shared.scale), (Y.shape[1], X.shape[1])
        warm = self.warm_start and hasattr(self, "coef_") and self.coef_.shape == shape
        start = self.coef_ * shared.scale.varies if warm else np.zeros(shape)
        self._keep(self._solve(problem, shared, Y, start, runner), problem, shared.scale)

    def _prepare(self, X: Matrix, Y: Matrix, runner: Runner) -> "_Shared":
        d, q = X.shape[1], Y.shape[1]
        require_memory(
            64 * d * q, f"LLSF on {d:,} features and {q:,} labels", "Use --method weave, or fewer features."
        )
        seconds = 1e-9 * q * (0.5 * d * d if uses_gram(X) else 15 * stored_values(X))
        loss = runner.submit("feature products", squared_loss, X, self.fit_intercept)
        correlations = runner.submit("label products", label_correlations, X, Y, loss)
        scale = runner.submit("penalties", _measure_scale, loss, Y, correlations, self.delta != "auto")
        return _Shared(loss, correlations, scale.result(), seconds)

    def _pose(self, scale: "_Scale") -> Problem:
        self._set_penalties(scale)
        coupling = self.delta_ * scale.unlikeness + self.ridge_ * np.eye(self.n_labels_)
        offsets = scale.rates if self.fit_intercept else np.zeros(self.n_labels_)
        return Problem(coupling, self.eta_, offsets, self.tol, scale.largest_eta, self.max_iter)

    def _solve(
        self, problem: Problem, shared: "_Shared", Y: Matrix, start: Array, runner: Runner
    ) -> Solution:
        size = self.labels_per_task or self._block_size(shared.scale, shared.seconds)
        label_blocks = blocks(self.n_labels_, size)
        return solve(
            runner, problem, shared.loss, Y, shared.correlations, start, label_blocks, shared.seconds
        )

    def _keep(self, solution: Solution, problem: Problem, scale: "_Scale") -> None:
        if solution.violation > 1:
            message = f"LLSF did not converge. Raise max_iter from {self.max_iter}, or scale the features."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        # Column order lets a sparse product read the weights without a copy.
        self.coef_: Array = np.asfortranarray(solution.weights)
        self.intercept_ = problem.offsets - self.coef_ @ scale.means
        self.n_iter_ = solution.iterations

    def _set_penalties(self, scale: "_Scale") -> None:
        rates = scale.rates
        if isinstance(self.delta, str):
            self.delta_ = _COUPLING_SHARE * scale.curvature / max(scale.highest, 1.0)
        else:
            self.delta_ = float(self.delta)
        if isinstance(self.eta, str):
            self.eta_ = np.sqrt(scale.curvature * rates * (1 - rates))
            self.eta_ = np.where(self.eta_ > 0, self.eta_, scale.largest_eta)
        else:
            self.eta_ = np.full(len(rates), float(self.eta))
        spare = 0.0 if isinstance(self.delta, str) else scale.lowest_curvature
        self.ridge_ = max(float(self.ridge), -1.1 * self.delta_ * scale.lowest - spare)

    def _block_size(self, scale: "_Scale", seconds: float) -> int:
        # Strongly coupled labels would need hundreds of rounds.
        weakly_coupled = self.delta_ * scale.highest < 0.1 * (scale.curvature + self.ridge_)
        # A close optimum takes several times the work in rounds, which only many blocks can repay.
        pays = seconds > _SECONDS_WORTH_ROUNDS and (
            self.tol > _ROUGH or self.n_labels_ > 4 * _LABELS_PER_BLOCK
        )
        return _LABELS_PER_BLOCK if weakly_coupled and pays else self.n_labels_

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return X @ self.coef_.T + self.intercept_


@dataclass(frozen=True)
class _Scale:
    """What the penalties are set from."""

    unlikeness: Array  # R
    lowest: float  # the extreme eigenvalues of R
    highest: float
    curvature: float  # a typical diagonal entry of XᵀX
    lowest_curvature: float
    largest_eta: Array  # for each label, the η that zeroes its weights
    means: Array
    varies: Array
    rates: Array  # each label's share of positive rows


@dataclass(frozen=True)
class _Shared:
    """The part of a fit that does not depend on the penalties."""

    loss: Handle[Loss]
    correlations: Handle[Array]
    scale: _Scale
    seconds: float


def _measure_scale(loss: Loss, Y: Matrix, correlations: Array, exact: bool) -> _Scale:
    unlikeness = label_unlikeness(Y)
    spectrum = np.linalg.eigvalsh(unlikeness)
    varies = loss.curvature > 0
    largest = np.abs(correlations).max(axis=1)
    return _Scale(
        unlikeness,
        min(float(spectrum[0]), 0.0),
        float(spectrum[-1]),
        float(np.sort(loss.curvature[varies])[-_TYPICAL_FEATURES:].mean()) if varies.any() else 1.0,
        # The automatic coupling needs so little ridge that an eigenvalue is not worth its time.
        loss.lowest_curvature() if exact else 0.0,
        np.maximum(largest, 1e-3 * largest.max() or 1.0),
        loss.means,
        varies,
        label_counts(Y) / Y.shape[0],
    )


def label_unlikeness(Y: Matrix) -> Array:
    """One minus the cosine between labels. As in the authors' code, an empty label counts as all ones."""
    Y = sparse.csr_array(Y, dtype=float)
    together = sparse_products(sparse.csr_array(Y.T), Y)
    empty = together.diagonal() == 0
    counts = np.where(empty, Y.shape[0], together.diagonal())
    together[empty], together[:, empty] = counts, counts[:, None]
    lengths = np.sqrt(together.diagonal())
    unlikeness = 1 - together / np.outer(lengths, lengths)
    np.fill_diagonal(unlikeness, 0)
    return unlikeness
