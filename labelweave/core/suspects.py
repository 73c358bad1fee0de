"""Finding the cells of a label matrix whose given value looks wrong."""

import numpy as np

from labelweave.core.arrays import Array

_MOST_CELLS = 50
_LEAST_ERROR = 0.8


def worst_cells(suspect: Array, severities: list[Array], most: int) -> tuple[Array, Array]:
    """Rows and labels of the `suspect` cells, the most severe first. Later `severities` break ties."""
    rows, labels = np.nonzero(suspect)
    order = np.lexsort([-severity[rows, labels] for severity in reversed(severities)])[:most]
    return rows[order], labels[order]


def contradicted_cells(probabilities: Array, Y: Array, rates: Array | None = None) -> Array:
    """Row, label and probability where calibrated out-of-fold probabilities contradict `Y`.

    These are missing labels that the model is sure of, and given labels far less likely than their base rate.
    """
    missing = (Y == 0) & (probabilities > _LEAST_ERROR)
    unlikely = (Y == 1) & (probabilities < (1 - _LEAST_ERROR) * (Y.mean(axis=0) if rates is None else rates))
    rows, labels = worst_cells(missing | unlikely, [np.abs(Y - probabilities)], _MOST_CELLS)
    return np.column_stack([rows, labels, probabilities[rows, labels]])
