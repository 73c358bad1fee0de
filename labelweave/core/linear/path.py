"""LLSF over a grid of its two penalties, with everything that they do not change computed once."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.utils._param_validation import validate_parameter_constraints

from labelweave.core.arrays import Array, Matrix
from labelweave.core.linear.descent import Problem, Solution
from labelweave.core.linear.llsf import LLSF
from labelweave.core.linear.losses import WIDEST_GRAM, GramLoss, Penalty
from labelweave.core.linear.splitting import Spectrum, approach
from labelweave.core.runner import Ready, SerialRunner, running
from labelweave.core.validation import check_features, check_sparse_labels

_ZEROING_ETA = 1e300
# On up to this many weights, plain sweeps cost less than the Python around an accelerated descent.
_FEW_WEIGHTS = 5000
_MOST_PLAIN_SWEEPS = 100


class PenaltyPath:
    """Fits `model` to the same rows again and again, each time to the tolerance of a fit of its own.

    While `delta` stays the same, each fit starts from the last ones, so `eta` should fall.
    """

    def __init__(self, model: LLSF, X: Matrix, Y: Matrix) -> None:
        self._model = model
        X = check_features(model, X, reset=True)
        self._Y = check_sparse_labels(Y, X.shape[0])
        # With no weight in use, a fit is only its checks and the attributes that no penalty changes.
        model.set_params(delta=0.0, eta=_ZEROING_ETA, warm_start=False).fit(X, self._Y)
        with running() as runner:
            shared = model._prepare(X, self._Y, runner)
        self._loss, self._correlations = shared.loss.result(), shared.correlations.result()
        self._columns = np.ones(X.shape[1], bool)
        if isinstance(self._loss, GramLoss) and shared.scale.varies.any():
            self._columns = shared.scale.varies
            self._loss, self._correlations = (
                self._loss.over(self._columns),
                self._correlations.compress(self._columns, axis=1),
            )
        self._shared = replace(shared, loss=Ready(self._loss), correlations=Ready(self._correlations))
        self._steps: list[tuple[float, Array]] = []

    def fit(self, delta: float | str, eta: float | str) -> LLSF:
        """Fits at these penalties. Each call returns the same model object, with new weights."""
        model = self._model
        validate_parameter_constraints(model._parameter_constraints, {"delta": delta, "eta": eta}, "LLSF")
        if delta != model.delta or isinstance(eta, str):
            self._steps = []
        model.delta, model.eta = delta, eta
        problem = model._pose(self._shared.scale)
        solution = self._solve(problem, self._weights_ahead(float(problem.l1[0])))
        if not isinstance(eta, str):
            self._steps = [*self._steps[-1:], (eta, solution.weights)]
        weights = np.zeros(model.coef_.shape, order="F")
        weights[:, self._columns] = solution.weights
        model._keep(replace(solution, weights=weights), problem, self._shared.scale)
        return model

    def _weights_ahead(self, eta: float) -> Array:
        """Weights are linear in eta for as long as none of them comes into use or goes out of it."""
        if not self._steps:
            return np.zeros(self._correlations.shape)
        (earlier_eta, earlier), (last_eta, last) = self._steps[0], self._steps[-1]
        if earlier_eta == last_eta:
            return last.copy()
        ahead = last + (last - earlier) * ((eta - last_eta) / (last_eta - earlier_eta))
        return ahead * (ahead * last > 0)

    def _solve(self, problem: Problem, weights: Array) -> Solution:
        loss, model = self._loss, self._model
        if isinstance(loss, GramLoss):
            penalty = Penalty(problem.coupling, np.zeros(weights.shape), problem.l1)
            tolerances = problem.tol * problem.scales
            if not self._steps:
                # One sweep shows how many weights will be in use, and how large they are.
                loss.settle(weights, self._correlations, penalty, tolerances, 1)
            if self._splitting_pays(weights):
                labels = self._labels._replace(values=model.delta_ * self._labels.values + model.ridge_)
                weights = approach(problem, loss.gram, self._correlations, self._features, labels, weights)
            most = min(problem.max_iter, _MOST_PLAIN_SWEEPS if weights.size <= _FEW_WEIGHTS else 1)
            violation, sweeps = loss.settle(weights, self._correlations, penalty, tolerances, most)
            if violation <= 1:
                return Solution(weights, violation, sweeps)
        return model._solve(problem, self._shared, self._Y, weights, SerialRunner())

    def _splitting_pays(self, weights: Array) -> bool:
        """Whether ADMM should be faster than coordinate descent.

        A sweep costs in proportion to the weights in use. ADMM works on all, but shares work among labels.
        """
        (q, d), eta = weights.shape, self._model.eta
        dense = np.count_nonzero(weights) > min(max(2 / q, 0.04), 0.3) * weights.size
        return bool(dense and d <= WIDEST_GRAM and not isinstance(eta, str) and eta > 0)

    @cached_property
    def _features(self) -> Spectrum:
        assert isinstance(self._loss, GramLoss)
        return Spectrum.of(self._loss.gram, null_space=False)

    @cached_property
    def _labels(self) -> Spectrum:
        return Spectrum.of(self._shared.scale.unlikeness, null_space=True)
