"""The model, which is a fitted estimator with all that it needs to read new rows, and how one is fitted."""

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.copies import merge_groups
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.encoders.matrix import stack_rows
from labelweave.core.label_matrices import cell_values, keep_top, stack, take_labels
from labelweave.core.runner import running
from labelweave.core.stored import derived, stored
from labelweave.core.supervision import Supervision
from labelweave.data.answers import predict_rows
from labelweave.data.dataset import Dataset
from labelweave.data.explanations import FeatureWording
from labelweave.data.features.steps import FeatureSteps, View
from labelweave.data.label_descriptions import with_described_labels
from labelweave.data.options import DataOptions
from labelweave.data.predictor import BlockPredictor
from labelweave.data.ruled import Ruled
from labelweave.data.safeguards.copies import find_copies
from labelweave.data.safeguards.familiarity import Familiarity
from labelweave.data.safeguards.training_record import TrainingRecord
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import locate
from labelweave.data.score_columns import MOST_SCORE_COLUMNS

# More than a shortlist holds, since a row's features take room too.
_SHORTLIST_ROOM = 256


@stored("Model")
@dataclass(eq=False, repr=False)
class Model:
    """What `train` makes and `load_model` returns.

    Its methods take a path, a URL, a data frame, a `Dataset` or a `Block`. A model of numeric
    columns alone also takes an array or sparse matrix of them, in their order in the training file.

    Attributes
    ----------
    layout : Layout
        How the columns of the training file were read.
    steps : FeatureSteps
    estimator : fitted estimator
    label_names : list of str
    summary : dict
        Facts about the training, as JSON values.
    row_hashes : array of uint64
        One for each training row.
    record : TrainingRecord or None
        Finds the training rows, and their tags, again in a later export.
    familiarity : Familiarity or None
        Marks the rows that the model cannot read. A model of format 1 has neither.
    """

    layout: Layout
    steps: FeatureSteps
    estimator: Any
    label_names: list[str]
    summary: dict[str, Any]
    row_hashes: Array
    record: TrainingRecord | None = None
    familiarity: Familiarity | None = None

    def __repr__(self) -> str:
        return f"<Model {type(self.estimator).__name__}: {len(self.label_names):,} labels>"

    @property
    def id_name(self) -> str | None:
        return self.layout.id_name

    @property
    def feature_names(self) -> list[str]:
        return self.steps.feature_names

    @property
    def options(self) -> DataOptions:
        return DataOptions.of(self.layout.options)

    @property
    def shortlists_labels(self) -> bool:
        """Whether it scores only a shortlist for each row, so that its predictions are sparse."""
        return bool(getattr(self.estimator, "shortlists_labels", False))

    def scores_per_row(self, written: bool = False) -> int:
        """About how many scores a row takes, to size blocks by. They may be more once they are `written`."""
        q = len(self.label_names)
        is_sparse = self.shortlists_labels and not (written and q <= MOST_SCORE_COLUMNS)
        return min(q, _SHORTLIST_ROOM) if is_sparse else q

    def training_counts(self, names: list[str]) -> Array:
        """How many training rows had each of these labels."""
        return np.append(self.summary["label_counts"], 0)[self._columns_of(names)]

    def predict(
        self,
        data: Any,
        scores: bool = False,
        *,
        explain: bool = False,
        top: int | None = None,
        doubt: bool = False,
        **options: Any,
    ) -> Any:
        """A row for each row of `data`: its id, `labels` as a list, `review`, and any `scores`.

        `options` are those of `DataOptions`. The result has the index of `data`, if that is a data frame.
        A dict of columns gives a dict, and a list of dicts a list. `explain` adds the `doubtful` labels and
        the reasons, `because`. `top` adds that many `top_labels`, with their `top_scores`. `doubt` adds
        that column to a data frame; a dict always has it.
        """
        return predict_rows(self, data, scores, explain, top, doubt, options)

    def save(self, path: Any) -> None:
        """Writes the model to a path or URL, for `load_model` and the commands."""
        from labelweave.data.model_file import save_model

        save_model(self, path)

    def predict_all(self, data: Any) -> Prediction:
        """Labels, scores and review flags as arrays, or as sparse matrices if it `shortlists_labels`.

        For a `Dataset` they have the columns of its `Y`: labels that the model lacks are off and rank last.
        """
        predictor = BlockPredictor(self)
        whole = Prediction.joined([predictor.predict(block.features)[1] for block in predictor.read(data)])
        if not isinstance(data, Dataset) or not data.label_names or data.label_names == self.label_names:
            return whole
        columns = self._columns_of(data.label_names)
        lowest = min(0.0, np.nextafter(cell_values(whole.scores).min(initial=1), -np.inf))
        return replace(
            whole,
            labels=take_labels(whole.labels, columns),
            scores=take_labels(whole.scores, columns, lowest),
            doubtful=take_labels(whole.doubtful, columns),
        )

    def predict_top_k(self, data: Any, k: int = 5) -> Matrix:
        """A CSR matrix with the scores of each row's k best labels. Its columns follow `label_names`."""
        predictor = BlockPredictor(self)
        return stack(
            [keep_top(predictor.predict(block.features)[1].scores, k) for block in predictor.read(data)]
        )

    def transform(self, data: Any) -> Matrix:
        """The matrix that the estimator takes."""
        parts = [self.steps.transform(block.features) for block in BlockPredictor(self).read(data)]
        return parts[0] if len(parts) == 1 else stack_rows(parts)

    def _columns_of(self, names: list[str]) -> list[int]:
        """Where the model has each of these labels, or -1."""
        return [-1 if at is None else at for at in locate(names, self.label_names)]

    @derived
    def feature_wording(self) -> FeatureWording:
        return FeatureWording(self.steps.describe(), self.layout.named("text"))


def feature_view(estimator: Any) -> View:
    return getattr(estimator, "feature_view", "scaled")


def fit_model(
    dataset: Dataset, estimator: Any, prepared: tuple[FeatureSteps, Matrix] | None = None, **extras: Any
) -> Model:
    """Fits the feature steps, unless they come `prepared`, and then `estimator` itself, with any `extras`."""
    dataset = with_described_labels(dataset, estimator)
    supervision, method = dataset.supervision(), type(estimator).__name__.lower()
    supervision.check(estimator)
    steps, X = prepared or prepare_features(dataset, feature_view(estimator))
    if categories := steps.categorical_features:
        takers = [name for name in estimator.get_params() if name.endswith("categorical_features")]
        # The shortest parameter name is the outermost estimator's, which passes them on to its parts.
        estimator.set_params(**dict.fromkeys(sorted(takers, key=len)[:1], categories))
    found = {}
    if isinstance(estimator, MultiLabelClassifier):
        if has_fit_parameter(estimator, "groups"):
            extras["groups"] = merge_groups(dataset.groups, find_copies(dataset))
        if has_fit_parameter(estimator, "label_names"):
            extras["label_names"] = dataset.label_names
        found = supervision.fit(estimator, X, **extras).training_summary()
        if isinstance(lent := getattr(estimator, "encoder", None), Encoder):
            # Only an expert may hold the encoder, or the file would carry it even where it was dropped.
            estimator.set_params(encoder=lent.source)
        elif isinstance(lent, PathLike):
            estimator.set_params(encoder=fspath(lent))
    else:
        with running() as runner:
            seconds = 1e-7 * stored_values(X) * len(dataset.label_names)
            estimator = runner.submit(
                "fit", Supervision.fit, supervision, estimator, X, seconds=seconds
            ).result()
        estimator = Ruled.of(estimator, supervision.rules) if supervision.rules else estimator
    summary = {
        "method": method,
        "rows": len(dataset),
        "features": X.shape[1],
        "labels": len(dataset.label_names),
        "label_counts": dataset.labels.counts().tolist(),
        **found,
    }
    if dataset.labels.unknown is not None:
        summary["known_counts"] = dataset.labels.known_counts().tolist()
    familiarity = Familiarity.of(dataset.features, dataset.labels.matrix)
    return Model(
        dataset.layout,
        steps,
        estimator,
        dataset.label_names,
        summary,
        dataset.row_hashes(),
        familiarity=familiarity,
    )


def prepare_features(dataset: Dataset, view: View) -> tuple[FeatureSteps, Matrix]:
    """Feature steps fitted on these rows, and the rows' matrix."""
    steps = FeatureSteps(view)
    return steps, steps.fit_transform(dataset.features)
