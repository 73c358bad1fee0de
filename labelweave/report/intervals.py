"""95% intervals for the metrics, and the baseline that they are shown beside."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.metrics import (
    ALL_METRICS,
    label_metrics,
    ranking_metrics,
    score_with_top_k,
    top_k_metrics,
)

Metrics = dict[str, float]
Intervals = dict[str, tuple[float, float]]
JACKKNIFE_PARTS = 20
_BASELINE_SHORTLIST = 50


def mean_over(folds: list[Metrics]) -> Metrics:
    """Each metric's mean over the folds in which it is defined."""
    return {name: float(values.mean()) if len(values) else np.nan for name, values in _defined(folds).items()}


def fold_intervals(folds: list[Metrics], test_to_train: float) -> Intervals:
    """Student's t, with the variance raised because folds share training rows (Nadeau and Bengio, 2003)."""
    mean = mean_over(folds)
    return {
        name: _t_interval(name, mean[name], values, lambda count: (1 + count * test_to_train) / (count - 1))
        for name, values in _defined(folds).items()
    }


def row_intervals(
    Y: Matrix, labels: Matrix, scores: Matrix, groups: Array | None = None, weights: Array | None = None
) -> Intervals:
    """For one test set: a jackknife that leaves out a twentieth of the rows, or groups, at a time."""
    return jackknife_intervals(jackknife(Y, labels, scores, groups, weights))


def jackknife(
    Y: Matrix, labels: Matrix, scores: Matrix, groups: Array | None = None, weights: Array | None = None
) -> list[Metrics]:
    """The metrics of all rows, and then of all but each part in turn. A group lies within one part."""
    units = np.arange(Y.shape[0]) if groups is None else np.unique(groups, return_inverse=True)[1]
    part_of = np.random.default_rng(0).permutation(units.max() + 1)[units] % JACKKNIFE_PARTS
    samples = [rows for part in (-1, *np.unique(part_of)) if (rows := part_of != part).any()]
    Y = Y if sparse.issparse(scores) else dense(Y)
    return [score_with_top_k(Y[rows], labels[rows], scores[rows], weights) for rows in samples]


def jackknife_intervals(samples: list[Metrics]) -> Intervals:
    whole, partial = samples[0], _defined(samples[1:])
    return {
        name: _t_interval(name, middle, partial.get(name, np.zeros(0)), lambda count: count - 1)
        for name, middle in whole.items()
    }


def frequency_baseline(
    training_rates: Array, Y: Matrix, weights: Array | None = None, shortlist: bool = False
) -> Metrics:
    """The scores of a guess that knows only how common each label was in training.

    It gives every row either the labels that most rows had, or as many of the commonest labels as a row
    had on average. Each metric takes the better of the two, so that the baseline is no straw man.
    Beside a model with a `shortlist`, it too ranks only its best labels.
    """
    rates = np.pad(training_rates, (0, Y.shape[1] - len(training_rates)))
    order = np.argsort(-rates, kind="stable")

    def for_each_row(labels: Array, values: Array) -> Matrix:
        row = np.zeros((1, len(rates)), values.dtype)
        row[0, labels] = values[labels]
        return (sparse.csr_array(row) if shortlist else row)[np.zeros(Y.shape[0], int)]

    scores = for_each_row(order[:_BASELINE_SHORTLIST] if shortlist else order, rates)
    choices = np.flatnonzero(rates > 0.5), order[: max(1, round(rates.sum()))]
    guesses = [label_metrics(Y, for_each_row(labels, np.ones(len(rates), np.uint8))) for labels in choices]
    best = {
        name: (max if ALL_METRICS[name] else min)(guess[name] for guess in guesses) for name in guesses[0]
    }
    return best | ranking_metrics(Y, scores) | top_k_metrics(Y, scores, weights)


def _defined(results: list[Metrics]) -> dict[str, Array]:
    names = results[0] if results else ()
    columns = {name: np.array([result[name] for result in results], dtype=float) for name in names}
    return {name: values[~np.isnan(values)] for name, values in columns.items()}


def _t_interval(
    name: str, middle: float, values: Array, factor: Callable[[int], float]
) -> tuple[float, float]:
    """A 95% t interval about `middle`, with the variance of `values` times `factor(len(values))`."""
    if len(values) < 2:
        return np.nan, np.nan
    half_width = stdtrit(len(values) - 1, 0.975) * np.sqrt(values.var() * factor(len(values)))
    highest = np.inf if name == "coverage" else 1
    return float(max(middle - half_width, 0)), float(min(middle + half_width, highest))
