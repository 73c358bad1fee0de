"""The metrics that count right and wrong labels: Hamming loss, micro and macro F1, and subset accuracy."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError
from labelweave.core.label_matrices import row_sums
from labelweave.core.metrics.inputs import truth_and_labels
from labelweave.core.parallel.compiled import kernel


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


def label_metrics(Y: Any, labels: Any) -> dict[str, float]:
    """Hamming loss, micro F1, macro F1 and subset accuracy."""
    by_row, by_label, unknown = _counts(Y, labels)
    errors, f1, labels_per_row = by_row.errors, by_label.f1, float(len(by_label.errors))
    if unknown is not None:
        n, q = unknown.shape
        known_in_row, known_of_label = q - row_sums(unknown), n - row_sums(unknown.T)
        if not known_in_row.any():
            raise UserError("Every true label is unknown (NaN), so there is nothing to score.")
        errors, f1 = errors[known_in_row > 0], f1[known_of_label > 0]
        labels_per_row = known_in_row.sum() / len(errors)
    return {
        "hamming_loss": float(errors.mean() / labels_per_row),
        "micro_f1": float(by_label.total().f1),
        "macro_f1": float(f1.mean()),
        "subset_accuracy": float((errors == 0).mean()),
    }


def row_counts(Y: Any, labels: Any) -> ConfusionCounts:
    return _counts(Y, labels)[0]


def label_counts(Y: Any, labels: Any) -> ConfusionCounts:
    return _counts(Y, labels)[1]


def _ratio_or_zero(part: Array, whole: Array) -> Array:
    return part / np.where(whole > 0, whole, 1)


def _counts(Y: Any, labels: Any) -> tuple[ConfusionCounts, ConfusionCounts, Matrix | None]:
    """The counts by row and by label, and the cells that are unknown."""
    Y, labels, unknown = truth_and_labels(Y, labels)
    by_row, by_label = (_count_sparse_outcomes if sparse.issparse(Y) else _count_outcomes)(Y, labels)
    return ConfusionCounts(*by_row), ConfusionCounts(*by_label), unknown


def _count_sparse_outcomes(Y: Matrix, labels: Matrix) -> tuple[Array, Array]:
    hits = Y.multiply(labels)
    outcomes = hits, labels - hits, Y - hits
    return np.array([row_sums(M) for M in outcomes]), np.array([row_sums(M.T) for M in outcomes])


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
