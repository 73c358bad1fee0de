"""The base class of the ensembles: it picks the base learner, prepares features and predicts in blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils._param_validation import HasMethods

from labelweave.core.arrays import Array, Matrix, blocks, stored_values, take_rows
from labelweave.core.base import FeatureView, MultiLabelClassifier
from labelweave.core.ensembles.learners import ClassifierLearner, FittedModels, Learner, TreeLearner, accepts
from labelweave.core.errors import UserError
from labelweave.core.memory import require_memory
from labelweave.core.parallel.seeds import resolve_seed
from labelweave.core.runner import Handle, Runner
from labelweave.core.trees.c45 import C45
from labelweave.core.trees.features import nominal_mask
from labelweave.core.trees.induction import TreeSettings

# Memory for each stored feature value: the sorted columns, their flags, and the lists of a growing tree.
_BYTES_PER_VALUE = 64
_CELLS_PER_BLOCK = 1 << 21
_ROWS_PER_BLOCK = 4096


class Ensemble(MultiLabelClassifier):
    """A method built from single-label classifiers. Each has these parameters.

    Parameters
    ----------
    estimator : classifier, default=None
        The base classifier; None is `C45()`.
    categorical_features : indices or boolean mask, default=None
        The columns that hold codes of nominal values. Only for `C45`.
    random_state : int, RandomState or None, default=None
        Governs the method's own draws, and seeds each copy of an `estimator` that has no seed.
    n_jobs : int, default=None

    Attributes
    ----------
    models_ : Forest or Members
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), None],
        "categorical_features": ["array-like", None],
    }
    # Whether scores are probabilities whenever the base classifier gives them. Votes are not.
    _keeps_probabilities = False
    models_: FittedModels

    def __init__(
        self,
        estimator: Any = None,
        *,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> Any:
        """As in scikit-learn. `estimator__confidence` and the like also reach the default `C45`."""
        if self.estimator is None and any(name.startswith("estimator__") for name in params):
            params = {"estimator": C45(), **params}
        return super().set_params(**params)

    @property
    def feature_view(self) -> FeatureView:
        return "tree" if self._uses_trees else "scaled"

    @property
    def _uses_trees(self) -> bool:
        return self.estimator is None or type(self.estimator) is C45

    @property
    def _accepts_missing(self) -> bool:  # type: ignore[override]
        return self._uses_trees or accepts(self.estimator, "allow_nan")

    @property
    def _scores_are_probabilities(self) -> bool:  # type: ignore[override]
        return self._keeps_probabilities and (self._uses_trees or hasattr(self.estimator, "predict_proba"))

    def _prepare(self, X: Matrix, runner: Runner, n_extra: int = 0) -> tuple[Learner, Handle[Any]]:
        """The base learner, and a handle to the features as it prepared them for all of its models."""
        learner = self._learner(X.shape[1])
        seconds = 5e-8 * stored_values(X)
        if self._uses_trees:
            needed = float(_BYTES_PER_VALUE * stored_values(X))
            require_memory(needed, "Growing trees on these features", "Use fewer rows or features, or LLSF.")
        return learner, runner.submit("prepare features", _prepare, learner, X, n_extra, seconds=seconds)

    def _learner(self, n_features: int) -> Learner:
        nominal = nominal_mask(self.categorical_features, n_features)
        if self.estimator is None:
            return TreeLearner(TreeSettings(), nominal)
        if self._uses_trees:
            tree = self.estimator
            return TreeLearner(
                tree._settings(), nominal | nominal_mask(tree.categorical_features, n_features)
            )
        if nominal.any():
            raise UserError(
                f"categorical_features is for C45, and {type(self.estimator).__name__} would take the codes "
                "for amounts. One-hot encode those columns, and leave categorical_features out."
            )
        return ClassifierLearner(self.estimator, resolve_seed(self.random_state))

    def _by_blocks(
        self, runner: Runner, score: Callable[..., Array], X: Matrix, *, width: int, **keywords: Any
    ) -> Array:
        """`score(rows, self.models_, **keywords)` on blocks of `X`, stacked. A row needs `width` numbers."""
        parts = blocks(X.shape[0], min(_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // width))
        seconds = self.models_.seconds_per_row() * X.shape[0] / len(parts)
        scores = runner.map(
            "predict", _on_rows, parts, score, X, self.models_, unit="rows", seconds=seconds, **keywords
        )
        return np.vstack(scores.result())

    def _mean_probabilities(self, X: Matrix, runner: Runner, targets: Array, chained: bool = False) -> Array:
        return self._by_blocks(
            runner, mean_probabilities, X, width=self.n_labels_, targets=targets, chained=chained
        )


def mean_probabilities(
    X: Matrix, models: FittedModels, targets: Array, *, chained: bool = False, extra: Array | None = None
) -> Array:
    """Each label's mean probability over its models. `targets` names the label of each model."""
    counts = np.bincount(targets)
    return models.positive_sums(X, targets, len(counts), extra, chained) / counts


def _prepare(learner: Learner, X: Matrix, n_extra: int) -> Any:
    return learner.prepare(X, n_extra)


def _on_rows(rows: slice, score: Callable[..., Array], X: Matrix, models: Any, **keywords: Any) -> Array:
    return score(take_rows(X, rows), models, **keywords)
