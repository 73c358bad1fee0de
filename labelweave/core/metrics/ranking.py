"""The metrics of a row's whole ranking: ranking loss, one-error, coverage and average precision."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.label_matrices import as_floats, row_sums
from labelweave.core.metrics.inputs import truth_and_scores
from labelweave.core.parallel.compiled import inlined, kernel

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


RANKING_METRICS = RowRanking._fields
# These grow with the rank of every true label, so a shortlist's mostly count the labels that it lacks.
TAIL_METRICS = ("ranking_loss", "coverage")


def ranking_metrics(Y: Any, scores: Any) -> dict[str, float]:
    """Ranking loss, one-error, coverage and average precision."""
    return row_ranking(Y, scores).means()


def row_ranking(Y: Any, scores: Any) -> RowRanking:
    Y, scores, unknown = truth_and_scores(Y, scores)
    known = np.full(Y.shape[0], Y.shape[1]) - (0 if unknown is None else row_sums(unknown))
    return RowRanking(*(_rank_shortlists if sparse.issparse(scores) else _rank_arrays)(Y, scores, known))


def _rank_arrays(Y: Array, scores: Array, known: Array) -> Array:
    crowded = Y.sum(axis=1, dtype=np.int32) > _MOST_PASSES if Y.shape[1] > _MOST_PASSES else False
    if not np.any(crowded):
        return _rank(Y, scores, known, False)
    order = np.argsort(scores, axis=1)
    Y, scores = np.take_along_axis(Y, order, axis=1), np.take_along_axis(scores, order, axis=1)
    return _rank(Y, scores, known, True)


def _rank_shortlists(Y: Matrix, scores: Matrix, known: Array) -> Array:
    return _rank_sparse(Y.indptr, Y.indices, scores.indptr, scores.indices, as_floats(scores.data), known)


@inlined
def _at_least(values: Array, count: int, bar: float) -> int:
    found = 0
    for at in range(count):
        found += values[at] >= bar
    return found


@inlined
def _at_least_sorted(ascending: Array, bar: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < bar:
            low = middle + 1
        else:
            high = middle
    return len(ascending) - low


@kernel
def _rank(Y: Array, scores: Array, known: Array, ascending: bool) -> Array:
    n, q = Y.shape
    out = np.full((4, n), np.nan)
    true_scores = np.empty(q, scores.dtype)
    for row in range(n):
        count = 0
        for label in range(q):
            true_scores[count] = scores[row, label]
            count += Y[row, label]
        _rank_row(scores[row], true_scores[:count], count, known[row], ascending, out, row)
    return out


@kernel
def _rank_sparse(
    true_starts: Array, true_labels: Array, starts: Array, labels: Array, scores: Array, known: Array
) -> Array:
    out = np.full((4, len(known)), np.nan)
    true_scores = np.empty(len(true_labels), scores.dtype)
    for row in range(len(known)):
        listed, cell, end = 0, starts[row], starts[row + 1]
        for at in range(true_starts[row], true_starts[row + 1]):
            while cell < end and labels[cell] < true_labels[at]:
                cell += 1
            if cell < end and labels[cell] == true_labels[at]:
                true_scores[listed] = scores[cell]
                listed += 1
        count = np.int64(true_starts[row + 1] - true_starts[row])
        _rank_row(scores[starts[row] : end], true_scores[:listed], count, known[row], False, out, row)
    return out


@inlined
def _rank_row(
    values: Array, true_scores: Array, count: int, known: int, ascending: bool, out: Array, row: int
) -> None:
    """Fills `out[:, row]` for `count` true labels among `known`. Those with no score are tied last."""
    if count == 0 or count == known:
        return
    listed, top = len(true_scores), -np.inf
    for at in range(len(values)):
        top = max(top, values[at])
    unlisted = count - listed
    misordered, deepest = unlisted * (known - count), known if unlisted else 0
    precision, right_at_top = unlisted * count / known, 0.0 if len(values) else count / known
    for bar in true_scores:
        if ascending:
            rank, true_rank = _at_least_sorted(values, bar), _at_least_sorted(true_scores, bar)
        else:
            rank, true_rank = _at_least(values, len(values), bar), _at_least(true_scores, listed, bar)
        misordered += rank - true_rank
        deepest = max(deepest, rank)
        precision += true_rank / rank
        if bar == top:
            right_at_top = true_rank / rank
    out[0, row] = misordered / (count * (known - count))
    out[1, row] = 1 - right_at_top
    out[2, row] = deepest - 1
    out[3, row] = precision / count
