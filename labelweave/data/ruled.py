"""Applies rules to the predictions of an estimator that is not one of ours."""

from typing import Any

from labelweave.core.arrays import Array, Matrix
from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.rules import Rules
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.data.predictor import _predict_foreign


@stored("Ruled")
class Ruled(MultiLabelClassifier):
    """Stands in a model for a fitted scikit-learn `estimator`. It only predicts."""

    n_jobs = None

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @classmethod
    def of(cls, fitted: Any, rules: Rules) -> "Ruled":
        ruled = cls(fitted)
        ruled.rules_ = rules
        return ruled

    def _check(self, X: Any) -> Matrix:
        return X

    _check_for_array = _check

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        return self._predict(X, runner).scores

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        return runner.submit("predict", _predict_foreign, self.estimator, X).result()


def own_estimator(estimator: Any) -> Any:
    """The estimator that the user gave, for a model's `estimator`."""
    return estimator.estimator if isinstance(estimator, Ruled) else estimator
