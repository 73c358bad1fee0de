"""A fitted estimator together with everything needed to read new rows and name its answers."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils.validation import has_fit_parameter

from labelweave.core.arrays import Array, Matrix, dense, stored_values
from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.copies import merge_groups
from labelweave.core.errors import UserError
from labelweave.core.runner import running
from labelweave.core.stored import stored
from labelweave.data.dataset import Dataset
from labelweave.data.features.steps import FeatureSteps, View
from labelweave.data.features.typed import Features
from labelweave.data.io.blocks import Block, read_blocks
from labelweave.data.options import DataOptions
from labelweave.data.output import prediction_table
from labelweave.data.safeguards.copies import find_copies
from labelweave.data.safeguards.familiarity import Familiarity
from labelweave.data.safeguards.training_record import TrainingRecord
from labelweave.data.schema.layout import Layout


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

    def predict(self, data: Any, scores: bool = False, **options: Any) -> pd.DataFrame:
        """A row for each row of `data`: its id, `labels` as a list, `review`, and any `score_NAME` columns.

        `options` are those of `DataOptions`. The result has the index of `data`, if that is a data frame.
        """
        table = pa.concat_tables(
            prediction_table(block, self.label_names, self.predict_all(block), scores)
            for block in self._blocks(data, options)
        )
        frame = table.to_pandas().assign(labels=pd.Series(table["labels"].to_pylist(), dtype=object))
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def predict_all(self, data: Any) -> Prediction:
        """Labels, scores and review flags as arrays.

        For a `Dataset` they are as wide as its `Y`: labels that the model never saw are off and rank last.
        """
        parts = [self.predict_features(block.features)[1] for block in self._blocks(data)]
        whole = Prediction(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Prediction)))
        unseen = len(data.label_names) - len(self.label_names) if isinstance(data, Dataset) else 0
        if unseen <= 0:
            return whole
        padding = (0, 0), (0, unseen)
        lowest = min(0.0, np.nextafter(whole.scores.min(initial=1), -np.inf))
        return replace(
            whole,
            labels=np.pad(whole.labels, padding),
            scores=np.pad(whole.scores, padding, constant_values=lowest),
            doubtful=np.pad(whole.doubtful, padding),
        )

    def transform(self, data: Any) -> Matrix:
        """The matrix that the estimator takes."""
        parts = [self.steps.transform(block.features) for block in self._blocks(data)]
        if len(parts) == 1:
            return parts[0]
        return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)

    def predict_features(self, features: Features) -> tuple[Matrix, Prediction]:
        """The matrix that the estimator takes for these rows, and their prediction."""
        X = self.steps.transform(features)
        prediction = self._predict_matrix(X)
        return X, self.familiarity.mark(prediction, features) if self.familiarity else prediction

    def _predict_matrix(self, X: Matrix) -> Prediction:
        if not X.shape[0]:
            nothing = np.zeros((0, len(self.label_names)))
            return Prediction.from_margins(nothing.astype(np.uint8), nothing, nothing)
        if isinstance(self.estimator, MultiLabelClassifier):
            return self.estimator.predict_all(X)
        with running() as runner:
            return runner.submit("predict", _predict_foreign, self.estimator, X).result()

    def _blocks(self, data: Any, options: dict[str, Any] | None = None) -> Iterator[Block]:
        if isinstance(data, np.ndarray) or sparse.issparse(data):
            data = self._matrix_features(data)
        if isinstance(data, Block):
            yield data
        elif isinstance(data, (Dataset, Features)):
            yield self._whole_block(data)
        else:
            yield from read_blocks(data, self, options)

    def _whole_block(self, data: Dataset | Features) -> Block:
        features = data.features if isinstance(data, Dataset) else data
        if (features.names, features.kinds, list(features.texts)) != self.layout.features():
            raise UserError("This data set has other columns than the model. Read it with like=model.")
        if isinstance(data, Dataset) and data.id_name and data.ids is not None:
            return Block(0, data.id_name, data.ids, features, [])
        return Block.numbered(0, features)

    def _matrix_features(self, X: Any) -> Features:
        names, kinds, texts = self.layout.features()
        levels = dict(zip(self.steps.encoder.categories.tolist(), self.steps.encoder.levels, strict=True))
        if texts or "date" in kinds or any(sorted(found) != ["0", "1"] for found in levels.values()):
            raise UserError("This model reads text, dates or categories. Give it a data frame or a file.")
        if X.ndim != 2 or X.shape[1] != len(names):
            raise UserError(f"The model takes rows of {len(names)} numbers, and this has shape {X.shape}.")
        values = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, dtype=float)
        flags = values[:, list(levels)]
        flags = flags.data if sparse.issparse(flags) else flags
        if not np.isin(np.nan_to_num(flags), (0, 1)).all():
            raise UserError("A column that the training file declared as {0,1} holds another value.")
        return Features(names, kinds, values, {column: ["0", "1"] for column in levels}, {})


def feature_view(estimator: Any) -> View:
    return getattr(estimator, "feature_view", "scaled")


def fit_model(dataset: Dataset, estimator: Any) -> Model:
    """Fits the feature steps and then `estimator` itself, on these rows alone."""
    steps, X = prepare_features(dataset, feature_view(estimator))
    return fit_prepared(dataset, steps, X, estimator)


def prepare_features(dataset: Dataset, view: View) -> tuple[FeatureSteps, Matrix]:
    steps = FeatureSteps(view)
    return steps, steps.fit_transform(dataset.features)


def fit_prepared(dataset: Dataset, steps: FeatureSteps, X: Matrix, estimator: Any) -> Model:
    """The rest of `fit_model`, for those who fit several estimators on the same features."""
    if categories := steps.categorical_features:
        takers = [name for name in estimator.get_params() if name.endswith("categorical_features")]
        # The outermost takes them, and hands them on to its parts.
        estimator.set_params(**dict.fromkeys(sorted(takers, key=len)[:1], categories))
    found = {}
    if isinstance(estimator, MultiLabelClassifier):
        grouping = {}
        if has_fit_parameter(estimator, "groups"):
            grouping["groups"] = merge_groups(dataset.groups, find_copies(dataset))
        found = estimator.fit(X, dataset.Y, **grouping).training_summary()
    else:
        with running() as runner:
            seconds = 1e-7 * stored_values(X) * len(dataset.label_names)
            estimator = runner.submit("fit", _fit_foreign, estimator, X, dataset.Y, seconds=seconds).result()
    summary = {
        "method": type(estimator).__name__.lower(),
        "rows": len(dataset),
        "features": X.shape[1],
        "labels": len(dataset.label_names),
        "label_counts": dataset.Y.sum(axis=0).tolist(),
        **found,
    }
    familiarity = Familiarity.of(dataset.features, dataset.Y)
    return Model(
        dataset.layout,
        steps,
        estimator,
        dataset.label_names,
        summary,
        dataset.row_hashes(),
        familiarity=familiarity,
    )


def _fit_foreign(estimator: Any, X: Matrix, Y: Array) -> Any:
    from sklearn.base import clone

    return clone(estimator).fit(X, Y.astype(int))


def _predict_foreign(estimator: Any, X: Matrix) -> Prediction:
    """A prediction from any scikit-learn estimator that takes a matrix of labels."""
    n = X.shape[0]
    labels = (dense(estimator.predict(X)).reshape(n, -1) > 0.5).astype(np.uint8)
    if hasattr(estimator, "predict_proba"):
        scores, threshold = estimator.predict_proba(X), 0.5
        if isinstance(scores, list):
            # A label that never varied in training has one column, whichever its value was.
            scores = np.column_stack(
                [p[:, 1] if p.shape[1] > 1 else labels[:, c] for c, p in enumerate(scores)]
            )
    elif hasattr(estimator, "decision_function"):
        scores, threshold = estimator.decision_function(X), 0.0
    else:
        scores, threshold = estimator.predict(X), 0.5
    scores = dense(scores).reshape(n, -1)[:, -labels.shape[1] :].astype(float)
    return Prediction.from_margins(labels, scores, scores - threshold)
