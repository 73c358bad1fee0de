"""95% intervals for the metrics, and the baseline that they are shown beside."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from labelweave.core.arrays import Array
from labelweave.core.metrics import METRICS, score_all

Metrics = dict[str, float]
Intervals = dict[str, tuple[float, float]]
JACKKNIFE_PARTS = 20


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


def row_intervals(Y: Array, labels: Array, scores: Array, groups: Array | None = None) -> Intervals:
    """For one test set: a jackknife that leaves out a twentieth of the rows, or groups, at a time."""
    units = np.arange(len(Y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    part_of = np.random.default_rng(0).permutation(units.max() + 1)[units] % JACKKNIFE_PARTS
    kept = [part_of != part for part in np.unique(part_of)]
    whole = score_all(Y, labels, scores)
    partial = [score_all(Y[rows], labels[rows], scores[rows]) for rows in kept if rows.any()]
    return {
        name: _t_interval(name, whole[name], values, lambda count: count - 1)
        for name, values in _defined(partial).items()
    }


def frequency_baseline(training_rates: Array, Y: Array) -> Metrics:
    """The scores of a guess that knows only how common each label was in training.

    It gives every row either the labels that most rows had, or as many of the commonest labels as a row
    had on average. Each metric takes the better of the two, so that the baseline is no straw man.
    """
    rates = np.pad(training_rates, (0, Y.shape[1] - len(training_rates)))
    commonest = np.zeros(len(rates), dtype=bool)
    commonest[np.argsort(-rates, kind="stable")[: max(1, round(rates.sum()))]] = True
    scores = np.tile(rates, (len(Y), 1))
    guesses = [
        score_all(Y, np.tile(on.astype(np.uint8), (len(Y), 1)), scores) for on in (rates > 0.5, commonest)
    ]
    return {
        name: (max if higher else min)(guess[name] for guess in guesses) for name, higher in METRICS.items()
    }


def _defined(results: list[Metrics]) -> dict[str, Array]:
    columns = {name: np.array([result[name] for result in results], dtype=float) for name in METRICS}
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
