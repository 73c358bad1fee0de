"""From the scores of a shortlist to probabilities: one logistic model, quadratic in a few signs of each cell.

The products of signs matter here. A low margin, for one, says little against a label with three rows.
"""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel
from labelweave.core.stored import stored
from labelweave.core.weave.calibration import fit_cells, sample_cells
from labelweave.core.weave.shortlist.stage import COMPANY, LOG_COUNT, NEARNESS, ROOT_LOSS

# `_signs` adds so many, from the rest of the row.
ROW_SIGNS = 2


@stored("weave.shortlist_calibration")
@dataclass
class ShortlistCalibration:
    # Each sign is kept within the range that was learnt from, where the parabolas can be trusted.
    limits: Array  # 2 × signs
    means: Array
    # Upper triangular, over the signs and then the constant 1.
    weights: Array

    def probabilities(self, scores: Array) -> Array:
        """Probabilities (n × k) from the first stage's scores, and then the experts' (m × n × k)."""
        signs = _signs(scores)
        centred = signs.reshape(len(signs), -1).clip(*self.limits[..., None]) - self.means[:, None]
        return _quadratic_sigmoid(centred, self.weights).reshape(scores.shape[1:])


def fit_calibration(scores: Array, truth: Array, seed: int) -> tuple[ShortlistCalibration, float]:
    """The calibration and its log loss. `truth` is n × k."""
    signs = _signs(scores)
    # A label that only held-out rows have would teach that having no rows makes a label likely.
    has_rows = scores[LOG_COUNT] > 0
    rows, places, counts = sample_cells(np.exp(-(scores[ROOT_LOSS] ** 2)), truth, has_rows, seed)
    drawn = signs[:, rows, places]
    limits, means = np.array([drawn.min(axis=1), drawn.max(axis=1)]), drawn.mean(axis=1)
    centred = np.vstack([drawn - means[:, None], np.ones(len(rows), np.float32)])
    first, second = (part[:-1] for part in np.triu_indices(len(centred)))
    fit = fit_cells(centred[first] * centred[second], truth[rows, places], counts)
    weights = np.zeros((len(centred), len(centred)), np.float32)
    weights[first, second], weights[-1, -1] = fit.weights, fit.intercept
    return ShortlistCalibration(limits, means, weights), fit.loss


def _signs(scores: Array) -> Array:
    signs = np.empty((len(scores) + ROW_SIGNS, *scores.shape[1:]), np.float32)
    signs[:-ROW_SIGNS] = scores
    signs[NEARNESS], signs[COMPANY] = np.sqrt(scores[NEARNESS]), np.log(scores[COMPANY] + 1e-3)
    signs[-2], signs[-1] = (
        scores[ROOT_LOSS].min(axis=1, keepdims=True),
        scores[NEARNESS].max(axis=1, keepdims=True),
    )
    return signs


@kernel
def _quadratic_sigmoid(signs: Array, weights: Array) -> Array:
    m, cells = signs.shape
    probabilities = np.empty(cells)
    for cell in range(cells):
        total = weights[m, m]
        for i in range(m):
            slope = weights[i, m]
            for j in range(i, m):
                slope += weights[i, j] * signs[j, cell]
            total += slope * signs[i, cell]
        probabilities[cell] = 1 / (1 + np.exp(-min(max(np.float64(total), -30.0), 30.0)))
    return probabilities
