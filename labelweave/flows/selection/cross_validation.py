"""Cross-validation: splitting a data set, fitting a model on one side, and scoring it on the other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from labelweave.core.arrays import Array
from labelweave.core.base import Prediction
from labelweave.core.errors import UserError
from labelweave.core.folds import Split, split_rows
from labelweave.core.metrics import inverse_propensities, score_with_top_k
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model, fit_model
from labelweave.data.ruled import own_estimator
from labelweave.data.safeguards.copies import find_copies
from labelweave.data.schema.names import locate

Fit = Callable[[Dataset, Any], Model]


@dataclass(frozen=True)
class Scored:
    """A fitted model with its prediction and metrics on test rows."""

    model: Model
    prediction: Prediction
    metrics: dict[str, float]


def score_split(dataset: Dataset, split: Split, estimator: Any, fit: Fit = fit_model) -> Scored:
    """Fit the feature steps and a copy of `estimator` on the training rows, and score the test rows."""
    return fit_and_score(dataset.take(split.train), dataset.take(split.test), estimator, fit)


def fit_and_score(training: Dataset, test: Dataset, estimator: Any, fit: Fit = fit_model) -> Scored:
    return score_model(fit(training, copy_to_score(estimator, test.label_names)), test)


def copy_to_score(estimator: Any, names: list[str]) -> Any:
    """An unfitted copy that describes only these labels, since it would learn any other that it describes."""
    estimator = clone(estimator)
    if descriptions := getattr(estimator, "label_descriptions", None):
        listed = list(descriptions)
        kept = [listed[at] for at in locate(names, listed) if at is not None]
        estimator.set_params(label_descriptions={name: descriptions[name] for name in kept})
    return estimator


def score_model(model: Model, test: Dataset) -> Scored:
    prediction = model.predict_all(test)
    metrics = score_with_top_k(test.truth, prediction.labels, prediction.scores, label_weights(model, test))
    return Scored(model, prediction, metrics)


def label_weights(model: Model, test: Dataset) -> Array:
    """The inverse propensities of the test rows' labels, by how common they were in training."""
    return inverse_propensities(model.training_counts(test.label_names), model.summary["rows"])


def unfitted_copy(model: Model) -> Any:
    """An unfitted copy of a model's estimator, less the positions of categories, which may change.

    It is lent the model's own encoder, so that none has to be found or downloaded.
    """
    estimator = clone(own_estimator(model.estimator))
    if encoder := getattr(model.estimator, "frozen_encoder_", None):
        estimator.set_params(encoder=encoder)
    filled_in = [name for name in estimator.get_params() if name.endswith("categorical_features")]
    return estimator.set_params(**dict.fromkeys(filled_in))


def splits_of(
    dataset: Dataset, folds: int, repeats: int, seed: int, split_copies: bool = False
) -> list[Split]:
    """The folds of a data set. Copies of a row stay on one side, unless a paper's protocol says otherwise."""
    check_repeats(dataset.times is not None, repeats)
    with running() as runner:
        copies = None if split_copies else find_copies(dataset)
        arguments = dataset.labels.matrix, folds, repeats, seed, dataset.groups, dataset.times, copies
        return runner.submit("folds", split_rows, *arguments).result()


def check_repeats(by_time: bool, repeats: int) -> None:
    if by_time and repeats > 1:
        raise UserError("Folds by time leave nothing to chance, so they cannot be repeated. Drop --repeats.")


def describe_folds(dataset: Dataset, folds: int, repeats: int) -> str:
    rules = {"keeping groups whole": dataset.groups, "testing on later rows": dataset.times}
    manner = (
        " and ".join(rule for rule, column in rules.items() if column is not None) or "stratified by label"
    )
    return f"{folds}-fold cross-validation, {manner}" + (f", {repeats} times" if repeats > 1 else "")


def split_name(split: Split, repeats: int = 1) -> str:
    fold = f"fold {split.fold + 1}"
    return f"repeat {split.repeat + 1} · {fold}" if repeats > 1 else fold
