"""One binary classifier for each label."""

from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.ensembles.base import Ensemble, mean_probabilities
from labelweave.core.ensembles.learners import Learner, Problem
from labelweave.core.runner import Runner
from labelweave.core.stored import stored


@stored("BinaryRelevance")
class BinaryRelevance(Ensemble):
    """Binary relevance (Boutell et al., 2004): labels are learnt independently.

    A label's score (n × q) is its model's probability, and the label is on above 0.5. For an `estimator`
    without probabilities, the score is the logistic function of its margin. The parameters are those
    of `Ensemble`.
    """

    @property
    def _scores_are_probabilities(self) -> bool:  # type: ignore[override]
        return self._base_gives_probabilities

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        learner, prepared = self._prepare(X, runner)
        labels = range(Y.shape[1])
        models = runner.map(
            "train labels", _fit_label, labels, learner, prepared, Y, seconds=learner.seconds(X)
        )
        self.models_ = learner.join(models.result())

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        targets = np.arange(self.n_labels_)
        return self._by_blocks(runner, mean_probabilities, X, targets, False, width=self.n_labels_)


def _fit_label(label: int, learner: Learner, prepared: Any, Y: Array) -> Any:
    return learner.fit(prepared, Problem((label,), Y[:, label], 2))
