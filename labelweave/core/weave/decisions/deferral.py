"""Which rows go to the experts: those with the most to gain, and no more of them than is needed."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.metrics import row_ranking
from labelweave.core.stored import stored
from labelweave.core.weave.first_stage import FirstStageOutput

# What may be given up for faster predictions: so much average precision, and this share of the ranking
# loss. Average precision alone hardly notices a rare second label that sinks to the bottom.
_PRECISION_TOLERANCE = 0.002
_LOSS_TOLERANCE = 0.01
# With fewer rows than this that have some labels but not all, the Brier score stands in for both.
_FEWEST_RANKED = 0.2
# On fewer rows, the best of many shares is mostly luck, so more standard errors must be to spare.
_FEW_ROWS = 300
_SHARES = np.linspace(0, 1, 51)


@stored("weave.selection")
@dataclass
class Selection:
    weights: Array
    # Added to the priority of rows that the first stage contradicts itself on, which puts them first.
    boost: float
    cutoff: float

    def priority(self, output: FirstStageOutput, probabilities: Array) -> Array:
        # Summed column by column, so that rounding does not depend on the other rows.
        expected_gain = (_signs_of_doubt(output, probabilities) * self.weights).sum(axis=1)
        return expected_gain + self.boost * output.contradicted

    def defers(self, output: FirstStageOutput, probabilities: Array) -> Array:
        return self.priority(output, probabilities) > self.cutoff


def fit_selection(
    output: FirstStageOutput, cheap: Array, full: Array, Y: Array, share: float | None
) -> Selection:
    """Learns which rows to defer, and how many unless `share` says.

    `cheap` and `full` are out-of-fold probabilities, from the first stage alone and with the experts.
    """
    gains = _gains(Y, cheap, full)
    # What a row really gained is noisy. How far the experts moved it is steady, and counts for as much.
    moved = np.abs(full - cheap).sum(axis=1) / (full.sum(axis=1) + 0.5)
    target = gains.mean(axis=0) + moved * max(gains.mean(), 1) / (moved.mean() + 1e-12)
    signs = _signs_of_doubt(output, cheap)
    scales = np.where(signs.std(axis=0) > 1e-9, signs.std(axis=0), np.inf)
    standard = (signs - signs.mean(axis=0)) / scales
    ridge = (100 + 0.01 * len(Y)) * np.eye(len(scales))
    weights = np.linalg.solve(standard.T @ standard + ridge, standard.T @ target) / scales
    selection = Selection(weights, 2 * float(np.ptp(signs @ weights)) + 1e-6, -np.inf)

    priority = selection.priority(output, cheap)
    order = np.argsort(-priority, kind="stable")
    if share is None:
        # The first share that merely seems good enough tends to be a lucky one, above all on few rows.
        needed = (
            fewest_rows(gains[0, order], standard_errors=3 if len(gains[0]) < _FEW_ROWS else 1),
            fewest_rows(gains[-1, order], standard_errors=0),
        )
        count = max(*needed, int(output.contradicted.sum()), 1)
    else:
        count = round(share * len(Y))
    if count == 0:
        selection.cutoff = np.inf
    elif count < len(Y):
        selection.cutoff = float(priority[order[count - 1 : count + 1]].mean()) - 1e-9
    return selection


def fewest_rows(gains: Array, standard_errors: float) -> int:
    """How many of the first rows to defer so that the mean gain is within 1 of the best.

    Gains are in units of the tolerance. If no count is within it, the nearest is taken.
    """
    counts = np.round(_SHARES * len(gains)).astype(int)
    gained, variance = (np.append(0, np.cumsum(values))[counts] for values in (gains, gains**2))
    given_up = gained.max() - gained + standard_errors * np.sqrt(np.abs(variance[-1] - variance))
    within = np.flatnonzero(given_up <= len(gains))
    return int(counts[within[0] if len(within) else given_up.argmin()])


def _gains(Y: Array, cheap: Array, full: Array) -> Array:
    """What each row gains from the experts (measures × rows), in units of the tolerance."""
    before, after = row_ranking(Y, cheap), row_ranking(Y, full)
    ranked = (~np.isnan(after.average_precision)).mean()
    if ranked < _FEWEST_RANKED:
        brier = np.nan_to_num((Y - cheap) ** 2 - (Y - full) ** 2).mean(axis=1)
        return brier[None] / (_LOSS_TOLERANCE * np.nan_to_num((Y - full) ** 2).mean() + 1e-6)
    precision = (after.average_precision - before.average_precision) / _PRECISION_TOLERANCE
    loss = (before.ranking_loss - after.ranking_loss) / (
        _LOSS_TOLERANCE * np.nanmean(after.ranking_loss) + 1e-5
    )
    return np.nan_to_num(np.array([precision, loss])) / ranked


def _signs_of_doubt(output: FirstStageOutput, probabilities: Array) -> Array:
    """The features from which the gain of deferring a row is predicted, one row of nine for each."""
    spread = probabilities * (1 - probabilities)
    top, total = probabilities.max(axis=1), probabilities.sum(axis=1)
    runner_up = np.partition(probabilities, -2, axis=1)[:, -2] if probabilities.shape[1] > 1 else 0 * top
    margin = np.abs(probabilities - 0.5).min(axis=1)
    vagueness = spread.sum(axis=1) / (total + 0.1)
    return np.column_stack(
        [margin, top, runner_up / top, total, spread.sum(axis=1), vagueness, output.degrees[:, :3]]
    )
