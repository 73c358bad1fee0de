"""Trying many candidates on one fold, in the order that lets each reuse the work of those before it."""

from dataclasses import dataclass, field
from itertools import groupby
from numbers import Real
from typing import Any

from sklearn.base import clone

from labelweave.core.arrays import Array, Matrix, blocks, dense
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.errors import Cancelled, explain
from labelweave.core.linear.llsf import LLSF
from labelweave.core.linear.path import PenaltyPath
from labelweave.core.metrics import score_all, score_with_top_k, scores_of
from labelweave.core.rules import Rules
from labelweave.core.runner import check_cancelled, use_runner
from labelweave.core.supervision import Supervision
from labelweave.core.tuning.reuse import ReusingRunner
from labelweave.core.tuning.spaces import Candidate, entry_for

# For each method, the settings that vary slowest because shared work depends on them, and those that vary
# fastest because they cost little. All others come between.
_SLOW_AND_FAST: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "LLSF": (("fit_intercept", "ridge", "tol", "max_iter", "labels_per_task"), ("eta",)),
    "IFTWLE": (("expert",), ("delta", "eta", "reference", "kernel", "radius")),
    "LEMLL": (("kernel", "width", "alpha"), ("n_neighbors", "beta", "gamma", "epsilon")),
    "CCkEL": ((), ("lambda1", "lambda2")),
    "MLkNN": ((), ("k", "smoothing")),
    "MLTSVM": (("kernel", "gamma"), ("c", "rule")),
    "ACkEL": (("gamma",), ("beta", "C")),
}


@dataclass(frozen=True)
class Fold:
    """The two sides of a split, after feature steps that were fitted on its training side.

    NaN in `Y` and `Y_test` marks unknown cells.
    """

    X: Matrix
    Y: Matrix
    X_test: Matrix
    Y_test: Matrix
    categorical_features: list[int] = field(default_factory=list)
    weights: Array | None = None
    rules: Rules | None = None
    # The labels' inverse propensities, if the metrics at k are wanted.
    label_weights: Array | None = None


def plan_walks(estimator: Any, candidates: list[Candidate], most: int) -> list[list[int]]:
    """Orders the candidates and cuts them into at most `most` *walks*: lists that one task tries in turn.

    Candidates that differ only in cheap settings stay in one walk, so `most` changes no warm start or score.
    """
    slow, fast = entry_for(estimator, _SLOW_AND_FAST) or ((), ())
    names = list(candidates[0])
    outer = [name for name in slow if name in names] + [n for n in names if n not in (*slow, *fast)]
    inner = [name for name in fast if name in names]

    def sort_keys(number: int, among: list[str]) -> list[tuple[Any, ...]]:
        return [_sort_key(candidates[number][name]) for name in among]

    order = sorted(range(len(candidates)), key=lambda number: sort_keys(number, outer + inner))
    families = [list(family) for _, family in groupby(order, lambda number: sort_keys(number, outer))]
    cuts = blocks(len(families), -(-len(families) // most))
    return [[number for family in families[cut] for number in family] for cut in cuts]


def walk(estimator: Any, candidates: list[Candidate], fold: Fold) -> list[dict[str, float] | str]:
    """The metrics of each candidate in turn, or the reason that it failed."""
    found: list[dict[str, float] | str] = []
    fitter = _Fitter(estimator, fold)
    with use_runner(ReusingRunner()):
        for candidate in candidates:
            check_cancelled()
            try:
                found.append(_score(fitter.fit(candidate), fold))
            except Cancelled:
                raise
            except Exception as error:
                found.append(explain(error))
    return found


class _Fitter:
    """Fits one candidate after another. LLSF fits that differ only in penalties warm-start each other."""

    def __init__(self, estimator: Any, fold: Fold) -> None:
        self._estimator, self._fold = estimator, fold
        self._path: PenaltyPath | None = None
        self._others: Candidate = {}

    def fit(self, settings: Candidate) -> Any:
        fold = self._fold
        if type(self._estimator) is not LLSF:
            return Supervision(fold.Y, fold.weights, fold.rules).fit(self._model(settings), fold.X)
        others = dict(settings)
        delta, eta = others.pop("delta", self._estimator.delta), others.pop("eta", self._estimator.eta)
        if self._path is None or others != self._others:
            self._path, self._others = PenaltyPath(self._model(others), fold.X, fold.Y), others
        model = self._path.fit(delta, eta)
        if fold.rules:
            model.rules_ = fold.rules
        return model

    def _model(self, settings: Candidate) -> Any:
        model = clone(self._estimator).set_params(**clone(settings, safe=False))
        if self._fold.categorical_features and getattr(model, "categorical_features", ()) is None:
            model.set_params(categorical_features=self._fold.categorical_features)
        return model


def _sort_key(value: Any) -> tuple[Any, ...]:
    # Numbers sort downwards, since a path of penalties runs from the sparsest model to the densest.
    return (1, -float(value)) if isinstance(value, Real) else (0, repr(value))


def _score(fitted: Any, fold: Fold) -> dict[str, float]:
    if isinstance(fitted, MultiLabelClassifier):
        prediction = fitted.predict_all(fold.X_test)
        labels, scores = prediction.labels, prediction.scores
    else:
        n, q = fold.Y_test.shape
        labels = dense(fitted.predict(fold.X_test)).reshape(n, q) > 0.5
        # With a single label, scikit-learn gives a column for each of its two values.
        scores = scores_of(fitted, fold.X_test).reshape(n, -1)[:, -q:]
    if fold.label_weights is None:
        return score_all(fold.Y_test, labels, scores)
    return score_with_top_k(fold.Y_test, labels, scores, fold.label_weights)
