"""Chooses the untagged rows whose tags would teach most.

A label's score is taken for a Gaussian process. Rows are chosen one at a time, each for the greatest drop
in the variance summed over all untagged rows (Yu, Bi and Tresp, 2006). That favours typical rows, and
passes over those that are like a tagged or chosen one. Rows whose labels are in doubt count for more.
"""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.runner import check_cancelled
from labelweave.core.tagging.similarity import KernelRidge, penalised

_NOISE = 1.0
_FEWEST_TO_LEARN_FROM = 20
# A label's doubt falls by a factor of e for each such step of its score away from the threshold.
_DOUBT_WIDTH = 0.08
_MOST_DOUBTFUL_LABELS = 3


@dataclass(frozen=True)
class Choice:
    """A chosen row: its place among the untagged ones, its likely and doubtful labels, best first, and the
    share of untagged rows to which it is nearer than any other tagged or chosen row."""

    row: int
    likely: list[int]
    doubtful: list[int]
    share: float


def choose_rows(kernel: Array, Y: Array, count: int) -> list[Choice]:
    """The best `count` rows, best first. The kernel's first rows are the tagged ones, with the labels `Y`."""
    known = len(Y)
    across, covariance = kernel[known:, :known], kernel[known:, known:].copy()
    margins, doubt = np.zeros((len(across), 0)), np.ones(len(across))
    if known:
        covariance -= across @ penalised(kernel[:known, :known], _NOISE).solve(across.T)
    if known >= _FEWEST_TO_LEARN_FROM and Y.any():
        ridge = KernelRidge(kernel[:known, :known], Y)
        margins = _evened(ridge.scores(across)) - _best_threshold(_evened(ridge.held_out_scores()), Y)
        doubt = np.exp(-np.abs(margins) / _DOUBT_WIDTH).sum(axis=1) + 1e-6
    rows = reduce_variance(covariance, doubt / doubt.mean(), count)
    nearest = kernel[known:, np.r_[known + rows, :known]].argmax(axis=1)
    shares = np.bincount(nearest, minlength=len(rows)) / len(nearest)
    return [
        Choice(row, *_labels_of(margins[row]), share)
        for row, share in zip(rows.tolist(), shares.tolist(), strict=False)
    ]


def reduce_variance(covariance: Array, weights: Array, count: int) -> Array:
    """Greedily, the rows that most lower the weighted variance of all, times the root of their own weight."""
    weights = weights.astype(covariance.dtype)
    preference, variances = np.sqrt(weights), covariance.diagonal().copy()
    gains = np.einsum("i,ij,ij->j", weights, covariance, covariance)
    # The covariance given the chosen rows is `covariance` less the Gram matrix of these.
    factors = np.zeros((min(count, len(weights)), len(weights)), covariance.dtype)
    chosen = np.zeros(len(factors), int)
    for step in range(len(factors)):
        check_cancelled()
        worth = preference * gains / (variances + _NOISE)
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


def _evened(scores: Array) -> Array:
    """Raises the scores of rows whose best score is low, since ridge shrinks those of unfamiliar rows."""
    return scores / np.sqrt(np.maximum(scores.max(axis=1, keepdims=True), 0.02))


def _best_threshold(scores: Array, Y: Array) -> float:
    """The one threshold for all labels that gives the highest micro F1."""
    order = np.argsort(-scores, axis=None)
    f1 = np.cumsum(Y.ravel()[order]) / (Y.sum() + np.arange(1, Y.size + 1))
    last = f1.argmax()
    return float(scores.ravel()[order[last : last + 2]].mean())


def _labels_of(margins: Array) -> tuple[list[int], list[int]]:
    likely = np.argsort(-margins, kind="stable")[: np.sum(margins > 0)]
    near = np.argsort(np.abs(margins), kind="stable")[:_MOST_DOUBTFUL_LABELS]
    return likely.tolist(), near[np.abs(margins[near]) < 2 * _DOUBT_WIDTH].tolist()
