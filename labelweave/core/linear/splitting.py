"""LLSF by Douglas-Rachford splitting (ADMM), for points of a grid at which many weights are in use.

The Hessian is diagonal in the eigenvectors of XᵀX and of the labels' coupling. Those are too dear for one
fit, but no penalty changes them, and with them a step is a few matrix products. The iterate is a `point`,
which soft thresholding turns into weights.
"""

from typing import NamedTuple

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.linear.descent import Problem, largest_violation
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled
from labelweave.core.solvers.anderson import extrapolate

_STEPS_PER_CYCLE = 8
_MOST_CYCLES = 100
_RELAXATION = 1.7


class Spectrum(NamedTuple):
    """Single precision will do for the eigenvectors, since each cycle starts from an exact gradient."""

    values: Array
    rows: Array
    columns: Array

    @classmethod
    def of(cls, matrix: Array, null_space: bool) -> "Spectrum":
        values, vectors = np.linalg.eigh(matrix)
        if not null_space:
            kept = values > 1e-12 * values[-1]
            values, vectors = values[kept], vectors[:, kept]
        return cls(values, *(np.ascontiguousarray(side, dtype=np.float32) for side in (vectors.T, vectors)))


def approach(
    problem: Problem, gram: Array, correlations: Array, features: Spectrum, labels: Spectrum, start: Array
) -> Array:
    """Weights that meet the tolerance, or else the best found. All labels have one positive L1 penalty."""
    eta, tolerances = float(problem.l1[0]), problem.tol * problem.scales
    null_share = 1 - len(features.values) / len(gram)
    weights = best = point = start
    least, stiffness = np.inf, 0.0
    for _ in range(min(_MOST_CYCLES, problem.max_iter // _STEPS_PER_CYCLE)):
        check_cancelled()
        descent = correlations - weights @ gram - problem.coupling @ weights
        violation = largest_violation(weights, descent, problem.l1, tolerances)
        if violation < least:
            best, least = weights, violation
        if not violation > 1 or not weights.any():
            break
        suited = _suited_stiffness(weights, eta, null_share)
        if not stiffness:
            stiffness = suited
            point = weights + np.where(weights, eta * np.sign(weights), descent.clip(-eta, eta)) / stiffness
        elif not 0.5 < suited / stiffness < 2:
            point, stiffness = weights + (point - weights) * (stiffness / suited), suited
        points = _cycle(point, descent, eta / stiffness, stiffness, *features, *labels)
        guess = extrapolate(points.reshape(len(points), -1))
        if guess is None:
            break
        point = guess.reshape(start.shape)
        weights = _shrink(point, eta / stiffness)
    return best


@kernel
def _suited_stiffness(weights: Array, eta: float, null_share: float) -> float:
    """ADMM's ρ, by an empirical rule.

    It makes the threshold η/ρ about a typical weight, and less where few weights are zero or XᵀX has a null
    space.
    """
    used = np.count_nonzero(weights)
    return eta * used / np.abs(weights).sum() * (1 + 5 * null_share) / (1.001 - used / weights.size)


@kernel(inline="always")
def _shrink(values: Array, threshold: float) -> Array:
    return values - np.minimum(np.maximum(values, -threshold), threshold)


@kernel(fastmath=True)
def _cycle(
    start: Array, descent: Array, threshold: float, stiffness: float,
    curvatures: Array, feature_rows: Array, feature_columns: Array,
    couplings: Array, label_rows: Array, label_columns: Array,
) -> Array:  # fmt: skip
    """`start` and the points after it. `smooth` minimises the quadratic part, and `force` moves it."""
    q, d = start.shape
    points = np.empty((_STEPS_PER_CYCLE + 1, q, d))
    points[0] = start
    smooth = _shrink(start, threshold)
    # In units of the stiffness, so that single precision suits any scale of features.
    force = (descent / stiffness - (start - smooth)).astype(np.float32)
    diagonal = (1 + couplings / stiffness).reshape(q, 1)
    null_gains = ((len(curvatures) < d) / diagonal).astype(np.float32)
    gains = (1 / (diagonal + curvatures / stiffness) - null_gains).astype(np.float32)
    for step in range(_STEPS_PER_CYCLE):
        turned = label_rows @ force
        moved = ((turned @ feature_columns) * gains) @ feature_rows
        for c in range(q):
            for j in range(d):
                moved[c, j] += null_gains[c, 0] * turned[c, j]
        moved = label_columns @ moved
        for c in range(q):
            for j in range(d):
                smooth[c, j] += moved[c, j]
                weight = _shrink(points[step, c, j], threshold)
                change = _RELAXATION * (smooth[c, j] - weight)
                points[step + 1, c, j] = points[step, c, j] + change
                force[c, j] = 2 * (_shrink(points[step + 1, c, j], threshold) - weight) - change
    return points
