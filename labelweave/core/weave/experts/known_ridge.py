"""Kernel ridge regression in which each label learns only from the rows on which it is known."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.runner import check_cancelled
from labelweave.core.solvers.ridge import DualRidge

_SECONDS_PER_CUBED_ROW = 2e-11
_MOST_SECONDS = 20.0


def is_affordable(unknown: Array, fits: int, allowance: float) -> bool:
    """Whether there is time to factorise `fits` matrices for each distinct set of known rows."""
    sizes = [len(rows) for rows, _ in _known_sets(unknown)]
    return _SECONDS_PER_CUBED_ROW * fits * sum(size**3 for size in sizes) <= min(allowance, _MOST_SECONDS)


def fit_ridge(
    similarities: Array,
    targets: Array,
    unknown: Array | None,
    penalty: float,
    groups: Array | None,
    overwrite: bool = False,
) -> tuple[Array, Array, Array]:
    """Weights (n × q), intercepts (q), and each row's scores from a fit without it or its group (n × q)."""
    if unknown is None:
        ridge = DualRidge(similarities, penalty, overwrite)
        fit = ridge.solve(targets)
        return fit.weights, fit.intercept, ridge.leave_one_out(targets, fit, groups)
    weights, left_out = np.zeros_like(targets), np.zeros_like(targets)
    intercepts = np.zeros(targets.shape[1], targets.dtype)
    for rows, labels in _known_sets(unknown):
        check_cancelled()
        own_groups = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        if len(rows) < 2 or (own_groups is not None and not own_groups.any()):
            continue
        cells, kernel_rows = np.ix_(rows, labels), similarities[rows]
        own, intercepts[labels], scores = fit_ridge(
            kernel_rows.take(rows, axis=1), targets[cells], None, penalty, own_groups
        )
        left_out[:, labels] = kernel_rows.T @ own + intercepts[labels]
        weights[cells], left_out[cells] = own, scores
    return weights, intercepts, left_out


def _known_sets(unknown: Array) -> list[tuple[Array, Array]]:
    """Each distinct set of known rows, with the labels that have it."""
    labels_of: dict[bytes, list[int]] = {}
    for label, column in enumerate(unknown.T):
        labels_of.setdefault(column.tobytes(), []).append(label)
    return [(np.flatnonzero(~unknown[:, labels[0]]), np.array(labels)) for labels in labels_of.values()]
