"""Cross-coupling aggregation."""

from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.balancing import BalancedEnsemble, undersample
from labelweave.core.ensembles.learners import Learner, Subproblem
from labelweave.core.parallel.seeds import resolve_seed, stream
from labelweave.core.runner import Handle, Runner
from labelweave.core.stored import stored


@stored("COCOA")
class COCOA(BalancedEnsemble):
    """COCOA (Zhang, Li and Liu, 2015), for imbalanced labels.

    Each label has a binary model, and a three-class model with each of some random partner labels: the
    label, the partner alone, and neither. All are fitted on balanced samples. A label's score (n × q) is
    its mean probability, and it is on from its value in `thresholds_`.

    Parameters
    ----------
    n_partners : int, default=10
        At most q − 1.
    estimator, categorical_features, random_state, n_jobs
        See `Ensemble`.

    Attributes
    ----------
    partners_ : array of shape (q, n_partners)
    """

    _parameter_constraints: dict[str, Any] = {
        **BalancedEnsemble._parameter_constraints,
        "n_partners": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_partners: int = 10,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            estimator, categorical_features=categorical_features, random_state=random_state, n_jobs=n_jobs
        )
        self.n_partners = n_partners

    def _fit_models(self, X: Matrix, Y: Array, runner: Runner) -> None:
        learner, prepared = self._prepare(X, runner)
        self._fit_couples(X, Y, runner, learner, prepared, resolve_seed(self.random_state))

    def _fit_couples(
        self,
        X: Matrix,
        Y: Array,
        runner: Runner,
        learner: Learner,
        prepared: Handle[Any],
        seed: int,
        extra: Any = None,
    ) -> None:
        q = Y.shape[1]
        rng = stream(seed, "partners")
        others = np.array([rng.permutation(q - 1)[: self.n_partners] for _ in range(q)])
        self.partners_ = others + (others >= np.arange(q)[:, None])
        seconds = 0.3 * learner.seconds(X) * (self.partners_.shape[1] + 1)
        couples = {"partners": self.partners_, "extra": extra, "seed": seed}
        models = runner.map(
            "train coupled labels", _fit_label, range(q), learner, prepared, Y, seconds=seconds, **couples
        )
        self.models_ = learner.join(list(chain.from_iterable(models.result())))

    def _targets(self) -> Array:
        return np.arange(self.n_labels_).repeat(self.partners_.shape[1] + 1)

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._mean_probabilities(X, runner, self._targets())


def _fit_label(
    label: int, learner: Learner, prepared: Any, Y: Array, partners: Array, extra: Array | None, seed: int
) -> list[Any]:
    rng, on = stream(seed, "samples", label), Y[:, label].copy()
    usable = np.arange(0 if extra is None else extra.shape[1])

    def fit(partner: int, classes: Array, n_classes: int) -> Any:
        weights = undersample(classes, n_classes, rng)
        return learner.fit(prepared, Subproblem((label, partner), classes, n_classes, weights, extra, usable))

    # Class 1 is the label in every model, and class 2 is the partner without it.
    coupled = [fit(partner, np.where(on, on, 2 * Y[:, partner]), 3) for partner in partners[label]]
    return [fit(label, on, 2), *coupled]
