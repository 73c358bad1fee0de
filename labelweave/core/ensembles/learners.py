"""What an ensemble needs from its base classifier, supplied by `C45` or by any scikit-learn classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils import get_tags

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.memory import require_memory
from labelweave.core.parallel.seeds import stream
from labelweave.core.stored import stored
from labelweave.core.trees.features import SortedFeatures, prepare_features
from labelweave.core.trees.forest import Forest, LeafPredictions, Tree
from labelweave.core.trees.induction import TreeSettings, fit_tree

# Ordering tied votes weighs a leaf by its rows. Another classifier's probabilities count as this many.
_ROWS_BEHIND_PROBABILITIES = 100


class Subproblem(NamedTuple):
    """One single-label training problem that an ensemble poses on its rows."""

    identity: tuple[int | str, ...]  # selects its random stream
    classes: Array  # 0 … n_classes − 1 for each row
    n_classes: int
    weights: Array | None = None  # how often each row is in the sample
    extra: Array | None = None  # more features, 0/1
    usable: Sequence[int] | Array = ()  # the columns of `extra` that this model sees


class FittedModels(Protocol):
    """An ensemble's fitted models, which predict together. `Forest` documents the methods."""

    def winners(self, X: Matrix) -> Array: ...

    def leaf_predictions(self, X: Matrix) -> LeafPredictions: ...

    def probabilities(self, X: Matrix, n_classes: int) -> Array: ...

    def positive_sums(
        self, X: Matrix, targets: Array, width: int, extra: Array | None = None, chained: bool = False
    ) -> Array: ...

    def seconds_per_row(self) -> float: ...


class Learner(Protocol):
    def prepare(self, X: Matrix, n_extra: int) -> Any:
        """The features in the form that all models on these rows share, with room for `n_extra` more."""

    def fit(self, prepared: Any, problem: Subproblem) -> Any: ...

    def join(self, models: list[Any]) -> FittedModels: ...

    def seconds(self, X: Matrix) -> float:
        """A rough cost of one model on all of `X`."""


@dataclass(frozen=True, eq=False)
class TreeLearner:
    settings: TreeSettings
    nominal: Array

    def prepare(self, X: Matrix, n_extra: int) -> SortedFeatures:
        return prepare_features(X, self.nominal, n_extra)

    def fit(self, prepared: SortedFeatures, problem: Subproblem) -> Tree:
        _, classes, n_classes, weights, extra, usable = problem
        return fit_tree(prepared, classes, n_classes, self.settings, weights, extra, usable)

    def join(self, models: list[Tree]) -> Forest:
        return Forest.of(models)

    def seconds(self, X: Matrix) -> float:
        return 1e-4 + 2e-9 * stored_values(X) * float(np.log2(X.shape[0] + 1))


@dataclass(frozen=True, eq=False)
class ClassifierLearner:
    estimator: Any
    seed: int

    def prepare(self, X: Matrix, n_extra: int) -> Matrix:
        return _dense_if_needed(self.estimator, X)

    def fit(self, prepared: Matrix, problem: Subproblem) -> "Member":
        X, classes = prepared, problem.classes.astype(np.int64)
        usable = np.array(problem.usable, dtype=np.int64)
        rows: Any = slice(None)
        if problem.weights is not None:
            rows = np.repeat(np.arange(len(classes)), problem.weights)
            X, classes = X[rows], classes[rows]
        present = np.unique(classes)
        if len(present) == 1:
            return Member(None, present, usable)
        estimator = clone(self.estimator)
        unseeded = [
            name
            for name, value in estimator.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        if unseeded:
            seed = int(stream(self.seed, "estimator", *problem.identity).integers(2**31 - 1))
            estimator.set_params(**dict.fromkeys(unseeded, seed))
        extra = None if problem.extra is None else problem.extra[rows]
        # Some classifiers insist on classes numbered without gaps.
        estimator.fit(_with_extra_columns(X, extra, usable), np.searchsorted(present, classes))
        return Member(estimator, present, usable)

    def join(self, models: list["Member"]) -> "Members":
        return Members(models)

    def seconds(self, X: Matrix) -> float:
        return 2e-3 + 3e-8 * stored_values(X) * float(np.log2(X.shape[0] + 1))


@stored("EnsembleMember")
@dataclass
class Member:
    """A fitted classifier of the user's, or None where its sample had one class."""

    estimator: Any
    classes: Array
    usable: Array

    def winners(self, X: Matrix) -> Array:
        if self.estimator is None:
            return self.classes.repeat(X.shape[0])
        return self.classes[np.ravel(self.estimator.predict(X)).astype(np.int64)]

    def probabilities(self, X: Matrix, extra: Array | None = None) -> Array:
        """One column for each of `classes`. Without `predict_proba`, they come from margins or decisions."""
        if self.estimator is None:
            return np.ones((X.shape[0], 1))
        X = _with_extra_columns(X, extra, self.usable)
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(X)
        if len(self.classes) == 2 and hasattr(self.estimator, "decision_function"):
            return expit(np.outer(self.estimator.decision_function(X), [-1, 1]))
        return (self.winners(X)[:, None] == self.classes).astype(float)


@stored("EnsembleMembers")
@dataclass
class Members:
    members: list[Member]

    def winners(self, X: Matrix) -> Array:
        X = self._dense_if_needed(X)
        return np.column_stack([member.winners(X) for member in self.members]).astype(np.uint32)

    def leaf_predictions(self, X: Matrix) -> LeafPredictions:
        """Presents each member's probabilities for a row as if they were the class weights of a leaf."""
        X, n = self._dense_if_needed(X), X.shape[0]
        weights = np.hstack([member.probabilities(X) for member in self.members]).astype(float).ravel()
        classes = np.tile(np.concatenate([member.classes for member in self.members]).astype(np.uint32), n)
        sizes = np.tile([len(member.classes) for member in self.members], n).astype(np.uint32)
        stops, leaves = sizes.cumsum(dtype=np.uint32), np.arange(len(sizes), dtype=np.uint32).reshape(n, -1)
        weights *= _ROWS_BEHIND_PROBABILITIES
        return LeafPredictions(self.winners(X), leaves, stops - sizes, stops, classes, weights)

    def probabilities(self, X: Matrix, n_classes: int) -> Array:
        probabilities = np.zeros((X.shape[0], n_classes))
        probabilities[:, self.members[0].classes] = self.members[0].probabilities(self._dense_if_needed(X))
        return probabilities

    def positive_sums(
        self, X: Matrix, targets: Array, width: int, extra: Array | None = None, chained: bool = False
    ) -> Array:
        X = self._dense_if_needed(X)
        sums, decisions = np.zeros((X.shape[0], width)), np.zeros((X.shape[0], width), np.uint8)
        for member, target in zip(self.members, targets, strict=True):
            positive = member.probabilities(X, decisions if chained else extra) @ (member.classes == 1)
            sums[:, target] += positive
            decisions[:, target] = positive >= 0.5
        return sums

    def seconds_per_row(self) -> float:
        return 2e-6 * len(self.members)

    def _dense_if_needed(self, X: Matrix) -> Matrix:
        fitted = next((member.estimator for member in self.members if member.estimator is not None), None)
        return X if fitted is None else _dense_if_needed(fitted, X)


def accepts(estimator: Any, kind: str) -> bool:
    """Whether the estimator's scikit-learn tags promise `sparse` or `allow_nan` input."""
    return hasattr(estimator, "__sklearn_tags__") and getattr(get_tags(estimator).input_tags, kind)


def _dense_if_needed(estimator: Any, X: Matrix) -> Matrix:
    if not sparse.issparse(X) or (accepts(estimator, "sparse") and not np.isnan(X.data).any()):
        return X
    what = f"A dense copy of the features for {type(estimator).__name__}"
    require_memory(
        8.0 * X.shape[0] * X.shape[1], what, "Use a classifier that takes sparse input, such as C45."
    )
    return X.toarray()


def _with_extra_columns(X: Matrix, extra: Array | None, usable: Array) -> Matrix:
    if extra is None or not len(usable):
        return X
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(extra[:, usable])], format="csr")
    return np.hstack([X, extra[:, usable]])
