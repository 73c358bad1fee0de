"""One binary classifier for each label."""

from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.base import Ensemble
from labelweave.core.ensembles.learners import Learner, Subproblem
from labelweave.core.runner import Runner
from labelweave.core.stored import stored


@stored("BinaryRelevance")
class BinaryRelevance(Ensemble):
    """Binary relevance (Boutell et al., 2004): labels are learnt independently.

    A label's score (n × q) is its model's probability, and the label is on above 0.5. For an `estimator`
    without probabilities, the score is the logistic function of its margin. The parameters are those
    of `Ensemble`.
    """

    _keeps_probabilities = True

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        learner, prepared = self._prepare(X, runner)
        labels = range(Y.shape[1])
        models = runner.map(
            "train labels", _fit_label, labels, learner, prepared, Y, seconds=learner.seconds(X)
        )
        self.models_ = learner.join(models.result())

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._mean_probabilities(X, runner, np.arange(self.n_labels_))


def _fit_label(label: int, learner: Learner, prepared: Any, Y: Array) -> Any:
    return learner.fit(prepared, Subproblem((label,), Y[:, label], 2))
