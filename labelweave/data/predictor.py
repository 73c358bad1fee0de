"""The one way from rows to predictions, for data frames, files and single rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from labelweave.core.arrays import Matrix, dense
from labelweave.core.base import MultiLabelClassifier, Prediction
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import require_room_for_array
from labelweave.core.parallel.blas import single_threaded_blas
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.explanations import explanation_columns
from labelweave.data.features.column_step import ColumnStep
from labelweave.data.features.typed import Features
from labelweave.data.io.blocks import Block, read_blocks
from labelweave.data.output import prediction_table

if TYPE_CHECKING:
    from labelweave.data.model import Model


@dataclass(frozen=True)
class BlockPredictor:
    """Predicts blocks of rows with a model. `scores` and `explain` add columns to its tables.

    It is cheap to make and to send. What is slow to prepare, such as the lookup of terms, is built on
    first use and then kept for as long as the model lives in that process.
    """

    model: "Model"
    scores: bool = False
    explain: bool = False

    def predict(self, features: Features) -> tuple[Matrix, Prediction]:
        """The matrix that the estimator takes for these rows, and their prediction."""
        # Set once here, the limit need not be set and lifted by each step.
        with single_threaded_blas():
            X = self.model.steps.transform(features)
            prediction = self._predict_matrix(X)
        familiarity = self.model.familiarity
        return X, familiarity.mark(prediction, features) if familiarity else prediction

    def tabulate(self, block: Block) -> tuple[pa.Table, Prediction]:
        """The output rows for a block, and the prediction behind them."""
        X, prediction = self.predict(block.features)
        extra = explanation_columns(self.model, X, prediction) if self.explain else None
        return prediction_table(block, self.model.label_names, prediction, self.scores, extra), prediction

    def _predict_matrix(self, X: Matrix) -> Prediction:
        if not X.shape[0]:
            shape, empty = (0, len(self.model.label_names)), np.zeros(0)
            cells: Any = sparse.csr_array(shape) if self.model.shortlists_labels else np.zeros(shape)
            return Prediction(cells.astype(np.uint8), cells, cells.astype(bool), empty, empty.astype(bool))
        if not self.model.shortlists_labels:
            advice = (
                "This method needs one for its scores. Predict fewer rows at a time, or use --method weave."
            )
            require_room_for_array((X.shape[0], len(self.model.label_names)), advice, bytes_per_cell=10)
        if isinstance(self.model.estimator, MultiLabelClassifier):
            return self.model.estimator.predict_all(X)
        with running() as runner:
            return runner.submit("predict", _predict_foreign, self.model.estimator, X).result()

    def read(self, data: Any, options: dict[str, Any] | None = None) -> Iterator[Block]:
        """The rows of anything that `Model` accepts, in blocks."""
        if isinstance(data, np.ndarray) or sparse.issparse(data):
            data = self._matrix_features(data)
        if isinstance(data, Block):
            yield data
        elif isinstance(data, (Dataset, Features)):
            yield self._whole_block(data)
        else:
            yield from read_blocks(data, self.model, options, writes_scores=self.scores)

    def _whole_block(self, data: Dataset | Features) -> Block:
        features = data.features if isinstance(data, Dataset) else data
        if (features.names, features.kinds, list(features.texts)) != self.model.layout.features():
            raise UserError("This data set has other columns than the model. Read it with like=model.")
        if isinstance(data, Dataset) and data.id_name and data.ids is not None:
            return Block(0, data.id_name, data.ids, features, [])
        return Block.numbered(0, features)

    def _matrix_features(self, X: Any) -> Features:
        names, kinds, texts = self.model.layout.features()
        levels = {} if texts else cast(ColumnStep, self.model.steps["columns"]).encoder.levels_by_column()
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


def as_frame(tables: Sequence[pa.Table], data: Any) -> pd.DataFrame:
    """Output tables as one frame, with Python lists in its cells and the index of `data` if it has one."""
    table = pa.concat_tables(tables)
    frame = pd.DataFrame(dict(zip(table.column_names, map(_frame_column, table.columns), strict=True)))
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame


def _frame_column(column: pa.ChunkedArray) -> Any:
    """Columns are converted one by one, since `Table.to_pandas` has a high fixed cost."""
    if pa.types.is_list(column.type):
        return np.fromiter(column.to_pylist(), object, len(column))
    return column.to_pandas().array if pa.types.is_string(column.type) else column.to_numpy()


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
