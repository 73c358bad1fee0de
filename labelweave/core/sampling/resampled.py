"""A sampler and a classifier as one estimator, so that only training rows are ever resampled."""

from typing import Any

from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils._param_validation import HasMethods, StrOptions

from labelweave.core.arrays import Array, Matrix, dense, stored_values
from labelweave.core.base import FeatureView, MultiLabelClassifier, Prediction
from labelweave.core.methods import make_estimator
from labelweave.core.metrics import scores_of
from labelweave.core.parallel.seeds import resolve_seed
from labelweave.core.runner import Runner
from labelweave.core.sampling.mlros import MLROS
from labelweave.core.sampling.mlrus import MLRUS
from labelweave.core.sampling.mlsmote import MLSMOTE
from labelweave.core.stored import stored

SAMPLERS = {"mlros": MLROS, "mlrus": MLRUS, "mlsmote": MLSMOTE}


@stored("Resampled")
class Resampled(MultiLabelClassifier):
    """Resamples the training rows, then fits a multi-label estimator on them.

    Parameters
    ----------
    sampler : {"mlros", "mlrus", "mlsmote"} or an object with `fit_resample`, default="mlros"
    estimator : multi-label estimator, default=None
        None is `BinaryRelevance` over `C45`.
    categorical_features : column numbers or a mask, default=None
    random_state : int, RandomState or None, default=None
        These two are handed to the sampler and the estimator, where they take one and have none set.
    n_jobs : int or None, default=None

    Attributes
    ----------
    estimator_ : the fitted estimator
    n_rows_, n_resampled_rows_ : int
    """

    _parameter_constraints: dict[str, Any] = {
        **MultiLabelClassifier._parameter_constraints,
        "sampler": [StrOptions(set(SAMPLERS)), HasMethods("fit_resample")],
        "estimator": [HasMethods(["fit", "predict"]), None],
        "categorical_features": ["array-like", None],
    }

    def __init__(
        self,
        sampler: Any = "mlros",
        estimator: Any = None,
        *,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.sampler = sampler
        self.estimator = estimator
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> Any:
        """As in scikit-learn. `sampler__share`, `estimator__…` and the like also reach the default parts."""
        nested = {name: params.pop(name) for name in list(params) if "__" in name}
        super().set_params(**params)
        if any(name.startswith("sampler__") for name in nested):
            self._validate_params()
            self.sampler = self._sampler()
        if any(name.startswith("estimator__") for name in nested):
            self.estimator = self._estimator()
        return super().set_params(**nested)

    @property
    def feature_view(self) -> FeatureView:
        return getattr(self._estimator(), "feature_view", "scaled")

    @property
    def _scores_are_probabilities(self) -> bool:  # type: ignore[override]
        return hasattr(self._estimator(), "predict_proba")

    @property
    def _accepts_missing(self) -> bool:  # type: ignore[override]
        return get_tags(self._estimator()).input_tags.allow_nan

    def linear_view(self, X: Any) -> tuple[Matrix, Matrix] | None:
        X = self._check(X)
        return self.estimator_.linear_view(X) if isinstance(self.estimator_, MultiLabelClassifier) else None

    @property
    def shortlists_labels(self) -> bool:
        return bool(getattr(getattr(self, "estimator_", None), "shortlists_labels", False))

    def training_summary(self) -> dict[str, Any]:
        inner: dict[str, Any] = getattr(self.estimator_, "training_summary", dict)()
        note = f"Resampling turned {self.n_rows_:,} training rows into {self.n_resampled_rows_:,}."
        return {**inner, "notes": [note, *inner.get("notes", [])]}

    def _fit(self, X: Matrix, Y: Array, runner: Runner) -> None:
        seed = resolve_seed(self.random_state)
        sampler = self._configured_clone(self._sampler(), seed)
        self.n_rows_ = len(Y)
        X, Y = runner.submit("resample", _resample, sampler, X, Y, seconds=2e-8 * stored_values(X)).result()
        self.n_resampled_rows_ = len(Y)
        estimator = self._configured_clone(self._estimator(), seed)
        if isinstance(estimator, MultiLabelClassifier):
            self.estimator_ = estimator.fit(X, Y)
        else:
            self.estimator_ = runner.submit("fit", _fit_foreign, estimator, X, Y, seconds=1.0).result()

    def _scores(self, X: Matrix, runner: Runner) -> Array:
        if self.shortlists_labels:
            return self.estimator_.predict_all(X).scores
        scores = scores_of(self.estimator_, X).reshape(X.shape[0], -1)
        # With a single label, scikit-learn gives a column for each of its two values.
        return scores[:, -self.n_labels_ :].astype(float, copy=False)

    def _threshold(self) -> float | Array:
        if isinstance(self.estimator_, MultiLabelClassifier):
            return self.estimator_._threshold()
        has_margins = hasattr(self.estimator_, "decision_function") and not self._scores_are_probabilities
        return 0.0 if has_margins else 0.5

    def _predict(self, X: Matrix, runner: Runner) -> Prediction:
        if isinstance(self.estimator_, MultiLabelClassifier):
            return self.estimator_.predict_all(X)
        on = dense(self.estimator_.predict(X)).reshape(X.shape[0], -1) == 1
        return self._prediction(on, self._scores(X, runner))

    def _sampler(self) -> Any:
        return SAMPLERS[self.sampler]() if isinstance(self.sampler, str) else self.sampler

    def _estimator(self) -> Any:
        # A wrong `estimator` must reach parameter validation, which names it, though tags are read first.
        return self.estimator if hasattr(self.estimator, "fit") else make_estimator("br", seed=None)

    def _configured_clone(self, part: Any, seed: int) -> Any:
        part = clone(part)
        own = part.get_params(deep=False)
        shared = {"random_state": seed, "categorical_features": self.categorical_features}
        return part.set_params(**{name: value for name, value in shared.items() if own.get(name, 0) is None})


def _resample(sampler: Any, X: Matrix, Y: Array) -> tuple[Matrix, Array]:
    return clone(sampler).fit_resample(X, Y)


def _fit_foreign(estimator: Any, X: Matrix, Y: Array) -> Any:
    return clone(estimator).fit(X, Y.astype(int))
