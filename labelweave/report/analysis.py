"""What held-out predictions say beyond the eight metrics. Arrays in, plain values out.

NaN in the true labels `Y` marks an unknown cell, which counts nowhere. Any n × q matrix may be sparse.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.isotonic import IsotonicRegression

from labelweave.core.arrays import Array, Matrix, dense, stored_values
from labelweave.core.base import Prediction
from labelweave.core.label_matrices import cell_rows, cell_values, row_sums, values_at
from labelweave.core.metrics import ConfusionCounts, label_counts, row_counts

MOST_SUSPECTS = 25
# How much less a cell must look like its given value than others with that value do, on a scale of 0 to 1.
LEAST_SUSPICION = 0.5
_LEAST_ERROR = 0.75
_MOST_CELLS_TO_CALIBRATE_ON = 200_000
# The fewest training rows of the labels in each band.
_BANDS = (10_000, 1000, 100, 10, 1, 0)


class LabelResult(NamedTuple):
    name: str
    rows: int
    predicted: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class LabelResults:
    """A `LabelResult` for each label. They are held as columns, which are quick to hash and to send."""

    names: list[str]
    columns: tuple[Array, ...]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[LabelResult]:
        return map(LabelResult, self.names, *(column.tolist() for column in self.columns))


@dataclass(frozen=True)
class Band:
    """The labels with `fewest` to `most` training rows, scored together."""

    fewest: int
    most: int
    labels: int
    share_of_true: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Shortlist:
    """How many labels a row's shortlist has on average, and the share of the true labels that are on it."""

    length: float
    recall: float


@dataclass(frozen=True)
class Calibration:
    """Cells in bins by their score: each bin's mean score, share of true labels, and size."""

    scores: Array
    rates: Array
    cells: Array

    @property
    def mean_gap(self) -> float:
        return float(np.average(np.abs(self.scores - self.rates), weights=self.cells))


@dataclass(frozen=True)
class Review:
    """The mean number of wrong labels in unreviewed rows, for each share of rows that is reviewed."""

    shares: Array
    errors: Array
    marked_share: float
    unmarked_errors: float
    unmarked_precision: float
    mistakes_marked: float


def label_results(names: list[str], Y: Matrix, labels: Matrix) -> LabelResults:
    counts = label_counts(Y, labels)
    predicted = counts.true_positives + counts.false_positives
    precision = np.where(predicted > 0, counts.precision, np.nan)
    recall = np.where(counts.support > 0, counts.recall, np.nan)
    return LabelResults(names, (counts.support, predicted, precision, recall, counts.f1))


def frequency_bands(training_counts: Array, Y: Matrix, labels: Matrix) -> list[Band]:
    """How the model does on common labels and on rare ones, the commonest first."""
    counts, bands, limit = label_counts(Y, labels), [], np.inf
    for fewest in _BANDS:
        members = (training_counts >= fewest) & (training_counts < limit)
        limit = fewest
        if members.any():
            own = ConfusionCounts(*(count[members] for count in counts)).total()
            hits, true = int(own.true_positives), int(own.support)
            shares = _ratio(true, counts.support.sum()), _ratio(hits, hits + int(own.false_positives))
            sizes = fewest, int(training_counts[members].max()), int(members.sum())
            bands.append(Band(*sizes, *shares, _ratio(hits, true), float(own.f1)))
    return bands


def shortlist(Y: Matrix, scores: Matrix) -> Shortlist | None:
    """None for a model that scores every label."""
    if not sparse.issparse(scores):
        return None
    listed = np.count_nonzero(_scored_cells(Y, scores)[0] == 1)
    return Shortlist(scores.nnz / scores.shape[0], _ratio(int(listed), (Y == 1).sum()))


def calibration(Y: Matrix, scores: Matrix, probabilities: bool, bins: int = 10) -> Calibration:
    """Of sparse scores only the shortlists count, since the zeros beside them would drown them."""
    Y, scores = _scored_cells(Y, scores)
    known = ~np.isnan(Y)
    Y, scores = Y[known], scores[known]
    low, high = (0.0, 1.0) if probabilities else (scores.min(), scores.max())
    position = (scores.ravel() - low) * (bins / ((high - low) or 1))
    bin_of = np.clip(position.astype(np.intp), 0, bins - 1)
    cells = np.bincount(bin_of, minlength=bins)
    used = cells > 0
    means = [np.bincount(bin_of, values.ravel(), bins)[used] / cells[used] for values in (scores, Y)]
    return Calibration(means[0], means[1], cells[used])


def review(Y: Matrix, prediction: Prediction, points: int = 46) -> Review:
    counts = row_counts(Y, prediction.labels)
    wrong, n = counts.errors, Y.shape[0]
    surest_first = np.cumsum(wrong[np.argsort(prediction.doubt, kind="stable")])
    left = np.unique(np.ceil(np.linspace(0.1, 1, points) * n).astype(int))[::-1]
    unmarked = ~prediction.review.astype(bool)
    right, false = counts.true_positives[unmarked].sum(), counts.false_positives[unmarked].sum()
    return Review(
        shares=1 - left / n,
        errors=surest_first[left - 1] / left,
        marked_share=float(1 - unmarked.mean()),
        unmarked_errors=_ratio(wrong[unmarked].sum(), unmarked.sum()),
        unmarked_precision=_ratio(right, right + false),
        mistakes_marked=_ratio(wrong[~unmarked].sum(), wrong.sum()),
    )


def suspect_cells(Y: Matrix, scores: Matrix) -> list[tuple[int, int, float]]:
    """Row, label and score where held-out scores contradict the given value, the clearest first.

    Each cell is compared with the others that have its label and value. So the rows of a label that the
    model cannot learn are not all listed.
    """
    n, Y = scores.shape[0], sparse.csr_array(Y)
    chances = _as_probabilities(Y, scores)
    given = Y == 1
    positives, negatives = row_sums(given.T), n - row_sums((Y != 0).T)
    usual_on = _sums_by_label(chances, given) / np.maximum(positives, 1)
    usual_off = (chances.sum(axis=0) - _sums_by_label(chances, Y != 0)) / np.maximum(negatives, 1)
    candidates = given + sparse.csr_array(chances > _LEAST_ERROR)
    rows, labels = candidates.nonzero()
    truth, chance, score = (values_at(M, rows, labels) for M in (Y, chances, scores))
    suspicion = np.where(truth == 1, usual_on[labels] - chance, chance - usual_off[labels])
    suspect = np.flatnonzero((suspicion > LEAST_SUSPICION) & (np.abs(chance - truth) > _LEAST_ERROR))
    worst = suspect[np.lexsort([np.where(truth == 1, score, -score)[suspect], -suspicion[suspect]])]
    return [(int(rows[at]), int(labels[at]), float(score[at])) for at in worst[:MOST_SUSPECTS]]


def _sums_by_label(values: Matrix, cells: Matrix) -> Array:
    rows, labels = cells.nonzero()
    return np.bincount(labels, values_at(values, rows, labels), cells.shape[1])


def _scored_cells(Y: Matrix, scores: Matrix) -> tuple[Array, Array]:
    """The true value and the score of each cell that has a score."""
    if sparse.issparse(scores):
        return values_at(Y, cell_rows(scores), scores.indices), scores.data
    return dense(Y).ravel(), scores.ravel()


def _as_probabilities(Y: Matrix, scores: Matrix) -> Matrix:
    """Any method's scores as probabilities, by isotonic regression."""
    step = max(1, -(-stored_values(scores) // _MOST_CELLS_TO_CALIBRATE_ON))
    truth, sample = (values.astype(float) for values in _scored_cells(Y[::step], scores[::step]))
    if not (known := ~np.isnan(truth)).any():
        return scores * 0.0
    curve = IsotonicRegression().fit(sample[known], truth[known])
    chances = np.interp(cell_values(scores), curve.X_thresholds_, curve.y_thresholds_)
    if sparse.issparse(scores):
        return sparse.csr_array((chances, scores.indices, scores.indptr), shape=scores.shape)
    return chances


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
