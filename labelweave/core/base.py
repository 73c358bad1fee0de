"""What all multi-label estimators share: input checks, the runner, and the form of a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from labelweave.core.arrays import Array, Matrix, dense, label_counts
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import cell_values, keep_top, require_room_for_array, stack
from labelweave.core.rules import Rules
from labelweave.core.runner import Runner, running
from labelweave.core.validation import (
    check_features,
    check_labels,
    check_sparse_labels,
    require_room_for_labels,
    split_unknown,
)

# What a flow should make of a table. "scaled": one-hot, imputed and scaled. "tree": nominal columns as
# integer codes, gaps kept. "raw": one-hot, gaps kept, for a method that scales by itself.
FeatureView = Literal["scaled", "tree", "raw"]
REVIEW_MARGIN = 0.1
USE_SPARSE_ANSWERS = (
    "Use predict_top_k or predict_all, whose answers stay sparse, or predict fewer rows at a time."
)


@dataclass(frozen=True)
class Prediction:
    """Predicted labels, scores and review flags for n rows.

    With many labels, the three n × q members are CSR matrices, and `scores` stores each row's shortlist.
    """

    labels: Matrix  # n × q, 0/1
    scores: Matrix  # n × q
    doubtful: Matrix  # n × q, the labels that could go either way
    doubt: Array  # n, larger for rows more likely to be wrong
    review: Array  # n, the rows that a person should check

    def __post_init__(self) -> None:
        refuse_nan(self.scores)

    @classmethod
    def from_margins(cls, labels: Array, scores: Array, margins: Array) -> "Prediction":
        """Marks for review each row with a score within `REVIEW_MARGIN` of its threshold."""
        distance = np.abs(margins)
        doubtful = np.less(distance, REVIEW_MARGIN)
        doubt = 1 / (1 + distance.min(axis=1) / REVIEW_MARGIN)
        return cls(labels, scores, doubtful, doubt, np.asarray(doubtful.any(axis=1)))

    @classmethod
    def joined(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """One prediction for the rows of all `parts`."""
        return cls(*(stack([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: Array | slice) -> "Prediction":
        return Prediction(*(getattr(self, field.name)[rows] for field in fields(self)))

    def under(self, rules: Rules | None) -> "Prediction":
        """The same prediction, with labels that keep the rules."""
        return self if rules is None else replace(self, labels=rules.enforce(self.labels, self.scores))


def refuse_nan(scores: Matrix) -> Matrix:
    """Returns `scores`, or raises if one is NaN, which would silently read as a confident "no"."""
    if np.isnan(cell_values(scores)).any():
        raise UserError(
            "The model gave a score that is not a number (NaN), so it has no answer. Look for extreme values "
            "in these rows. If there are none, the model is damaged or its training failed: train again."
        )
    return scores


class MultiLabelClassifier(ClassifierMixin, BaseEstimator):
    """Base class of the estimators. A subclass implements `_fit` and `_scores`, and has `n_jobs`.

    It overrides `_threshold` or `_decide` where a label is not simply on above 0.5, or `_predict` where
    the labels do not follow from the scores. One whose `_scores` are sparse overrides `_predict`.

    Attributes
    ----------
    n_labels_ : int
    classes_ : array
        The labels' numbers. With one or two labels, (0, 1) for each.
    constant_ : array of shape (q,)
        The value of each label that never varied in training, and -1 for the others.
    """

    _parameter_constraints: dict[str, Any] = {"n_jobs": [Integral, None], "random_state": ["random_state"]}
    _scores_are_probabilities = False
    _accepts_missing = False
    # Whether `_fit` is given its labels as a CSR matrix, and not as an array.
    _takes_sparse_labels = False
    # Whether `_fit` takes `unknown`, an n × q mask or None. If not, NaN among the labels is refused.
    _takes_unknown_cells = False
    # Applied to every prediction. `Supervision.fit` sets them, for a method that does not take them itself.
    rules_: Rules | None = None
    n_jobs: int | None

    @property
    def feature_view(self) -> FeatureView:
        return "scaled"

    @property
    def shortlists_labels(self) -> bool:
        """Whether, as fitted, it scores only a shortlist for each row, so that predictions are sparse."""
        return False

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from features `X` (n × d) and labels `y` (n × q, 0/1): arrays, sparse matrices or frames."""
        return self._check_and_fit(X, y)

    def _check_and_fit(self, X: Any, y: Any, **extras: Any) -> Self:
        self._validate_params()
        X = check_features(self, X, reset=True)
        if self.rules_ is not None:
            del self.rules_
        if sparse.issparse(y):
            require_room_for_labels(self, y.shape)
        if self._takes_unknown_cells:
            y, extras["unknown"] = split_unknown(y)
        Y = (check_sparse_labels if self._takes_sparse_labels else check_labels)(y, X.shape[0])
        positives = label_counts(Y)
        self.n_labels_ = Y.shape[1]
        # scikit-learn's scorers would take two numbered labels for one binary target.
        self.classes_ = np.arange(Y.shape[1]) if Y.shape[1] > 2 else np.tile([0, 1], (Y.shape[1], 1))
        self.constant_ = np.select([positives == 0, positives == X.shape[0]], [0, 1], -1)
        with running(self.n_jobs) as runner:
            self._fit(X, Y, runner, **extras)
        return self

    def predict(self, X: Any) -> Array:
        """Labels, n × q, 0/1."""
        X = self._check_for_array(X)
        with running(self.n_jobs) as runner:
            return dense(self._predict(X, runner).under(self.rules_).labels.astype(np.int64))

    def predict_scores(self, X: Any) -> Array:
        """Scores, n × q, comparable across labels: what ranking metrics use."""
        X = self._check_for_array(X)
        with running(self.n_jobs) as runner:
            return dense(refuse_nan(self._scores(X, runner)))

    def predict_top_k(self, X: Any, k: int = 5) -> Matrix:
        """A CSR matrix, n × q, that stores the scores of each row's k best labels, even those of 0 or less.

        Of tied labels the earlier is kept. A row whose shortlist is shorter than k has fewer.
        """
        X = self._check(X)
        with running(self.n_jobs) as runner:
            return keep_top(refuse_nan(self._scores(X, runner)), k)

    @available_if(lambda self: self._scores_are_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each label, n × q."""
        return self.predict_scores(X)

    @available_if(lambda self: not self._scores_are_probabilities)
    def decision_function(self, X: Any) -> Array:
        """Scores less their thresholds, n × q, for scikit-learn's scorers."""
        return self.predict_scores(X) - self._threshold()

    def predict_all(self, X: Any) -> Prediction:
        """Labels, scores and review flags, in one pass."""
        X = self._check(X)
        with running(self.n_jobs) as runner:
            return self._predict(X, runner).under(self.rules_)

    def linear_view(self, X: Any) -> tuple[Matrix, Matrix] | None:
        """`(Z, W)`, where `Z[i, j] * W[c, j]` is what feature j adds to label c for row i; or None."""
        return None

    def training_summary(self) -> dict[str, Any]:
        """What the fit found, as plain JSON values. The key `notes` holds sentences for the user."""
        return {}

    def _fit(self, X: Matrix, Y: Matrix, runner: Runner) -> None:
        raise NotImplementedError

    def _scores(self, X: Matrix, runner: Runner) -> Matrix:
        raise NotImplementedError

    def _threshold(self) -> float | Array:
        return 0.5

    def _decide(self, scores: Array) -> Array:
        return scores > self._threshold()

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        scores = self._scores(X, runner)
        return self._prediction(self._decide(scores), scores)

    def _prediction(self, on: Array, scores: Array) -> Prediction:
        margins = np.where(self.constant_ < 0, scores - self._threshold(), np.inf)
        return Prediction.from_margins(self._keep_constants(on), scores, margins)

    def _keep_constants(self, on: Array) -> Array:
        return np.where(self.constant_ < 0, on, self.constant_ == 1).astype(np.uint8)

    def _check(self, X: Any) -> Matrix:
        if "n_labels_" not in vars(self):  # scikit-learn's own test is slow beside one row.
            check_is_fitted(self)
        return check_features(self, X, reset=False)

    def _check_for_array(self, X: Any) -> Matrix:
        X = self._check(X)
        require_room_for_array((X.shape[0], self.n_labels_), USE_SPARSE_ANSWERS)
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._accepts_missing
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags
