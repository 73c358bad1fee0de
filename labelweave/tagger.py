"""A scikit-learn estimator from raw texts or a data frame, and tags, to tags."""

from collections.abc import Iterable, Sequence
from html import escape
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import require_room_for_array
from labelweave.core.methods import make_estimator
from labelweave.core.metrics import score_all
from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.model import fit_model
from labelweave.data.safeguards.training_record import TrainingRecord
from labelweave.data.schema.kinds import id_rank
from labelweave.data.schema.names import counted, listing
from labelweave.data.score_columns import names_by_row

_TEXT, _TAGS = "text", "tags"
_MOST_TAGS_SHOWN = 12
_NOT_A_TABLE = "A table given as y must hold only 0 and 1, with one column for each tag."


class Tagger(BaseEstimator):
    """Reads, prepares and learns as `labelweave train` does, in this process and with no flow.

    `X` is a sequence of texts, or a data frame with columns of any kind. `y` has for each row a list of
    tags, or a string such as "bug|login". It may also be a 0/1 matrix, and then so are the predictions.

    Parameters
    ----------
    method : name or estimator, default "weave"
        A search reaches its settings as in `method__optimize`.
    types : dict or None
        Column to "number", "category", "date" or "text", where the guess would be wrong.
    ignore : sequence of str
        Columns that are not features.
    random_state : int or None, default 0
        The seed of a method that has none yet.

    Attributes
    ----------
    model_ : Model
        It can `save` itself for `labelweave predict` and `serve`, and `predict` with explanations.
    classes_ : array of shape (q,)
        The tags, in the order of the columns of `predict_scores`.

    Examples
    --------
    >>> texts = ["card was declined", "app crashes", "card page crashes"] * 10
    >>> tags = [["billing"], ["bug"], ["billing", "bug"]] * 10
    >>> Tagger().fit(texts, tags).predict(["the app crashes"]).tolist()
    [['bug']]
    """

    def __init__(
        self,
        method: Any = "weave",
        *,
        types: dict[str, str] | None = None,
        ignore: Sequence[str] = (),
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.types = types
        self.ignore = ignore
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A method's name becomes its estimator once one of its settings is set."""
        method = params.get("method", self.method)
        if isinstance(method, str) and any(name.startswith("method__") for name in params):
            params["method"] = make_estimator(method, seed=None)
        return super().set_params(**params)

    def fit(self, X: Any, y: Any) -> Self:
        estimator = make_estimator(self.method, seed=self.random_state)
        frame, matrix = _as_frame(X, y), _as_matrix(y)
        types = {**({_TEXT: "text"} if _is_texts(X) else {}), **(self.types or {})}
        options = {"types": types, "ignore": self.ignore}
        if matrix is None:
            labelled, column = _with_tags(frame, y)
            dataset = read_dataset(labelled, column, options=options)
            names, are_numbers = dataset.label_names, _are_whole_numbers(labelled[column])
            self.classes_ = np.array(list(map(int, names)) if are_numbers else names, dtype=object)
        else:
            self.classes_ = np.array(getattr(y, "columns", range(matrix.shape[1])), dtype=object)
            unlabelled = read_dataset(frame, options=options, require_labels=False)
            dataset = unlabelled.relabelled(matrix, list(map(str, self.classes_)))
        self.model_ = fit_model(dataset, estimator)
        self.model_.record = TrainingRecord.of(dataset)
        # A method may add labels that are only described.
        added = np.array(self.model_.label_names[len(self.classes_) :], dtype=object)
        self.classes_, self._gives_matrix = np.concatenate([self.classes_, added]), matrix is not None
        return self

    def predict(self, X: Any) -> Array:
        """An array with a list of tags for each row, or a 0/1 matrix if `fit` was given one."""
        check_is_fitted(self)
        if self._gives_matrix:
            return dense(self.model_.predict_all(self._rows_for_array(X)).labels.astype(np.int64))
        tags = names_by_row(self.model_.predict_all(self._rows(X)).labels, self.classes_.tolist())
        return np.fromiter(tags, object, len(tags))

    def predict_scores(self, X: Any) -> Array:
        """Scores, n × q. Those of the default method are probabilities."""
        check_is_fitted(self)
        return dense(self.model_.predict_all(self._rows_for_array(X)).scores)

    def predict_top_k(self, X: Any, k: int = 5) -> Matrix:
        """A CSR matrix, n × q, with the scores of each row's k best tags."""
        check_is_fitted(self)
        return self.model_.predict_top_k(self._rows(X), k)

    def metrics(self, X: Any, y: Any) -> dict[str, float]:
        """Every metric, by name. Tags that `fit` never saw count as misses.

        `Tagger.metrics` is a scorer, as in `cross_validate(Tagger(), X, y, scoring=Tagger.metrics)`.
        """
        check_is_fitted(self)
        rows: pd.DataFrame | Dataset = self._rows(X, y)
        if (Y := _as_matrix(y)) is None:
            labelled, column = _with_tags(rows, y)
            rows = read_dataset(labelled, column, like=self.model_)
            Y = rows.truth
        prediction = self.model_.predict_all(rows)
        return score_all(Y, prediction.labels, prediction.scores)

    def score(self, X: Any, y: Any) -> float:
        """Micro F1."""
        return self.metrics(X, y)["micro_f1"]

    def _rows(self, X: Any, y: Any = None) -> pd.DataFrame:
        """Plain texts stand for the model's only column, whatever it is called."""
        frame, (others, _, texts) = _as_frame(X, y), self.model_.layout.features()
        return frame.set_axis(texts, axis=1) if _is_texts(X) and len(texts) == 1 and not others else frame

    def _rows_for_array(self, X: Any) -> pd.DataFrame:
        rows = self._rows(X)
        require_room_for_array(
            (len(rows), len(self.classes_)), "Use predict_top_k, whose answer stays sparse."
        )
        return rows

    def _repr_html_(self) -> str:
        return estimator_html_repr(self) + (self._summary_html() if hasattr(self, "model_") else "")

    def _repr_mimebundle_(self, **keywords: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**keywords)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    def _summary_html(self) -> str:
        summary, names = self.model_.summary, self.model_.label_names
        commonest = [names[j] for j in np.argsort(np.negative(summary["label_counts"]), kind="stable")]
        facts = {
            "Trained on": f"{counted(summary['rows'], 'row')}, {counted(summary['features'], 'feature')}",
            "Columns": "; ".join(self.model_.layout.describe()),
            counted(len(names), "tag"): listing(commonest, _MOST_TAGS_SHOWN),
        }
        if (f1 := summary.get("out_of_fold", {}).get("micro_f1")) is not None:
            facts["Micro F1 out of fold"] = f"{f1:.3f}"
        if notes := summary.get("notes"):
            facts["Notes"] = " ".join(notes)
        line = '<tr><th style="text-align:left">{}</th><td style="text-align:left">{}</td></tr>'
        return f"<table>{''.join(line.format(*map(escape, fact)) for fact in facts.items())}</table>"

    def __sklearn_tags__(self) -> Any:
        # It is not tagged as a classifier, because scikit-learn's splitters would then refuse lists of tags.
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _is_texts(X: Any) -> bool:
    if isinstance(X, (list, tuple)):
        return not any(isinstance(row, (dict, list, tuple, np.ndarray)) for row in X)
    return getattr(X, "ndim", None) == 1


def _as_frame(X: Any, y: Any) -> pd.DataFrame:
    """`X` without any column that `y` was taken from, which would give the answers away."""
    if isinstance(X, (str, dict)) or sparse.issparse(X) or not hasattr(X, "__len__"):
        raise UserError(f"X must be a list of texts or a data frame, not {type(X).__name__}.")
    if _is_texts(X):
        frame = pd.DataFrame({_TEXT: list(X)})
    else:
        frame = pd.DataFrame(X.to_pandas() if hasattr(X, "to_pandas") else X).reset_index(drop=True)
    if y is None:
        return frame
    if len(frame) != (count := y.shape[0] if sparse.issparse(y) else len(y)):
        raise UserError(f"X has {counted(len(frame), 'row')}, and y has {count:,}.")
    names = [name for name in getattr(y, "columns", [getattr(y, "name", None)]) if isinstance(name, str)]
    return frame if _is_texts(X) else frame.drop(columns=names, errors="ignore")


def _as_matrix(y: Any) -> Matrix | None:
    """`y` as an n × q matrix if it is a table of 0, 1 and NaN for unknown, or None if it holds tags."""
    if y is None:
        raise UserError("Tagger requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        Y = sparse.csr_array(y)
        if Y.ndim != 2 or not np.isin(np.nan_to_num(Y.data), (0, 1)).all():
            raise UserError(_NOT_A_TABLE)
        return Y
    Y = dense(y) if hasattr(y, "columns") else np.array(y, dtype=object)
    is_table = hasattr(y, "columns") and Y.shape[1] > 1
    if Y.ndim == 2 and Y.size and all(issubclass(kind, (Real, np.bool_)) for kind in set(map(type, Y.flat))):
        numbers = Y.astype(float)
        known = numbers[~np.isnan(numbers)]
        if np.isin(known, (0, 1)).all():
            return numbers if known.size < Y.size else numbers.astype(np.uint8)
        # Other whole numbers may be tags, if every row happens to have as many.
        is_table |= bool(known.size < Y.size or (known % 1).any() or (known < 0).any())
    if is_table:
        raise UserError(_NOT_A_TABLE)
    return None


def _with_tags(frame: pd.DataFrame, y: Any) -> tuple[pd.DataFrame, str]:
    """The frame with `y` as one more column, and that column's name."""
    taken, column = {str(name).casefold() for name in frame.columns}, _TAGS
    while column in taken:
        column += "_given"
    cells = np.fromiter(dense(y).ravel() if hasattr(y, "columns") else y, object, len(frame))
    # Without ids, rows with the same text could be read as one row with several tags.
    ids = {} if any(id_rank(str(name)) < 2 for name in frame.columns) else {"id": np.arange(len(frame))}
    return frame.assign(**ids, **{column: cells}), column


def _are_whole_numbers(cells: Iterable[Any]) -> bool:
    tags = (tag for cell in cells for tag in ([cell] if np.isscalar(cell) or cell is None else cell))
    return all(isinstance(tag, Integral) and not isinstance(tag, bool) for tag in tags)
