"""Elastic-net logistic regression on sparse columns, by Newton steps that coordinate descent solves."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

_MOST_STEPS = 100
_SWEEPS_PER_STEP = 2
# A row that is badly wrong has almost no curvature, and would ask for a far longer step than this.
_LONGEST_STEP = 4
_SHORTEST_SHARE = 1e-3


@dataclass(frozen=True)
class LogisticFit:
    weights: Array
    intercept: float
    log_odds: Array  # of every row, whether it was learnt from or not


def log_losses(log_odds: Array, y: Array) -> Array:
    """The log loss of each case. This form is several times faster than `np.logaddexp`."""
    return np.log1p(np.exp(-np.abs(log_odds).clip(max=30))) + np.maximum(log_odds, 0) - y * log_odds


def fit_logistic(
    columns: Matrix,
    y: Array,
    learnt: Array,
    l1: float,
    l2: float,
    start: LogisticFit | None = None,
    tol: float = 0.01,
) -> LogisticFit:
    """Minimises the log loss of the `learnt` rows + l1·‖w‖₁ + (l2/2)·‖w‖², in single precision.

    `columns` is CSC. It stops once a step over all features lowers that by less than `tol` of itself.
    """

    def objective(fit: LogisticFit) -> float:
        penalty = l1 * np.abs(fit.weights).sum() + l2 / 2 * fit.weights @ fit.weights
        return float((log_losses(fit.log_odds, y) * learnt).sum(dtype=float) + penalty)

    positives, count = float(y @ learnt), np.count_nonzero(learnt)
    prior = float(logit((positives + 0.5) / (count + 1)))
    constant = LogisticFit(np.zeros(columns.shape[1]), prior, np.full(len(y), prior, np.float32))
    if not 0 < positives < count:
        return constant
    fit = start or constant
    value, all_features = objective(fit), True
    for _ in range(_MOST_STEPS):
        check_cancelled()
        tried = _newton_step(columns, y, learnt, fit, l1, l2, all_features)
        share = 1.0
        while (reached := objective(tried)) > value:
            if (share := share / 2) < _SHORTEST_SHARE:
                return fit
            tried = _halfway(fit, tried)
        settled = value - reached < tol * reached
        fit, value = tried, reached
        if settled and all_features:
            break
        # Features that are not in use take most of the reading, and seldom come in.
        all_features = settled or not all_features
    return fit


def _newton_step(
    columns: Matrix, y: Array, learnt: Array, fit: LogisticFit, l1: float, l2: float, all_features: bool
) -> LogisticFit:
    p = 1 / (1 + np.exp(-fit.log_odds.clip(-15, 15)))
    rows = np.empty((len(y), 2), dtype=np.float32)
    rows[:, 0] = residuals = (y - p) * learnt
    rows[:, 1] = np.maximum(p * (1 - p) * learnt, np.abs(residuals) / _LONGEST_STEP)
    weights, log_odds = fit.weights.copy(), fit.log_odds.copy()
    shift = _descend(
        columns.indptr, columns.indices, columns.data, rows, weights, log_odds, l1, l2, all_features
    )
    return LogisticFit(weights, fit.intercept + shift, log_odds)


def _halfway(a: LogisticFit, b: LogisticFit) -> LogisticFit:
    return LogisticFit(
        (a.weights + b.weights) / 2, (a.intercept + b.intercept) / 2, (a.log_odds + b.log_odds) / 2
    )


@kernel(fastmath=True)
def _descend(
    starts: Array, places: Array, values: Array, rows: Array,
    weights: Array, log_odds: Array, l1: float, l2: float, all_features: bool,
) -> float:  # fmt: skip
    """Sweeps the quadratic model whose `rows` hold a residual and a curvature each, side by side in memory.

    The intercept is kept at its best throughout, which centres the columns. Returns its change.
    """
    residual = total_curvature = 0.0
    for i in range(len(rows)):
        residual += rows[i, 0]
        total_curvature += rows[i, 1]
    shift = residual / total_curvature
    changes, masses, curvatures = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros(len(weights))
    for sweep in range(_SWEEPS_PER_STEP):
        for j in range(len(weights)):
            if weights[j] == 0 and (sweep or not all_features):
                continue
            first, last = np.uint64(starts[j]), np.uint64(starts[j + 1])
            descent = mass = square = np.float32(0)
            if sweep == 0:
                for at in range(first, last):
                    place, value = np.uint32(places[at]), values[at]
                    descent += value * rows[place, 0]
                    mass += value * rows[place, 1]
                    square += value * value * rows[place, 1]
                masses[j] = mass
                curvatures[j] = np.maximum(square - mass * mass / total_curvature, 0.0)
            else:
                for at in range(first, last):
                    descent += values[at] * rows[np.uint32(places[at]), 0]
            target = descent - masses[j] * shift + curvatures[j] * weights[j]
            best = np.sign(target) * max(abs(target) - l1, 0.0) / (curvatures[j] + l2)
            change = best - weights[j]
            if change == 0:
                continue
            weights[j] = best
            changes[j] += change
            shift -= change * masses[j] / total_curvature
            step = np.float32(change)
            for at in range(first, last):
                place = np.uint32(places[at])
                rows[place, 0] -= step * values[at] * rows[place, 1]
    for j in range(len(weights)):
        if changes[j] != 0:
            step = np.float32(changes[j])
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                log_odds[np.uint32(places[at])] += step * values[at]
    for i in range(len(log_odds)):
        log_odds[i] += np.float32(shift)
    return shift
