"""What held-out predictions say beyond the eight metrics. Arrays in, plain values out.

NaN in the true labels `Y` marks an unknown cell, which counts nowhere.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.isotonic import IsotonicRegression

from labelweave.core.arrays import Array
from labelweave.core.base import Prediction
from labelweave.core.metrics import label_counts, row_counts
from labelweave.core.suspects import worst_cells

MOST_SUSPECTS = 25
# How much less a cell must look like its given value than others with that value do, on a scale of 0 to 1.
LEAST_SUSPICION = 0.5
_MOST_CELLS_TO_CALIBRATE_ON = 200_000


@dataclass(frozen=True)
class LabelResult:
    name: str
    rows: int
    predicted: int
    precision: float
    recall: float
    f1: float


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


def label_results(names: list[str], Y: Array, labels: Array) -> list[LabelResult]:
    counts = label_counts(Y, labels)
    predicted = counts.true_positives + counts.false_positives
    precision = np.where(predicted > 0, counts.precision, np.nan)
    recall = np.where(counts.support > 0, counts.recall, np.nan)
    columns = (column.tolist() for column in (counts.support, predicted, precision, recall, counts.f1))
    return [LabelResult(*row) for row in zip(names, *columns, strict=True)]


def calibration(Y: Array, scores: Array, probabilities: bool, bins: int = 10) -> Calibration:
    known = ~np.isnan(Y)
    Y, scores = Y[known], scores[known]
    low, high = (0.0, 1.0) if probabilities else (scores.min(), scores.max())
    position = (scores.ravel() - low) * (bins / ((high - low) or 1))
    bin_of = np.clip(position.astype(np.intp), 0, bins - 1)
    cells = np.bincount(bin_of, minlength=bins)
    used = cells > 0
    means = [np.bincount(bin_of, values.ravel(), bins)[used] / cells[used] for values in (scores, Y)]
    return Calibration(means[0], means[1], cells[used])


def review(Y: Array, prediction: Prediction, points: int = 46) -> Review:
    wrong = row_counts(Y, prediction.labels).errors
    surest_first = np.cumsum(wrong[np.argsort(prediction.doubt, kind="stable")])
    left = np.unique(np.ceil(np.linspace(0.1, 1, points) * len(Y)).astype(int))[::-1]
    unmarked = ~prediction.review.astype(bool)
    given = prediction.labels[unmarked] * ~np.isnan(Y[unmarked])
    return Review(
        shares=1 - left / len(Y),
        errors=surest_first[left - 1] / left,
        marked_share=float(1 - unmarked.mean()),
        unmarked_errors=_ratio(wrong[unmarked].sum(), unmarked.sum()),
        unmarked_precision=_ratio((given & (Y[unmarked] == 1)).sum(), given.sum()),
        mistakes_marked=_ratio(wrong[~unmarked].sum(), wrong.sum()),
    )


def suspect_cells(Y: Array, scores: Array) -> list[tuple[int, int, float]]:
    """Row, label and score where held-out scores contradict the given value, the clearest first.

    Each cell is compared with the others that have its label and value. So the rows of a label that the
    model cannot learn are not all listed.
    """
    chances = _as_probabilities(Y, scores)
    on, off = Y == 1, Y == 0
    positives = on.sum(axis=0)
    usual_on = chances.sum(axis=0, where=on) / np.maximum(positives, 1)
    usual_off = chances.sum(axis=0, where=off) / np.maximum(off.sum(axis=0), 1)
    suspicion = np.where(on, usual_on - chances, chances - usual_off)
    suspect = (on | off) & (suspicion > LEAST_SUSPICION) & (np.abs(chances - on) > 0.75)
    rows, labels = worst_cells(suspect, [suspicion, np.where(on, -1, 1) * scores], MOST_SUSPECTS)
    return [(int(row), int(c), float(scores[row, c])) for row, c in zip(rows, labels, strict=True)]


def _as_probabilities(Y: Array, scores: Array) -> Array:
    """Any method's scores as probabilities, by isotonic regression."""
    step = -(-Y.size // _MOST_CELLS_TO_CALIBRATE_ON)
    known = ~np.isnan(Y[::step])
    curve = IsotonicRegression().fit(scores[::step][known].astype(float), Y[::step][known].astype(float))
    return np.interp(scores, curve.X_thresholds_, curve.y_thresholds_)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
