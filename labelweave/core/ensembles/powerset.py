"""One multi-class classifier over the label combinations seen in training."""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.base import Prediction
from labelweave.core.ensembles.labelsets import Ballots, LabelsetEnsemble
from labelweave.core.ensembles.learners import FittedModels
from labelweave.core.runner import Runner
from labelweave.core.stored import stored


@stored("LabelPowerset")
class LabelPowerset(LabelsetEnsemble):
    """Label powerset: each distinct row of labels is a class.

    It predicts the likeliest class; with `C45`, the one commoner in training on ties. A label's score
    (n × q) is the summed probability of the classes that have it, so a label can be on below 0.5. The
    parameters are those of `Ensemble`.
    """

    _keeps_probabilities = True

    def _choose_labelsets(self, Y: Matrix, runner: Runner) -> list[Array]:
        return [np.arange(Y.shape[1])]

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        width = self.n_labels_ + len(self.ballots_.example)
        return self._by_blocks(runner, _marginals, X, ballots=self.ballots_, width=width)

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        return self._prediction(self._vote(X, runner, with_confidence=False)[0] > 0, self._scores(X, runner))


def _marginals(X: Matrix, models: FittedModels, ballots: Ballots) -> Array:
    probabilities = models.probabilities(X, len(ballots.example))
    return np.minimum(probabilities @ ballots.patterns[ballots.example], 1.0)
