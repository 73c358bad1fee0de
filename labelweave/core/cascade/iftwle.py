"""IFTWLE: LLSF answers, and the rows that it is unsure of go to LEMLL."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import Interval, StrOptions

from labelweave.core.arrays import Array, Matrix
from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.cascade.membership import Explanation, Settings, candidates, find_degrees, fit_profiles
from labelweave.core.cascade.neighbourhood import THRESHOLD
from labelweave.core.linear.lemll import LEMLL
from labelweave.core.linear.llsf import AUTO_OR_NUMBER, LLSF
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner, running
from labelweave.core.stored import stored

_MOST_ROWS_FOR_MEAN_COUNT = 4000


@stored("IFTWLE")
class IFTWLE(MultiLabelClassifier):
    """Intuitionistic fuzzy-based three-way label enhancement for multi-label classification (2022).

    LLSF gives pseudo-labels. For each label, a row's distance from the centre of its pseudo-class gives a
    membership μ, and the neighbours that disagree with it a non-membership ν. A row is a candidate for a
    label if μ > ν > 0, and goes to the expert if it has at least the mean number of candidate labels.
    Scale the features first.

    Parameters
    ----------
    delta, eta : float or "auto"
        LLSF's penalties.
    radius : float or "auto"
        How far a row's neighbourhood extends. "auto" is each label's 5% quantile of nonzero distances.
    reference : "train" or "batch"
        The rows that give the centres, the neighbours and the mean count. "batch" is the published rule,
        under which a row's prediction depends on the rows that are predicted with it.
    kernel : "linear" or "rbf"
        For the distances to centres. Neighbourhoods are Euclidean.
    reference_size : int, default 1000
        The most training rows kept of each pseudo-class; they are weighted to stand for the rest.
    expert : estimator or None
        A labelweave estimator whose scores are on the 0-1 scale. By default `LEMLL()`.
    random_state : int or None, default 0
        Governs the samples of reference rows.

    Attributes
    ----------
    base_ : LLSF
    expert_ : estimator
    mean_count_ : float
        With `reference="train"`, the number of candidate labels at which a row is deferred.
    """

    _parameter_constraints = {
        **MultiLabelClassifier._parameter_constraints,
        "delta": AUTO_OR_NUMBER,
        "eta": AUTO_OR_NUMBER,
        "radius": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "reference": [StrOptions({"train", "batch"})],
        "kernel": [StrOptions({"linear", "rbf"})],
        "reference_size": [Interval(Integral, 2, None, closed="left")],
        "expert": [MultiLabelClassifier, None],
    }

    def __init__(
        self,
        *,
        delta: float | str = "auto",
        eta: float | str = "auto",
        radius: float | str = "auto",
        reference: str = "train",
        kernel: str = "linear",
        reference_size: int = 1000,
        expert: MultiLabelClassifier | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.delta = delta
        self.eta = eta
        self.radius = radius
        self.reference = reference
        self.kernel = kernel
        self.reference_size = reference_size
        self.expert = expert
        self.random_state = random_state
        self.n_jobs = n_jobs

    def explain(self, X: Any) -> Explanation:
        """Each row's pseudo-labels, membership, non-membership and hesitation, and whether it is deferred."""
        X = self._check(X)
        with running(self.n_jobs) as runner:
            return self._explain(X, self.base_._scores(X, runner), runner)

    def linear_view(self, X: Any) -> tuple[Matrix, Matrix]:
        return self._check(X), self.base_.coef_

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self.seed_ = resolve_seed(self.random_state)
        self.base_ = LLSF(delta=self.delta, eta=self.eta)
        self.expert_ = LEMLL(random_state=self.seed_) if self.expert is None else clone(self.expert)
        runner.concurrently(
            {"expert": lambda: self.expert_.fit(X, Y), "LLSF": lambda: self._fit_first_stage(X, Y, runner)}
        )

    def _fit_first_stage(self, X: Matrix, Y: Array, runner: Runner) -> None:
        self.base_.fit(X, Y)
        if self.reference == "batch":
            return
        scores = self.base_._scores(X, runner)
        settings = Settings(self.radius, self.kernel, self.reference_size, self.seed_)
        self.profiles_ = fit_profiles(runner, X, self.base_.coef_, scores, settings)
        rows = np.sort(stream(self.seed_, "mean count").permutation(len(Y))[:_MOST_ROWS_FOR_MEAN_COUNT])
        # A row that the sample left out must still count as its own neighbour.
        sampled = len(Y) > self.reference_size
        degrees = find_degrees(runner, self.profiles_, X[rows], scores[rows], new_rows=sampled)
        self.mean_count_ = runner.submit("selection", _mean_count, *degrees).result()

    def _explain(self, X: Matrix, scores: Array, runner: Runner) -> Explanation:
        if self.reference == "batch":
            settings = Settings(self.radius, self.kernel, None, self.seed_)
            profiles = fit_profiles(runner, X, self.base_.coef_, scores, settings)
            degrees = find_degrees(runner, profiles, X, scores, new_rows=False)
            mean_count = None
        else:
            degrees = find_degrees(runner, self.profiles_, X, scores)
            mean_count = self.mean_count_
        deferred = runner.submit("selection", _select, *degrees, mean_count).result()
        return Explanation((scores >= THRESHOLD).astype(np.int64), *degrees, deferred)

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._predict(X, runner).scores

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        scores = self.base_._scores(X, runner)
        explanation = self._explain(X, scores, runner)
        deferred = np.flatnonzero(explanation.deferred)
        if len(deferred):
            scores = scores.copy()
            scores[deferred] = self.expert_.predict_scores(X[deferred])
        prediction = self._prediction(scores >= THRESHOLD, scores)
        # Equation 29 never defers on ν ≥ μ, though that is the least certain case. So a row that was not
        # deferred is marked for review if ν ≥ μ for one of its predicted labels, or for most labels.
        worst = (explanation.non_membership >= explanation.membership) & (self.constant_ < 0)
        missed = (worst & (prediction.labels == 1)).any(axis=1) | (worst.mean(axis=1) > 0.5)
        missed &= ~explanation.deferred
        doubt = np.where(missed, np.maximum(prediction.doubt, 0.5), prediction.doubt)
        return replace(prediction, review=prediction.review | missed, doubt=doubt)


def _mean_count(membership: Array, non_membership: Array) -> float:
    """The mean number of candidate labels, among rows that have any (equation 31), or else 1."""
    counts = candidates(membership, non_membership).sum(axis=1)
    return float(counts[counts > 0].mean()) if counts.any() else 1.0


def _select(membership: Array, non_membership: Array, mean_count: float | None) -> Array:
    counts = candidates(membership, non_membership).sum(axis=1)
    return counts >= (_mean_count(membership, non_membership) if mean_count is None else mean_count)
