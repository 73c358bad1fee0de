"""Unknown cells, for the models that cannot leave them out, and for the choices made on whole rows.

A model that sees no label in an unknown cell learns the chance that a label is *both* true and known.
Dividing its scores by the share that is known undoes this, and the calibration then reads known cells only.
Filling the cells with another model's guesses would let each held-out label reach its own score.
"""

import numpy as np

from labelweave.core.arrays import Array

_FEWEST_COMPLETE_ROWS = 30


def score_factors(scores: Array, unknown: Array) -> Array:
    """For out-of-fold scores (m × n × q), the m × q factors that make up for the `unknown` cells (n × q).

    Rows count by their score, since a label may be known more often where it is likely.
    """
    mass, known = scores.clip(0, 1), ~unknown
    known_share = (known.sum(axis=0) + 1) / (len(known) + 1)
    return ((mass.sum(axis=1) + 1) / ((mass * known).sum(axis=1) + known_share)).astype(np.float32)


def without_negatives(positives: Array, unknown: Array) -> Array:
    """Which labels have unknown cells and are true wherever they are known, given their counts."""
    return (positives > 0) & unknown.any(axis=0) & (positives + unknown.sum(axis=0) == len(unknown))


def share_with_labels(Y: Array) -> float:
    """The share of rows that have a label. If few rows are wholly known, NaN may be one."""
    complete = ~np.isnan(Y).any(axis=1)
    rows = Y[complete] if complete.sum() >= _FEWEST_COMPLETE_ROWS else Y
    return float((rows != 0).any(axis=1).mean())
