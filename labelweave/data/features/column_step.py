"""The feature step for numbers, dates and categories."""

from dataclasses import dataclass, replace
from typing import Any

from scipy import sparse

from labelweave.core.arrays import Matrix, stored_values
from labelweave.core.runner import Gathered, Handle, Runner
from labelweave.core.stored import stored
from labelweave.data.features.base import Feature, FeatureStep
from labelweave.data.features.categorical import ColumnEncoder
from labelweave.data.features.scaling import Scaler
from labelweave.data.features.typed import Features
from labelweave.data.features.views import ViewRules

_SECONDS_PER_VALUE = 3e-8


@stored("features.columns")
@dataclass(frozen=True, eq=False)
class ColumnStep(FeatureStep):
    """Encodes every column that is not free text, then fills gaps and scales if the view wants that."""

    block_name = "columns"
    encoder: ColumnEncoder
    scaler: Scaler | None

    @classmethod
    def suits(cls, features: Features) -> bool:
        return bool(features.names)

    @classmethod
    def fit(cls, features: Features, rules: ViewRules, runner: Runner) -> tuple[Handle[Any], Handle[Matrix]]:
        fitted = _submit(runner, _fit, features, rules=rules, has_text=bool(features.texts))
        return Gathered([fitted], _step_of), Gathered([fitted], _block_of)

    def transform(self, features: Features, runner: Runner) -> Handle[Matrix]:
        return _submit(runner, _transform, features, step=self)

    def describe(self) -> list[Feature]:
        return self.encoder.describe()


def _submit(runner: Runner, function: Any, features: Features, **keywords: Any) -> Handle[Any]:
    """Starts a task on the columns, without sending it the text."""
    seconds = _SECONDS_PER_VALUE * stored_values(features.values)
    return runner.submit(
        "prepare columns", function, replace(features, texts={}), seconds=seconds, **keywords
    )


def _fit(features: Features, rules: ViewRules, has_text: bool) -> tuple[ColumnStep, Matrix]:
    fills_gaps = "dense" in rules.scalers or (rules.balances_text and has_text)
    encoder = ColumnEncoder(one_hot=rules.one_hot, mark_gaps=fills_gaps).fit(features)
    X, scaler = encoder.transform(features), None
    storage = "mostly zeros" if encoder.is_sparse else "dense"
    fit_scaler = rules.scalers.get("sparse file" if sparse.issparse(features.values) else storage)
    if X.shape[1] and rules.balances_text and (has_text or encoder.is_too_wide):
        scaler = Scaler.beside_text(X, encoder.is_category, encoder.is_sparse)
    elif X.shape[1] and fit_scaler:
        scaler = fit_scaler(X)
    return ColumnStep(encoder, scaler), X if scaler is None else scaler.transform(X)


def _transform(features: Features, step: ColumnStep) -> Matrix:
    X = step.encoder.transform(features)
    return X if step.scaler is None else step.scaler.transform(X)


def _step_of(fitted: list[tuple[ColumnStep, Matrix]]) -> ColumnStep:
    return fitted[0][0]


def _block_of(fitted: list[tuple[ColumnStep, Matrix]]) -> Matrix:
    return fitted[0][1]
