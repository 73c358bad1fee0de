"""Trying many candidates on one fold, in the order that lets each reuse the work of those before it."""

from dataclasses import dataclass, field
from itertools import groupby
from numbers import Real
from typing import Any

from sklearn.base import clone

from labelweave.core.arrays import Array, Matrix, blocks, dense
from labelweave.core.base import MultiLabelClassifier
from labelweave.core.errors import Cancelled, UserError
from labelweave.core.metrics import score_all, scores_of
from labelweave.core.runner import check_cancelled, use_runner
from labelweave.core.tuning.reuse import ReusingRunner
from labelweave.core.tuning.spaces import Candidate, entry_for

# For each method, the settings that vary slowest because shared work depends on them, and those that vary
# fastest because they cost little. All others come between.
_SLOW_AND_FAST: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "LLSF": (("fit_intercept",), ("eta",)),
    "IFTWLE": (("expert",), ("delta", "eta", "reference", "kernel", "radius")),
    "LEMLL": (("kernel", "width", "alpha"), ("n_neighbors", "beta", "gamma", "epsilon")),
    "CCkEL": ((), ("lambda1", "lambda2")),
    "MLkNN": ((), ("k", "smoothing")),
    "MLTSVM": (("kernel", "gamma"), ("c", "rule")),
    "ACkEL": (("gamma",), ("beta", "C")),
}


@dataclass(frozen=True)
class Fold:
    """The two sides of a split, after feature steps that were fitted on its training side."""

    X: Matrix
    Y: Array
    X_test: Matrix
    Y_test: Array
    categorical_features: list[int] = field(default_factory=list)


def plan_walks(estimator: Any, candidates: list[Candidate], most: int) -> list[list[int]]:
    """The numbers of the candidates, in the order to try them, cut into `most` walks or fewer.

    No cut parts candidates that differ only in cheap settings, so cuts change no warm start and no score.
    """
    slow, fast = entry_for(estimator, _SLOW_AND_FAST) or ((), ())
    names = list(candidates[0])
    outer = [name for name in slow if name in names] + [n for n in names if n not in (*slow, *fast)]
    inner = [name for name in fast if name in names]

    def place(number: int, among: list[str]) -> list[tuple[Any, ...]]:
        return [_place(candidates[number][name]) for name in among]

    order = sorted(range(len(candidates)), key=lambda number: place(number, outer + inner))
    families = [list(family) for _, family in groupby(order, lambda number: place(number, outer))]
    cuts = blocks(len(families), -(-len(families) // most))
    return [[number for family in families[cut] for number in family] for cut in cuts]


def walk(estimator: Any, candidates: list[Candidate], fold: Fold) -> list[dict[str, float] | str]:
    """The eight metrics of each candidate in turn, or the reason that it failed."""
    found: list[dict[str, float] | str] = []
    path = _Path(estimator)
    with use_runner(ReusingRunner()):
        for candidate in candidates:
            check_cancelled()
            try:
                found.append(_score(path.fit(candidate, fold), fold))
            except Cancelled:
                raise
            except Exception as error:
                found.append(
                    str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
                )
                path = _Path(estimator)
    return found


class _Path:
    """Fits one candidate after another. While only `eta` changes, each fit starts from the last ones.

    Only for our own estimators: in a forest of scikit-learn's, `warm_start` means something else.
    """

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._starts_warm = isinstance(estimator, MultiLabelClassifier) and hasattr(estimator, "warm_start")
        self._fitted: Any = None
        self._others: Candidate | None = None
        self._steps: list[tuple[float, Array]] = []

    def fit(self, settings: Candidate, fold: Fold) -> Any:
        eta = settings.get("eta")
        on_path = self._starts_warm and isinstance(eta, (int, float))
        others = {name: value for name, value in settings.items() if name != "eta"} if on_path else None
        if on_path and others == self._others:
            self._fitted.warm_start, self._fitted.eta = True, eta
            self._fitted.coef_ = self._weights_ahead(settings["eta"])
        else:
            self._fitted = clone(self._estimator).set_params(**clone(settings, safe=False))
            if fold.categorical_features and getattr(self._fitted, "categorical_features", ()) is None:
                self._fitted.set_params(categorical_features=fold.categorical_features)
            self._others, self._steps = others, []
        ours = isinstance(self._fitted, MultiLabelClassifier)
        self._fitted.fit(fold.X, fold.Y if ours else fold.Y.astype(int))
        if on_path:
            self._steps = [*self._steps[-1:], (settings["eta"], self._fitted.coef_)]
        return self._fitted

    def _weights_ahead(self, eta: float) -> Array:
        """Weights are linear in eta for as long as none of them comes into use or goes out of it."""
        (earlier_eta, earlier), (last_eta, last) = self._steps[0], self._steps[-1]
        if earlier_eta == last_eta:
            return last
        ahead = last + (last - earlier) * ((eta - last_eta) / (last_eta - earlier_eta))
        return ahead * (ahead * last > 0)


def _place(value: Any) -> tuple[Any, ...]:
    # Numbers fall: a path of penalties runs from the sparsest model to the densest.
    return (1, -float(value)) if isinstance(value, Real) else (0, repr(value))


def _score(fitted: Any, fold: Fold) -> dict[str, float]:
    if isinstance(fitted, MultiLabelClassifier):
        prediction = fitted.predict_all(fold.X_test)
        return score_all(fold.Y_test, prediction.labels, prediction.scores)
    n, q = fold.Y_test.shape
    labels = dense(fitted.predict(fold.X_test)).reshape(n, q) > 0.5
    # With a single label, scikit-learn gives a column for each of its two values.
    return score_all(fold.Y_test, labels, scores_of(fitted, fold.X_test).reshape(n, -1)[:, -q:])
