"""Ensembles of classifier chains with random undersampling."""

from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, Options

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.ensembles.balancing import BalancedEnsemble, undersample
from labelweave.core.ensembles.learners import Learner, Subproblem
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Runner, check_cancelled
from labelweave.core.stored import stored


@stored("ECCRU")
class ECCRU(BalancedEnsemble):
    """ECCRU, ECCRU2 and ECCRU3 (Liu and Tsoumakas, 2018), for imbalanced labels.

    Each chain has a bootstrap sample and a random order. A link is fitted on a balanced part of the sample,
    and later links see its decisions, not the true label. A label's score (n × q) is its mean probability
    over the chains that hold it, and it is on from its value in `thresholds_`.

    Parameters
    ----------
    variant : {1, 2, 3}, default=1
        In 1, every label is in `n_chains` chains. In 2, rarer labels are in more and commoner ones in
        fewer. 3 is 2 with a lower limit.
    n_chains : int, default=10
    theta_min, theta_max : float, default=0.5 and 10
        The limits on a label's number of chains, as multiples of `n_chains`.
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`.

    Attributes
    ----------
    orders_ : list of arrays
        The labels of each chain.
    """

    _parameter_constraints: dict[str, Any] = {
        **BalancedEnsemble._parameter_constraints,
        "variant": [Options(Integral, {1, 2, 3})],
        "n_chains": [Interval(Integral, 1, None, closed="left")],
        "theta_min": [Interval(Real, 0, 1, closed="both")],
        "theta_max": [Interval(Real, 1, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        variant: int = 1,
        n_chains: int = 10,
        theta_min: float = 0.5,
        theta_max: float = 10.0,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator, categorical_features=categorical_features, random_state=random_state, n_jobs=n_jobs
        )
        self.variant = variant
        self.n_chains = n_chains
        self.theta_min = theta_min
        self.theta_max = theta_max

    def _fit_models(self, X: Matrix, Y: Array, runner: Runner) -> None:
        seed, wanted = resolve_seed(self.random_state), self._chains_per_label(Y)
        # A chain needs two labels, where there are two.
        n_chains = np.sort(wanted)[-2:].min()
        self.orders_ = [
            stream(seed, "order", i).permutation(np.flatnonzero(wanted > i)) for i in range(n_chains)
        ]
        learner, prepared = self._prepare(X, runner, n_extra=Y.shape[1])
        link_seconds = 0.3 * learner.seconds(X) + 2e-9 * stored_values(X)
        chains = [(i, tuple(order.tolist())) for i, order in enumerate(self.orders_)]
        seconds = [link_seconds * len(order) for order in self.orders_]
        models = runner.map(
            "train chains", _fit_chain, chains, learner, prepared, X, Y, seed, unit="chains", seconds=seconds
        )
        self.models_ = learner.join(list(chain.from_iterable(models.result())))

    def _chains_per_label(self, Y: Array) -> Array:
        """How many chains each label is in: for variants 2 and 3, inversely to its minority count."""
        positives = Y.sum(axis=0, dtype=np.int64)
        minority = np.minimum(positives, len(Y) - positives)
        counts, varied = np.full(Y.shape[1], self.n_chains), minority > 0
        if self.variant > 1:
            least = max(1, int(self.n_chains * self.theta_min)) if self.variant == 3 else 1
            deserved = self.n_chains * minority.sum() // (varied.sum() * minority[varied])
            counts[varied] = np.clip(deserved, least, int(self.n_chains * self.theta_max))
        return counts

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._mean_probabilities(X, runner, np.concatenate(self.orders_), chained=True)


def _fit_chain(
    item: tuple[int, tuple[int, ...]], learner: Learner, prepared: Any, X: Matrix, Y: Array, seed: int
) -> list[Any]:
    number, order = item[0], np.array(item[1])
    rng = stream(seed, "chain", number)
    bootstrap = rng.integers(len(Y), size=len(Y))
    decisions, models = np.zeros(Y.shape, np.uint8), []
    for position, label in enumerate(order):
        check_cancelled()
        classes = Y[:, label].copy()
        weights = undersample(classes, 2, rng, bootstrap)
        link = Subproblem((number, label), classes, 2, weights, decisions, order[:position])
        models.append(learner.fit(prepared, link))
        if position + 1 < len(order):
            fitted = learner.join(models[-1:])
            decisions[:, label] = fitted.positive_sums(X, np.zeros(1, np.int64), 1, decisions)[:, 0] >= 0.5
    return models
