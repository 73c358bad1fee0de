"""Support vector machines with an intercept, by sequential minimal optimisation.

With signs y = ±1, the dual is over β = yα: minimise ½βᵀKβ − yᵀβ, where Σβ = 0 and β lies between 0 and
Cy. The residual r = y − Kβ is the negative gradient. At the optimum, no β that may rise has a larger
residual than one that may fall, and the intercept lies between the two. Pairs are chosen as in LIBSVM
(Fan, Chen and Lin, JMLR 6, 2005), by branch-free passes in single precision that compile to vector code.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

TOLERANCE = 1e-3
# Limits that only a hopelessly ill-conditioned problem reaches. It then gets the best answer so far.
MOST_ROUNDS = 100
STEPS_PER_ROW = 20
LEAST_WORKING_ROWS = 192
MOST_WORKING_ROWS = 768
_FAR = np.float32(1e30)


def kernel_svm(K: Array, positive: Array, C: float) -> tuple[Array, float, Array]:
    """β, the intercept and the training rows' decision values, from a float32 kernel matrix."""
    signs, low, high = _bounds(positive, C)
    beta, residual = np.zeros(len(K)), signs.astype(np.float32)
    for _ in range(MOST_ROUNDS):
        check_cancelled()
        if _optimise_pairs(K, beta, residual, low, high, TOLERANCE, STEPS_PER_ROW * len(K)):
            break
    else:
        _warn_unfinished()
    intercept = _intercept(beta, residual, low, high)
    return beta, intercept, signs - residual + intercept


def linear_svm(
    Z: Array, positive: Array, C: float | Array, start: Array | None = None, tolerance: float = TOLERANCE
) -> tuple[Array, float]:
    """β and the intercept; the weights are `β @ Z`. Centre `Z` first. A row whose `C` is 0 is left out.

    Each round solves for the rows that are furthest from optimal, so no n × n matrix is formed.
    """
    signs, low, high = _bounds(positive, C)
    beta = np.zeros(len(Z)) if start is None else start.copy()
    single = Z.astype(np.float32)
    weights = beta @ Z
    # A round moves only so many rows, and at worst they all have to move.
    for _ in range(MOST_ROUNDS + 10 * len(Z) // MOST_WORKING_ROWS):
        check_cancelled()
        residual = signs - Z @ weights
        gap, rising, falling, n_free = _urgency(beta, residual, low, high)
        if gap <= tolerance:
            break
        size = 2 * n_free + min(LEAST_WORKING_ROWS + Z.shape[1], MOST_WORKING_ROWS)
        rows = _working_rows(rising, falling, size)
        part, working = beta[rows], single[rows]
        _optimise_pairs(
            working @ working.T.copy(),
            part,
            (residual[rows] - residual[rows].mean()).astype(np.float32),
            low[rows],
            high[rows],
            max(0.9 * tolerance, 0.05 * gap),
            STEPS_PER_ROW * len(rows),
        )
        weights += (part - beta[rows]) @ Z[rows]
        beta[rows] = part
    else:
        _warn_unfinished()
    return beta, _intercept(beta, signs - Z @ weights, low, high)


def without_rows(beta: Array, left_out: Array) -> Array:
    """A feasible start near `beta` for the problem that lacks some rows."""
    beta = np.where(left_out, 0, beta)
    excess = beta.sum()
    # Emptying a few coefficients leaves the rest at their bounds, which shrinking them all would not.
    heavy = np.flatnonzero(beta * excess > 0)
    sizes = np.abs(beta[heavy])
    beta[heavy] = np.sign(excess) * np.clip(np.cumsum(sizes) - abs(excess), 0, sizes)
    return beta


def _warn_unfinished() -> None:
    message = "An SVM stopped short of its optimum. Lower C, or scale the features."
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _bounds(positive: Array, C: float | Array) -> tuple[Array, Array, Array]:
    signs = np.where(positive, 1.0, -1.0)
    return signs, np.minimum(C * signs, 0), np.maximum(C * signs, 0)


def _working_rows(rising: Array, falling: Array, size: int) -> Array:
    if size >= len(rising):
        return np.arange(len(rising))
    chosen = np.zeros(len(rising), bool)
    for urgency in (rising, falling):
        chosen[np.argpartition(urgency, -(size // 2))[-(size // 2) :]] = True
    return np.flatnonzero(chosen)


@kernel
def _urgency(beta: Array, residual: Array, low: Array, high: Array) -> tuple[float, Array, Array, int]:
    """The optimality gap, how much each β wants to rise and to fall, and how many are off their bounds."""
    rising, falling = np.empty(len(beta)), np.empty(len(beta))
    top, bottom, n_free = -np.inf, -np.inf, 0
    for row in range(len(beta)):
        rising[row] = residual[row] if beta[row] < high[row] else -1e30
        falling[row] = -residual[row] if beta[row] > low[row] else -1e30
        top, bottom = max(top, rising[row]), max(bottom, falling[row])
        if low[row] < beta[row] < high[row]:
            n_free += 1
            # These shape the solution, so they always stay in the working set.
            rising[row] += 1e6
            falling[row] += 1e6
    return top + bottom, rising, falling, n_free


@kernel
def _intercept(beta: Array, residual: Array, low: Array, high: Array) -> float:
    total, n_free, top, bottom = 0.0, 0, -np.inf, np.inf
    for row in range(len(beta)):
        if low[row] < beta[row] < high[row]:
            total += residual[row]
            n_free += 1
        elif beta[row] < high[row]:
            top = max(top, residual[row])
        elif beta[row] > low[row]:
            bottom = min(bottom, residual[row])
    return total / n_free if n_free else (top + bottom) / 2


@kernel(inline="always")
def _ordered(value: float) -> np.int32:
    """A float32 as an integer of the same order, since only integer maxima compile to vector code."""
    bits = np.float32(value).view(np.int32)
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@kernel
def _first_largest(keys: Array) -> np.int32:
    largest = keys[0]
    for at in range(len(keys)):
        largest = max(largest, keys[at])
    first = np.int32(len(keys))
    for at in range(len(keys)):
        first = min(first, np.int32(at) if keys[at] == largest else np.int32(len(keys)))
    return first


@kernel
def _optimise_pairs(
    K: Array, beta: Array, residual: Array, low: Array, high: Array, tolerance: float, most_steps: int
) -> bool:
    """Improves `beta` and `residual` in place, and says whether the gap fell to `tolerance`."""
    n = len(beta)
    zero, flat = np.float32(0), np.float32(1e-12)
    diagonal, keys = np.empty(n, np.float32), np.empty(n, np.int32)
    cannot_rise, cannot_fall = np.empty(n, np.float32), np.empty(n, np.float32)
    for row in range(n):
        diagonal[row] = K[row, row]
        cannot_rise[row] = zero if beta[row] < high[row] else _FAR
        cannot_fall[row] = zero if beta[row] > low[row] else _FAR
        keys[row] = _ordered(residual[row] - cannot_rise[row])
    for _ in range(most_steps):
        up = _first_largest(keys)
        top, up_row, up_diagonal = residual[up] - cannot_rise[up], K[up], diagonal[up]
        violations = np.int32(0)
        for row in range(n):
            slope = max(top - residual[row] - cannot_fall[row], zero)
            curvature = max(up_diagonal + diagonal[row] - up_row[row] - up_row[row], flat)
            keys[row] = np.float32(slope * slope / curvature).view(np.int32)
            violations = np.int32(violations + (slope > np.float32(tolerance)))
        if violations == 0:
            return True
        down = _first_largest(keys)
        down_row = K[down]
        curvature = max(up_diagonal + diagonal[down] - up_row[down] - up_row[down], flat)
        room_up, room_down = high[up] - beta[up], beta[down] - low[down]
        step = min(np.float64((top - residual[down]) / curvature), room_up, room_down)
        beta[up] = high[up] if step == room_up else beta[up] + step
        beta[down] = low[down] if step == room_down else beta[down] - step
        for row in (up, down):
            cannot_rise[row] = zero if beta[row] < high[row] else _FAR
            cannot_fall[row] = zero if beta[row] > low[row] else _FAR
        for row in range(n):
            residual[row] -= np.float32(step) * (up_row[row] - down_row[row])
            keys[row] = _ordered(residual[row] - cannot_rise[row])
    return False
