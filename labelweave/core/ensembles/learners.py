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
from labelweave.core.trees.features import Features, prepare_features
from labelweave.core.trees.forest import Forest, Tree, Verdicts
from labelweave.core.trees.induction import TreeSettings, fit_tree

# How many rows the probabilities of a user's classifier count as, where a tree has a leaf's weight.
_ROWS_BEHIND_PROBABILITIES = 100


class Problem(NamedTuple):
    """One single-label problem on the ensemble's rows."""

    identity: tuple[int | str, ...]  # names its random stream
    classes: Array  # 0 … n_classes − 1 for each row
    n_classes: int
    weights: Array | None = None  # how often each row is in the sample
    extra: Array | None = None  # more features, 0/1
    usable: Sequence[int] | Array = ()  # the columns of `extra` that this model sees


class Committee(Protocol):
    """Fitted models that predict together. `Forest` documents the methods."""

    def winners(self, X: Matrix) -> Array: ...

    def verdicts(self, X: Matrix) -> Verdicts: ...

    def probabilities(self, X: Matrix, n_classes: int) -> Array: ...

    def positive_sums(
        self, X: Matrix, targets: Array, width: int, extra: Array | None = None, chained: bool = False
    ) -> Array: ...

    def seconds_per_row(self) -> float: ...


class Learner(Protocol):
    def prepare(self, X: Matrix, n_extra: int) -> Any:
        """What all models on these rows share."""

    def fit(self, prepared: Any, problem: Problem) -> Any: ...

    def join(self, models: list[Any]) -> Committee: ...

    def seconds(self, X: Matrix) -> float:
        """A rough cost of one model on all of `X`."""


@dataclass(frozen=True, eq=False)
class TreeLearner:
    settings: TreeSettings
    nominal: Array

    def prepare(self, X: Matrix, n_extra: int) -> Features:
        return prepare_features(X, self.nominal, n_extra)

    def fit(self, prepared: Features, problem: Problem) -> Tree:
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
        return _suited(self.estimator, X)

    def fit(self, prepared: Matrix, problem: Problem) -> "Member":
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
        estimator.fit(_widened(X, extra, usable), np.searchsorted(present, classes))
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
        """One column for each of `classes`. Without `predict_proba`, a stand-in that keeps the decision."""
        if self.estimator is None:
            return np.ones((X.shape[0], 1))
        X = _widened(X, extra, self.usable)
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
        X = self._suited(X)
        return np.column_stack([member.winners(X) for member in self.members]).astype(np.uint32)

    def verdicts(self, X: Matrix) -> Verdicts:
        """Each row has a leaf of its own in each member."""
        X, n = self._suited(X), X.shape[0]
        weights = np.hstack([member.probabilities(X) for member in self.members]).astype(float).ravel()
        classes = np.tile(np.concatenate([member.classes for member in self.members]).astype(np.uint32), n)
        sizes = np.tile([len(member.classes) for member in self.members], n).astype(np.uint32)
        stops, leaves = sizes.cumsum(dtype=np.uint32), np.arange(len(sizes), dtype=np.uint32).reshape(n, -1)
        weights *= _ROWS_BEHIND_PROBABILITIES
        return Verdicts(self.winners(X), leaves, stops - sizes, stops, classes, weights)

    def probabilities(self, X: Matrix, n_classes: int) -> Array:
        probabilities = np.zeros((X.shape[0], n_classes))
        probabilities[:, self.members[0].classes] = self.members[0].probabilities(self._suited(X))
        return probabilities

    def positive_sums(
        self, X: Matrix, targets: Array, width: int, extra: Array | None = None, chained: bool = False
    ) -> Array:
        X = self._suited(X)
        sums, decisions = np.zeros((X.shape[0], width)), np.zeros((X.shape[0], width), np.uint8)
        for member, target in zip(self.members, targets, strict=True):
            positive = member.probabilities(X, decisions if chained else extra) @ (member.classes == 1)
            sums[:, target] += positive
            decisions[:, target] = positive >= 0.5
        return sums

    def seconds_per_row(self) -> float:
        return 2e-6 * len(self.members)

    def _suited(self, X: Matrix) -> Matrix:
        fitted = next((member.estimator for member in self.members if member.estimator is not None), None)
        return X if fitted is None else _suited(fitted, X)


def accepts(estimator: Any, kind: str) -> bool:
    """Whether the estimator's scikit-learn tags promise `sparse` or `allow_nan` input."""
    return hasattr(estimator, "__sklearn_tags__") and getattr(get_tags(estimator).input_tags, kind)


def _suited(estimator: Any, X: Matrix) -> Matrix:
    if not sparse.issparse(X) or (accepts(estimator, "sparse") and not np.isnan(X.data).any()):
        return X
    what = f"A dense copy of the features for {type(estimator).__name__}"
    require_memory(
        8.0 * X.shape[0] * X.shape[1], what, "Use a classifier that takes sparse input, such as C45."
    )
    return X.toarray()


def _widened(X: Matrix, extra: Array | None, usable: Array) -> Matrix:
    if extra is None or not len(usable):
        return X
    if sparse.issparse(X):
        return sparse.hstack([X, sparse.csr_array(extra[:, usable])], format="csr")
    return np.hstack([X, extra[:, usable]])
