"""The features behind a label: in one row's prediction, and in general."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, dense
from labelweave.core.base import Prediction
from labelweave.core.encoders.matrix import texts_of, without_texts
from labelweave.core.label_matrices import cell_rows, keep_cells, row_sums, top_labels, values_at
from labelweave.data.features.base import Feature
from labelweave.data.score_columns import names_by_row

if TYPE_CHECKING:
    from labelweave.data.model import Model

FEATURES_PER_REASON = 3
FEATURES_PER_LABEL = 5
_ATTENDED_PER_REASON = 2
_VALUES_AT_ONCE = 2**19
# Parts of words are hard to read, so one is shown only if it matters much more than a whole word.
_FRAGMENT_DISCOUNT = 0.25
_QUOTED = {"word": "“{}”", "fragment": "“…{}…”"}


class FeatureWording:
    """Puts features into words. The terms of a model's only text column stand alone, in quotes."""

    def __init__(self, features: list[Feature], text_columns: list[str]) -> None:
        self._features, self._has_one_text = features, len(text_columns) == 1
        self.readability = np.array([_FRAGMENT_DISCOUNT if f.kind == "fragment" else 1 for f in features])

    def describe(self, position: int, is_high: bool) -> str:
        feature = self._features[position]
        name = feature.name
        if self._has_one_text and feature.kind in _QUOTED:
            name = _QUOTED[feature.kind].format(feature.detail)
        if is_high:
            return name
        return f"not {name}" if feature.kind in ("level", "missing", *_QUOTED) else f"low {name}"


def explanation_columns(model: "Model", X: Matrix, prediction: Prediction) -> dict[str, list[list[str]]]:
    """For each row, its `doubtful` labels, and `because`: the features behind each label that it gets."""
    names = model.label_names
    doubtful = names_by_row(prediction.doubtful, names)
    because: list[list[str]] = [[] for _ in doubtful]
    view = _linear_view(model, X) if doubtful else None
    if view is not None:
        attended = _attended_words(model.estimator, X, prediction.labels)
        rows, labels = prediction.labels.nonzero()
        strongest = _strongest_in_cells(*view, rows, labels, model.feature_wording)
        for row, label, features in zip(rows.tolist(), labels.tolist(), strongest, strict=True):
            words = [_QUOTED["word"].format(word) for word in attended.get((row, label), ())]
            if reasons := list(dict.fromkeys(words[:_ATTENDED_PER_REASON] + features)):
                because[row].append(f"{names[label]}: {', '.join(reasons[:FEATURES_PER_REASON])}")
    return {"doubtful": doubtful, "because": because}


def top_features(
    model: "Model", features: Any, Y: Matrix, labels: Array
) -> tuple[dict[str, list[str]], bool]:
    """The top features of these `labels`, and whether they come from the model's weights.

    They add most to the score of rows with the label, beyond what they add for any row. For a model with
    no weights, they are the features most correlated with the label.
    """
    X = without_texts(model.transform(features))
    view = _linear_view(model, X)
    Z = _without_gaps(X if view is None else view[0])
    mean, spread = _mean_and_spread(Z)
    found, names = {}, model.feature_wording
    by_label = sparse.csc_array(Y)
    for label in labels[labels < len(model.label_names)]:
        rows = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        if len(rows) in (0, Y.shape[0]):
            continue
        lift = Z[rows].mean(axis=0) - mean
        if view is None:
            strength = np.abs(lift) / np.where(spread > 1e-9, spread, np.inf)
        else:
            strength = lift * dense(view[1][[label]]).ravel()
        # That a word is missing says less than that one is there.
        best = _largest(strength * np.where(lift > 0, 1, 0.5) * names.readability, FEATURES_PER_LABEL)
        found[model.label_names[label]] = [names.describe(j, lift[j] > 0) for j in best]
    return found, view is not None


def _attended_words(estimator: Any, X: Matrix, labels: Matrix) -> dict[tuple[int, int], list[str]]:
    """By row and label, the words that an encoder attended to. It has read only the deferred rows."""
    experts = estimator.panel_.experts if getattr(estimator, "encoder_", None) else []
    reader = next((expert for expert in experts if hasattr(expert, "attended_words")), None)
    if reader is None or (texts := texts_of(X)) is None:
        return {}
    rows = np.flatnonzero(estimator.explain(X).deferred & (row_sums(labels) > 0))
    found = reader.attended_words(texts[rows], dense(labels[rows]))
    return {(rows[at], label): words for (at, label), words in found.items()}


def _linear_view(model: "Model", X: Matrix) -> tuple[Matrix, Matrix] | None:
    return model.estimator.linear_view(X) if hasattr(model.estimator, "linear_view") else None


def _strongest_in_cells(
    Z: Matrix, W: Matrix, rows: Array, labels: Array, names: FeatureWording
) -> Iterator[list[str]]:
    """For each of these rows and labels, the features that add most to its score, in words."""
    Z = sparse.csr_array(Z)
    for part in blocks(len(rows), _VALUES_AT_ONCE * Z.shape[0] // max(1, Z.nnz)):
        pushes = _pushes(Z[rows[part]], W, labels[part])
        values = pushes.data * names.readability[pushes.indices]
        best = top_labels(keep_cells(pushes, values > 0, values), FEATURES_PER_REASON)
        features = best.labels[best.listed]
        is_high = values_at(Z, rows[part][best.listed.nonzero()[0]], features) > 0
        words = list(map(names.describe, features.tolist(), is_high.tolist()))
        yield from (words[first:last] for first, last in pairwise(best.starts.tolist()))


def _pushes(Z: Matrix, W: Matrix, labels: Array) -> Matrix:
    """Row i of `Z` times row `labels[i]` of `W`, which is not copied if it is dense."""
    if sparse.issparse(W):
        return sparse.csr_array(Z.multiply(W[labels]))
    return sparse.csr_array((Z.data * W[labels[cell_rows(Z)], Z.indices], Z.indices, Z.indptr), shape=Z.shape)


def _largest(values: Array, count: int) -> Array:
    """The places of at most `count` positive values, largest first."""
    positive = np.flatnonzero(values > 0)
    if len(positive) > count:
        positive = np.sort(positive[np.argpartition(-values[positive], count)[:count]])
    return positive[np.argsort(-values[positive], kind="stable")]


def _without_gaps(X: Matrix) -> Matrix:
    """A copy with each missing value replaced by its column's mean."""
    X = sparse.csr_array(X, dtype=float, copy=True)
    gaps = np.isnan(X.data)
    X.data[gaps] = 0
    known = X.shape[0] - np.bincount(X.indices[gaps], minlength=X.shape[1])
    X.data[gaps] = (X.sum(axis=0) / np.maximum(known, 1))[X.indices[gaps]]
    return X


def _mean_and_spread(Z: Matrix) -> tuple[Array, Array]:
    mean = Z.mean(axis=0)
    return mean, np.sqrt(np.maximum(Z.power(2).mean(axis=0) - mean**2, 0))
