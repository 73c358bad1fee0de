"""Which rows go to the experts: those with the most to gain, and no more of them than is needed."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.metrics import row_ranking
from labelweave.core.stored import stored
from labelweave.core.weave.first_stage import Reading

# How much average precision may be given up for faster predictions.
TOLERANCE = 0.002
_SHARES = np.linspace(0, 1, 51)


@stored("weave.selection")
@dataclass
class Selection:
    weights: Array
    # Added to the priority of rows that the first stage contradicts itself on, which puts them first.
    boost: float
    cutoff: float

    def priority(self, reading: Reading, probabilities: Array) -> Array:
        # Summed column by column, so that rounding does not depend on the other rows.
        expected_gain = (_signs_of_doubt(reading, probabilities) * self.weights).sum(axis=1)
        return expected_gain + self.boost * reading.contradicted

    def defers(self, reading: Reading, probabilities: Array) -> Array:
        return self.priority(reading, probabilities) > self.cutoff


def fit_selection(reading: Reading, cheap: Array, full: Array, Y: Array, share: float | None) -> Selection:
    """From out-of-fold probabilities of the first stage alone (`cheap`) and with the experts (`full`)."""
    gains = row_quality(Y, full) - row_quality(Y, cheap)
    signs = _signs_of_doubt(reading, cheap)
    # What a row really gained is noisy. How far the experts moved it is steady, and counts for as much.
    moved = np.abs(full - cheap).sum(axis=1) / (full.sum(axis=1) + 0.5)
    target = gains + moved * max(gains.mean(), TOLERANCE) / (moved.mean() + 1e-12)
    scales = np.where(signs.std(axis=0) > 1e-9, signs.std(axis=0), np.inf)
    standard = (signs - signs.mean(axis=0)) / scales
    ridge = (100 + 0.01 * len(Y)) * np.eye(len(scales))
    weights = np.linalg.solve(standard.T @ standard + ridge, standard.T @ target) / scales
    selection = Selection(weights, 2 * float(np.ptp(signs @ weights)) + 1e-6, -np.inf)

    priority = selection.priority(reading, cheap)
    order = np.argsort(-priority, kind="stable")
    if share is None:
        count = max(_fewest_rows(gains[order]), int(reading.contradicted.sum()), 1)
    else:
        count = round(share * len(Y))
    if count == 0:
        selection.cutoff = np.inf
    elif count < len(Y):
        selection.cutoff = float(priority[order[count - 1 : count + 1]].mean()) - 1e-9
    return selection


def _fewest_rows(gains: Array) -> int:
    """How many of the first rows to defer, to come within `TOLERANCE` of the best number.

    It must hold by a standard error: the first share that merely seems good enough tends to be a lucky one.
    """
    counts = np.round(_SHARES * len(gains)).astype(int)
    gained, variance = (np.append(0, np.cumsum(values))[counts] for values in (gains, gains**2))
    best = gained.argmax()
    given_up = gained[best] - gained + np.sqrt(np.abs(variance[best] - variance))
    return int(counts[np.argmax(given_up <= TOLERANCE * len(gains))])


def row_quality(Y: Array, probabilities: Array) -> Array:
    """Each row's part in the mean average precision. Where rows cannot be ranked, in minus the Brier score."""
    precision = row_ranking(Y, probabilities).average_precision
    ranked = ~np.isnan(precision)
    if ranked.mean() < 0.2:
        return -((Y - probabilities) ** 2).mean(axis=1)
    return np.nan_to_num(precision) / ranked.mean()


def _signs_of_doubt(reading: Reading, probabilities: Array) -> Array:
    spread = probabilities * (1 - probabilities)
    top, total = probabilities.max(axis=1), probabilities.sum(axis=1)
    runner_up = np.partition(probabilities, -2, axis=1)[:, -2] if probabilities.shape[1] > 1 else 0 * top
    margin = np.abs(probabilities - 0.5).min(axis=1)
    vagueness = spread.sum(axis=1) / (total + 0.1)
    return np.column_stack(
        [margin, top, runner_up / top, total, spread.sum(axis=1), vagueness, reading.degrees[:, :3]]
    )
