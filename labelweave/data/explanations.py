"""The features behind a label: in one row's prediction, and in general."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.base import Prediction
from labelweave.core.encoders.matrix import texts_of, without_texts
from labelweave.data.features.base import Feature

if TYPE_CHECKING:
    from labelweave.data.model import Model

FEATURES_PER_REASON = 3
FEATURES_PER_LABEL = 5
_ATTENDED_PER_REASON = 2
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
    names = np.array(model.label_names, dtype=object)
    doubtful = [names[row].tolist() for row in prediction.doubtful.astype(bool)]
    because: list[list[str]] = [[] for _ in doubtful]
    view = _linear_view(model, X) if doubtful else None
    if view is not None:
        (Z, W), feature_names = view, model.feature_wording
        attended = _attended_words(model.estimator, X, prediction.labels)
        for label, name in enumerate(names):
            rows = np.flatnonzero(prediction.labels[:, label])
            strongest = _strongest_in_rows(Z[rows], dense(W[[label]]).ravel(), feature_names)
            for row, features in zip(rows, strongest, strict=True):
                words = [_QUOTED["word"].format(word) for word in attended.get((int(row), label), ())]
                if reasons := list(dict.fromkeys(words[:_ATTENDED_PER_REASON] + features)):
                    because[row].append(f"{name}: {', '.join(reasons[:FEATURES_PER_REASON])}")
    return {"doubtful": doubtful, "because": because}


def top_features(model: "Model", features: Any, Y: Array) -> tuple[dict[str, list[str]], bool]:
    """Each label's top features, and whether they come from the model's weights.

    They add most to the score of rows with the label, beyond what they add for any row. For a model with
    no weights, they are the features most correlated with the label.
    """
    X = without_texts(model.transform(features))
    view = _linear_view(model, X)
    Z = _without_gaps(X if view is None else view[0])
    mean, spread = _mean_and_spread(Z)
    found, names = {}, model.feature_wording
    for label, name in enumerate(model.label_names[: Y.shape[1]]):
        on = Y[:, label] == 1
        if on.all() or not on.any():
            continue
        lift = Z[np.flatnonzero(on)].mean(axis=0) - mean
        if view is None:
            strength = np.abs(lift) / np.where(spread > 1e-9, spread, np.inf)
        else:
            strength = lift * dense(view[1][[label]]).ravel()
        # That a word is missing says less than that one is there.
        best = _largest(strength * np.where(lift > 0, 1, 0.5) * names.readability, FEATURES_PER_LABEL)
        found[name] = [names.describe(j, lift[j] > 0) for j in best]
    return found, view is not None


def _attended_words(estimator: Any, X: Matrix, labels: Array) -> dict[tuple[int, int], list[str]]:
    """By row and label, the words that an encoder attended to. It has read only the deferred rows."""
    experts = estimator.panel_.experts if getattr(estimator, "encoder_", None) else []
    reader = next((expert for expert in experts if hasattr(expert, "attended_words")), None)
    if reader is None or (texts := texts_of(X)) is None:
        return {}
    rows = np.flatnonzero(estimator.explain(X).deferred & labels.any(axis=1))
    found = reader.attended_words(texts[rows], labels[rows])
    return {(rows[at], label): words for (at, label), words in found.items()}


def _linear_view(model: "Model", X: Matrix) -> tuple[Matrix, Matrix] | None:
    return model.estimator.linear_view(X) if hasattr(model.estimator, "linear_view") else None


def _strongest_in_rows(Z: Matrix, weights: Array, names: FeatureWording) -> list[list[str]]:
    """For each row, the features that add most to one label's score, in words."""
    Z = sparse.csr_array(Z)
    pushes = Z.data * (weights * names.readability)[Z.indices]
    found = []
    for first, last in zip(Z.indptr[:-1], Z.indptr[1:], strict=True):
        best = first + _largest(pushes[first:last], FEATURES_PER_REASON)
        found.append([names.describe(Z.indices[at], Z.data[at] > 0) for at in best])
    return found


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
