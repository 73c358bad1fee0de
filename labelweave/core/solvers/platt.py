"""Platt's sigmoid, from decision values to probabilities (Lin, Lin and Weng, Machine Learning 68, 2007)."""

import numpy as np
from scipy.special import expit

from labelweave.core.arrays import Array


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

    def loss(line: Array) -> float:
        odds = line @ design
        return np.maximum(odds, 0).sum() + np.log1p(np.exp(-np.abs(odds))).sum() - targets @ odds

    line = np.array([0, base])
    current = loss(line)
    for _ in range(50):
        chance = expit(line @ design)
        gradient = design @ (chance - targets)
        step = np.linalg.solve((design * (chance * (1 - chance))) @ design.T + 1e-12 * np.eye(2), gradient)
        if step @ gradient < 1e-8:
            break
        while (trial := loss(line - step)) > current and step @ gradient > 1e-10:
            step /= 2
        line, current = line - step, trial
    return float(line[0] / width), float(line[1] - line[0] * middle / width)
