"""C4.5 as a single-label scikit-learn classifier."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.stored import stored
from labelweave.core.trees.features import nominal_mask, prepare_features
from labelweave.core.trees.forest import Forest
from labelweave.core.trees.induction import TreeSettings, fit_tree
from labelweave.core.trees.layout import LEAF
from labelweave.core.validation import check_features


@stored("C45")
class C45(ClassifierMixin, BaseEstimator):
    """A C4.5 decision tree (Quinlan, 1993), with the behaviour of release 8 and of Weka's J48.

    It splits by gain ratio, takes nominal features whole, sends a row with a missing value (NaN) down
    every branch, and prunes by estimated errors. `X` is n × d, dense or sparse, and `y` has n classes.

    Parameters
    ----------
    confidence : float in (0, 0.5], default=0.25
        Smaller values prune more.
    min_leaf : float, default=2
        The least weight in each of two branches of a split.
    prune : bool, default=True
    subtree_raising : bool, default=True
        Whether pruning may put a node's largest child in its place.
    categorical_features : indices or boolean mask, default=None
        The columns that hold codes of nominal values. A code that a split never saw gets the class
        frequencies of that split's rows.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    tree_ : Forest
    n_leaves_ : int

    Examples
    --------
    >>> C45().fit([[1], [2], [3], [7], [8], [9]], list("aaabbb")).predict([[0], [10]]).tolist()
    ['a', 'b']
    """

    _parameter_constraints: dict[str, Any] = {
        "confidence": [Interval(Real, 0, 0.5, closed="right")],
        "min_leaf": [Interval(Real, 0.001, None, closed="left")],
        "prune": ["boolean"],
        "subtree_raising": ["boolean"],
        "categorical_features": ["array-like", None],
    }

    def __init__(
        self,
        *,
        confidence: float = 0.25,
        min_leaf: float = 2,
        prune: bool = True,
        subtree_raising: bool = True,
        categorical_features: Any = None,
    ) -> None:
        self.confidence = confidence
        self.min_leaf = min_leaf
        self.prune = prune
        self.subtree_raising = subtree_raising
        self.categorical_features = categorical_features

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grows and prunes the tree. A row of weight 2 counts as two, so weights should average about 1."""
        settings = self._settings()
        y = validate_data(self, y=y)
        X = check_features(self, X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
            used = np.flatnonzero(weights)
            if not len(used):
                raise UserError("Every sample weight is zero, so there is nothing to learn from.")
            X, classes, weights = X[used], classes[used], weights[used]
        features = prepare_features(X, nominal_mask(self.categorical_features, X.shape[1]))
        self.tree_ = Forest.of([fit_tree(features, classes, len(self.classes_), settings, weights)])
        self.n_leaves_ = int((self.tree_.arrays["feature"] == LEAF).sum())
        return self

    def predict_proba(self, X: Any) -> Array:
        """The class frequencies of each row's leaf, n × n_classes."""
        check_is_fitted(self)
        return self.tree_.probabilities(check_features(self, X, reset=False), len(self.classes_))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row, the first on ties."""
        check_is_fitted(self)
        return self.classes_[self.tree_.winners(check_features(self, X, reset=False))[:, 0]]

    def _settings(self) -> TreeSettings:
        self._validate_params()
        return TreeSettings(
            float(self.confidence), float(self.min_leaf), bool(self.prune), bool(self.subtree_raising)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags
