"""Platt's sigmoid, from decision values to probabilities (Lin, Lin and Weng, Machine Learning 68, 2007)."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.solvers.newton import newton_logistic


def fit_sigmoid(decisions: Array, positive: Array) -> tuple[float, float]:
    """Slope and offset of the log-odds, by Newton's method on Platt's smoothed targets.

    The slope is never negative: a handful of held-out positives is no reason to turn a ranking round.
    """
    n_on = np.count_nonzero(positive)
    targets = np.where(positive, (n_on + 1) / (n_on + 2), 1 / (len(positive) - n_on + 2))
    rate = targets.mean()
    base = float(np.log(rate / (1 - rate)))
    middle, width = decisions.mean(), decisions.std()
    if width < 1e-9 or (decisions - middle) @ targets <= 0:
        return 0.0, base
    design = np.vstack([(decisions - middle) / width, np.ones(len(decisions))])
    counts, ridge, start = np.ones(len(targets)), np.full(2, 1e-12), np.array([0, base])
    line, _, _ = newton_logistic(design, targets, counts, ridge, start, atol=1e-8, rtol=0, shrink=2)
    return float(line[0] / width), float(line[1] - line[0] * middle / width)
