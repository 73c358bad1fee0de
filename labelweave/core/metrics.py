"""The eight metrics of multi-label classification, and the per-row and per-label values behind them.

Conventions
-----------
- The four ranking metrics cover the rows that have some labels but not all, since no other row can be
  ranked wrongly. Where there is no such row they are NaN.
- A label's rank is the number of labels scored at least as high, so ties count against the model, as in
  scikit-learn. One-error is the share of wrong labels among those tied at the top.
- Coverage is the deepest rank of a true label less 1, and is not divided by the number of labels.
- An F1 with no true and no predicted positive is 0.
- NaN in the true labels marks an unknown cell, which no metric counts. A row is ranked, and is exactly right
  or not, by its known labels. A label with no known cell is left out of macro F1.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from labelweave.core.arrays import Array, dense
from labelweave.core.errors import UserError
from labelweave.core.parallel.compiled import kernel
from labelweave.core.validation import check_labels, split_unknown

# For each metric, whether higher is better.
METRICS = {
    "hamming_loss": False,
    "ranking_loss": False,
    "one_error": False,
    "coverage": False,
    "average_precision": True,
    "micro_f1": True,
    "macro_f1": True,
    "subset_accuracy": True,
}
# With more true labels than this in a row, sorting its scores beats one pass for each true label.
_MOST_PASSES = 256


class RowRanking(NamedTuple):
    """The ranking metrics of each of n rows: NaN for a row with no label or with all of them."""

    ranking_loss: Array
    one_error: Array
    coverage: Array
    average_precision: Array

    def means(self) -> dict[str, float]:
        ranked = ~np.isnan(self.coverage)
        return {
            name: float(values[ranked].mean()) if ranked.any() else np.nan
            for name, values in self._asdict().items()
        }


class ConfusionCounts(NamedTuple):
    """True positives, false positives and false negatives, for each label or for each row."""

    true_positives: Array
    false_positives: Array
    false_negatives: Array

    @property
    def support(self) -> Array:
        return self.true_positives + self.false_negatives

    @property
    def errors(self) -> Array:
        return self.false_positives + self.false_negatives

    @property
    def precision(self) -> Array:
        return _ratio_or_zero(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> Array:
        return _ratio_or_zero(self.true_positives, self.support)

    @property
    def f1(self) -> Array:
        return _ratio_or_zero(2 * self.true_positives, 2 * self.true_positives + self.errors)

    def total(self) -> "ConfusionCounts":
        """Summed over the last axis, so that `total().f1` is micro F1."""
        return ConfusionCounts(*(count.sum(axis=-1) for count in self))


RANKING_METRICS = RowRanking._fields


def score_all(Y: Any, labels: Any, scores: Any) -> dict[str, float]:
    """The eight metrics, from true labels, predicted labels and scores, each n × q."""
    found = {**label_metrics(Y, labels), **ranking_metrics(Y, scores)}
    return {name: found[name] for name in METRICS}


def ranking_metrics(Y: Any, scores: Any) -> dict[str, float]:
    """Ranking loss, one-error, coverage and average precision."""
    return row_ranking(Y, scores).means()


def label_metrics(Y: Any, labels: Any) -> dict[str, float]:
    """Hamming loss, micro F1, macro F1 and subset accuracy."""
    by_row, by_label, unknown = _counts(Y, labels)
    errors, f1, labels_per_row = by_row.errors, by_label.f1, float(len(by_label.errors))
    if unknown is not None:
        if unknown.all():
            raise UserError("Every true label is unknown (NaN), so there is nothing to score.")
        errors, f1 = errors[~unknown.all(axis=1)], f1[~unknown.all(axis=0)]
        labels_per_row = np.count_nonzero(~unknown) / len(errors)
    return {
        "hamming_loss": float(errors.mean() / labels_per_row),
        "micro_f1": float(by_label.total().f1),
        "macro_f1": float(f1.mean()),
        "subset_accuracy": float((errors == 0).mean()),
    }


def row_ranking(Y: Any, scores: Any) -> RowRanking:
    Y, unknown = _as_truth(Y)
    scores = dense(scores)
    scores = np.ascontiguousarray(scores, dtype=np.float32 if scores.dtype == np.float32 else np.float64)
    scores = _shaped_like(Y, scores, "scores")
    if np.isnan(scores.min()):
        raise UserError(f"The scores of row {np.isnan(scores).any(axis=1).argmax() + 1} include NaN.")
    return RowRanking(*(_rank_rows(Y, scores) if unknown is None else _rank_known(Y, scores, unknown)))


def row_counts(Y: Any, labels: Any) -> ConfusionCounts:
    return _counts(Y, labels)[0]


def label_counts(Y: Any, labels: Any) -> ConfusionCounts:
    return _counts(Y, labels)[1]


@dataclass(frozen=True)
class Scorer:
    """One metric as `scoring=` for scikit-learn, which maximises: a loss is negated."""

    metric: str

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise UserError(f"There is no metric {self.metric!r}. Choose from: {', '.join(METRICS)}.")

    def __call__(self, estimator: Any, X: Any, Y: Any) -> float:
        if self.metric in RANKING_METRICS:
            value = ranking_metrics(Y, scores_of(estimator, X))[self.metric]
        else:
            value = label_metrics(Y, estimator.predict(X))[self.metric]
        return value if METRICS[self.metric] else -value


SCORERS = {name: Scorer(name) for name in METRICS}


def scores_of(estimator: Any, X: Any) -> Array:
    """The n × q scores of a fitted multi-label estimator, pipeline or search, ours or scikit-learn's."""
    if hasattr(estimator, "predict_scores"):
        return estimator.predict_scores(X)
    if hasattr(estimator, "best_estimator_"):
        return scores_of(estimator.best_estimator_, X)
    if hasattr(estimator, "steps"):
        for _, step in estimator.steps[:-1]:
            # Samplers and skipped steps have no `transform`.
            X = step.transform(X) if hasattr(step, "transform") else X
        return scores_of(estimator.steps[-1][1], X)
    if not hasattr(estimator, "predict_proba"):
        return dense(getattr(estimator, "decision_function", estimator.predict)(X))
    found = estimator.predict_proba(X)
    if not isinstance(found, list):
        return dense(found)
    # One table for each label, with a single column where that label never varied.
    tables = zip(found, estimator.classes_, strict=True)
    return np.column_stack([table @ (np.asarray(classes) == 1) for table, classes in tables])


def _ratio_or_zero(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, 1)


def _as_labels(Y: Any) -> Array:
    return check_labels(Y, np.shape(Y)[0])


def _as_truth(Y: Any) -> tuple[Array, Array | None]:
    Y, unknown = split_unknown(Y)
    return _as_labels(Y), unknown


def _shaped_like(Y: Array, other: Array, name: str) -> Array:
    other = other[:, None] if other.ndim == 1 else other
    if other.shape != Y.shape:
        raise UserError(f"The true labels have shape {Y.shape}, but the {name} have shape {other.shape}.")
    return other


def _counts(Y: Any, labels: Any) -> tuple[ConfusionCounts, ConfusionCounts, Array | None]:
    """The counts by row and by label, and the cells that are unknown."""
    Y, unknown = _as_truth(Y)
    labels = _shaped_like(Y, _as_labels(labels), "predicted labels")
    by_row, by_label = _count_outcomes(
        Y, labels if unknown is None else np.ascontiguousarray(labels & ~unknown)
    )
    return ConfusionCounts(*by_row), ConfusionCounts(*by_label), unknown


@kernel
def _count_outcomes(Y: Array, labels: Array) -> tuple[Array, Array]:
    n, q = Y.shape
    by_row, by_label = np.zeros((3, n), np.int64), np.zeros((3, q), np.int64)
    label_hits, label_alarms, label_misses = by_label[0], by_label[1], by_label[2]
    for row in range(n):
        hits = alarms = misses = np.int64(0)
        for label in range(q):
            true, predicted = np.int64(Y[row, label]), np.int64(labels[row, label])
            hit = true & predicted
            hits += hit
            alarms += predicted - hit
            misses += true - hit
            label_hits[label] += hit
            label_alarms[label] += predicted - hit
            label_misses[label] += true - hit
        by_row[0, row], by_row[1, row], by_row[2, row] = hits, alarms, misses
    return by_row, by_label


@kernel
def _at_least(values: Array, count: int, bar: float) -> int:
    found = 0
    for at in range(count):
        found += values[at] >= bar
    return found


@kernel
def _at_least_sorted(ascending: Array, bar: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < bar:
            low = middle + 1
        else:
            high = middle
    return len(ascending) - low


def _rank_known(Y: Array, scores: Array, unknown: Array) -> Array:
    """Unknown cells are put below all others, where they change only the number of pairs."""
    lowered = np.where(unknown, -np.inf, np.maximum(scores, np.finfo(scores.dtype).min))
    ranking = _rank_rows(Y, np.ascontiguousarray(lowered))
    off = Y.shape[1] - Y.sum(axis=1, dtype=np.int64)
    known_off = off - unknown.sum(axis=1)
    ranking[0] *= off / np.maximum(known_off, 1)
    ranking[:, known_off == 0] = np.nan
    return ranking


def _rank_rows(Y: Array, scores: Array) -> Array:
    crowded = Y.sum(axis=1, dtype=np.int32) > _MOST_PASSES if Y.shape[1] > _MOST_PASSES else False
    if not np.any(crowded):
        return _rank(Y, scores, False)
    order = np.argsort(scores, axis=1)
    return _rank(np.take_along_axis(Y, order, axis=1), np.take_along_axis(scores, order, axis=1), True)


@kernel
def _rank(Y: Array, scores: Array, ascending: bool) -> Array:
    n, q = Y.shape
    out = np.full((4, n), np.nan)
    true_scores = np.empty(q, scores.dtype)
    for row in range(n):
        values = scores[row]
        count, top = 0, values[0]
        for label in range(q):
            true_scores[count] = values[label]
            count += Y[row, label]
            top = max(top, values[label])
        if count == 0 or count == q:
            continue
        misordered, deepest, precision, right_at_top = 0, 0, 0.0, 0.0
        for at in range(count):
            bar = true_scores[at]
            if ascending:
                rank, true_rank = _at_least_sorted(values, bar), _at_least_sorted(true_scores[:count], bar)
            else:
                rank, true_rank = _at_least(values, q, bar), _at_least(true_scores, count, bar)
            misordered += rank - true_rank
            deepest = max(deepest, rank)
            precision += true_rank / rank
            if bar == top:
                right_at_top = true_rank / rank
        out[0, row] = misordered / (count * (q - count))
        out[1, row] = 1 - right_at_top
        out[2, row] = deepest - 1
        out[3, row] = precision / count
    return out
