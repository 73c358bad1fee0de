"""Chooses the untagged rows whose tags would teach most.

A label's score is taken for a Gaussian process. Rows are chosen one at a time, each for the greatest drop
in the variance summed over all untagged rows (Yu, Bi and Tresp, 2006). That favours typical rows, and
passes over those that are like a tagged or chosen one. Rows whose labels are in doubt count for more.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from labelweave.core.arrays import Array
from labelweave.core.rules import Rules
from labelweave.core.runner import check_cancelled
from labelweave.core.tagging.scores import LabelScores, Likeness
from labelweave.core.tagging.similarity import penalised
from labelweave.core.weave.decisions.thresholds import fit_decision

_NOISE = 0.5
_FEWEST_TO_LEARN_FROM = 20
# A label is in doubt if its log-odds are this close to those of the threshold.
_DOUBT_WIDTH = 1.0
_MOST_DOUBTFUL_LABELS = 3


@dataclass(frozen=True)
class Choice:
    """A chosen row: its place among the untagged ones, its likely and doubtful labels, best first, and the
    share of untagged rows to which it is nearer than any other tagged or chosen row."""

    row: int
    likely: list[int]
    doubtful: list[int]
    share: float


def choose_rows(likeness: Likeness, Y: Array, count: int, rules: Rules | None, seed: int) -> list[Choice]:
    """The best `count` rows, best first. The first rows are the tagged ones, with the labels `Y`."""
    known, kernel = len(Y), likeness.kernel
    across, covariance = kernel[known:, :known], kernel[known:, known:].copy()
    margins, doubt = np.zeros((len(across), 0)), np.ones(len(across))
    if known:
        covariance -= across @ penalised(kernel[:known, :known], _NOISE).solve(across.T)
    if known >= _FEWEST_TO_LEARN_FROM and Y.any():
        scores = LabelScores(likeness, Y)
        calibration = scores.calibration(seed)
        held_out, chances = map(calibration.probabilities, (scores.tagged, scores.untagged))
        margins = logit(chances) - logit(fit_decision(held_out, Y, "micro_f1", 0, None).thresholds)
        doubt = (chances * (1 - chances)).sum(axis=1) + 1e-6
    rows = reduce_variance(covariance, doubt / doubt.mean(), count)
    likely = margins[rows] > 0
    if rules is not None and likely.any():
        likely = rules.enforce(likely, expit(margins[rows])) > 0
    nearest = kernel[known:, np.r_[known + rows, :known]].argmax(axis=1)
    shares = np.bincount(nearest, minlength=len(rows)) / len(nearest)
    return [
        Choice(row, *_labels_of(margins[row], on), share)
        for row, on, share in zip(rows.tolist(), likely, shares.tolist(), strict=False)
    ]


def reduce_variance(covariance: Array, weights: Array, count: int) -> Array:
    """Greedily, the rows that most lower the weighted variance of all."""
    weights = weights.astype(covariance.dtype)
    variances = covariance.diagonal().copy()
    gains = np.einsum("i,ij,ij->j", weights, covariance, covariance)
    # The covariance given the chosen rows is `covariance` less the Gram matrix of these.
    factors = np.zeros((min(count, len(weights)), len(weights)), covariance.dtype)
    chosen = np.zeros(len(factors), int)
    for step in range(len(factors)):
        check_cancelled()
        worth = gains / (variances + _NOISE)
        worth[chosen[:step]] = -np.inf
        chosen[step] = row = worth.argmax()
        earlier = factors[:step]
        factor = (covariance[row] - earlier[:, row] @ earlier) / np.sqrt(variances[row] + _NOISE)
        weighted = weights * factor
        spread = covariance @ weighted - (earlier @ weighted) @ earlier
        gains += factor * (factor * (weighted @ factor) - 2 * spread)
        variances -= factor**2
        factors[step] = factor
    return chosen


def _labels_of(margins: Array, on: Array) -> tuple[list[int], list[int]]:
    likely = np.flatnonzero(on)[np.argsort(-margins[on], kind="stable")]
    near = np.argsort(np.abs(margins), kind="stable")[:_MOST_DOUBTFUL_LABELS]
    return likely.tolist(), near[np.abs(margins[near]) < _DOUBT_WIDTH].tolist()
