"""From probabilities to labels: thresholds tuned out of fold for one metric."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.rules import Rules
from labelweave.core.stored import stored
from labelweave.core.weave.shortlist.cells import cells_where
from labelweave.core.weave.unknown_cells import share_with_labels

OBJECTIVES = ("micro_f1", "macro_f1", "hamming_loss", "subset_accuracy")
_THRESHOLDS = np.arange(1, 100) / 100


@stored("weave.decision")
@dataclass
class Decision:
    thresholds: Array  # q
    fewest: int
    most: int | None
    rules: Rules | None = None

    def labels(self, probabilities: Matrix) -> Matrix:
        """n × q, uint8. The probabilities of shortlists give sparse labels."""
        if self.rules:
            on = cells_where(np.greater, probabilities, self.thresholds)
            return self.rules.enforce(on, probabilities, self.fewest, self.most)
        return cells_where(self._are_on, probabilities, self.thresholds).astype(np.uint8)

    def _are_on(self, probabilities: Array, thresholds: Array) -> Array:
        return _bounded(probabilities, thresholds, self.fewest, self.most) > thresholds


def fit_decision(probabilities: Array, Y: Array, objective: str, fewest: int, most: int | None) -> Decision:
    q = Y.shape[1]
    if objective == "macro_f1":
        truth = _smoothed(Y, probabilities)
        curves = [_f1(*_counts_above(probabilities[:, c], truth[:, c])) for c in range(q)]
        return Decision(np.array([_peak(curve) for curve in curves]), fewest, most)
    always_labelled = share_with_labels(Y) > 0.99 and q > 1
    threshold, fewest = _one_threshold(
        probabilities, Y, np.zeros(len(Y)), always_labelled, objective, fewest, most
    )
    return Decision(np.full(q, threshold), fewest, most)


def fit_shortlist_decision(
    probabilities: Array, Y: Array, shortlist: Array, missed: Array, counts: Array,
    objective: str, fewest: int, most: int | None,
) -> Decision:  # fmt: skip
    """As `fit_decision`, from n × k cells, the number of each row's unlisted labels, and labels' `counts`."""
    if objective == "macro_f1":
        # Most labels have no held-out row, so those of about the same frequency share a threshold.
        bands, truth = np.log2(counts + 1).astype(int), _smoothed(Y, probabilities)
        cells = [bands[shortlist] == band for band in range(bands.max() + 1)]
        peaks = [_peak(_f1(*_counts_above(probabilities[own], truth[own]))) for own in cells]
        return Decision(np.array(peaks)[bands], fewest, most)
    always_labelled = (Y.any(axis=1) | (missed > 0)).mean() > 0.99
    threshold, fewest = _one_threshold(probabilities, Y, missed, always_labelled, objective, fewest, most)
    return Decision(np.full(len(counts), threshold), fewest, most)


def _one_threshold(
    probabilities: Array, Y: Array, missed: Array, always_labelled: bool,
    objective: str, fewest: int, most: int | None,
) -> tuple[float, int]:  # fmt: skip
    """The best threshold for all labels, and the fewest labels that a row is then given."""
    truth, best, best_value = _smoothed(Y, probabilities), (0.5, fewest), -np.inf
    # Where rows always have a label, giving each its likeliest one may pay.
    for least in sorted({fewest, max(fewest, int(always_labelled))}):
        bounded = _bounded(probabilities, np.zeros(Y.shape[1]), least, most)
        if objective == "subset_accuracy":
            curve = _exact_rows(bounded[missed == 0], Y[missed == 0])
        else:
            hits, tags, positives = _counts_above(bounded.ravel(), truth.ravel())
            curve = _f1(hits, tags, positives + missed.sum()) if objective == "micro_f1" else 2 * hits - tags
        if curve.max() > best_value:
            best, best_value = (_peak(curve), least), curve.max()
    return best


def _smoothed(Y: Array, probabilities: Array) -> Array:
    """Half the truth and half what the probabilities expect, since the truth alone makes a jagged curve."""
    return (Y + probabilities) / 2


def _bounded(probabilities: Array, thresholds: Array, fewest: int, most: int | None) -> Array:
    """The probabilities, with 2 for labels that a row must have and −1 for those that it has no room for."""
    if fewest == 0 and most is None:
        return probabilities
    bounded = probabilities.copy()
    # Labels over their threshold go first, so that a limit never swaps one for a label under its own.
    standing = probabilities + (probabilities > thresholds)
    if fewest == 1 and most is None:
        bounded[np.arange(len(bounded)), standing.argmax(axis=1)] = 2
        return bounded
    order = np.argsort(-standing, axis=1, kind="stable")
    np.put_along_axis(bounded, order[:, :fewest], 2, axis=1)
    if most is not None:
        np.put_along_axis(bounded, order[:, most:], -1, axis=1)
    return bounded


def _passed(values: Array) -> Array:
    """For each value, how many of the candidate thresholds it is above."""
    return np.clip(np.ceil(values * 100) - 1, 0, len(_THRESHOLDS)).astype(np.intp)


def _above(values: Array, weights: Array | None = None) -> Array:
    """The total weight of the values above each threshold."""
    return np.bincount(_passed(values), weights, minlength=len(_THRESHOLDS) + 1)[::-1].cumsum()[::-1][1:]


def _counts_above(probabilities: Array, truth: Array) -> tuple[Array, Array, float]:
    if (unknown := np.isnan(truth)).any():
        probabilities, truth = probabilities[~unknown], truth[~unknown]
    return _above(probabilities, truth), _above(probabilities), float(truth.sum())


def _f1(hits: Array, tags: Array, positives: float) -> Array:
    return 2 * hits / (tags + positives + 1e-12)


def _exact_rows(probabilities: Array, Y: Array) -> Array:
    """How many rows are exactly right at each threshold, smoothed.

    A row is right for thresholds between its highest false label and its lowest true one.
    """
    lowest_on = np.where(Y == 1, probabilities, 2).min(axis=1)
    highest_off = np.where(Y == 0, probabilities, -1).max(axis=1)
    possible = highest_off < lowest_on
    curve = _above(lowest_on[possible]) - _above(highest_off[possible])
    return np.convolve(np.pad(curve, 3, mode="edge"), np.full(7, 1 / 7), mode="valid")


def _peak(curve: Array) -> float:
    """Of the thresholds that tie for the best, the one nearest 0.5."""
    tied = _THRESHOLDS[curve >= curve.max() - 1e-12]
    return float(tied[np.abs(tied - 0.5).argmin()])
