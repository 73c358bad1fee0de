"""The LEMLL experts: kernel regression on all labels at once.

With no tube and no smoothing, LEMLL is kernel ridge regression, and one factorisation gives its exact
leave-one-out scores. The kernel is a wide bell plus a narrow one, so no width has to be searched for.
"""

import numpy as np

from labelweave.core.arrays import Array, Matrix, stored_values
from labelweave.core.linear.ridge import DualRidge
from labelweave.core.runner import Runner, check_cancelled
from labelweave.core.weave.basis import Basis, KernelExpert
from labelweave.core.weave.expert import Plan, Trial
from labelweave.core.weave.nystrom import fit_on_landmarks
from labelweave.core.weave.views import Views

_PENALTIES = {"plain": (0.1, 1.5), "even": (0.03, 0.4)}
_MOST_ROWS_FOR_TWO_PENALTIES = 4000
_MOST_EXACT_ROWS = 6000
_LANDMARKS = 2048
_FEWEST_LANDMARKS = 128
# A couple of thousand landmarks cannot stand for sparse data wider than this.
_WIDEST_APPROXIMATED = 5000


def kernel_seconds(views: Views, Y: Array, size: int | None = None) -> float:
    """For one of the two kernels, over `size` basis rows."""
    n = len(Y)
    size = size or (n if n <= _MOST_EXACT_ROWS else _LANDMARKS)
    per_value = 1e-10 * stored_values(views.plain) / n
    return (
        n * size * (6e-9 + per_value + 2e-10 * Y.shape[1])
        + 2e-11 * n * size**2
        + 3e-11 * size**3 * (size < n)
    )


def try_kernel(
    runner: Runner, views: Views, Y: Array, plan: Plan, allowance: float, view: str
) -> Trial | None:
    n = len(Y)
    size = n if n <= _MOST_EXACT_ROWS else _LANDMARKS
    while kernel_seconds(views, Y, size) > allowance and size >= _FEWEST_LANDMARKS:
        size = min(size // 2, _LANDMARKS)
    X = getattr(views, view)
    if size < n and (size < _FEWEST_LANDMARKS or (views.is_sparse and X.shape[1] > _WIDEST_APPROXIMATED)):
        return None
    penalties: tuple[float, ...] = _PENALTIES[view]
    if size > _MOST_ROWS_FOR_TWO_PENALTIES:
        penalties = (float(np.sqrt(np.prod(penalties))),)
    seconds = kernel_seconds(views, Y, size)
    if size == n:
        fitted = runner.submit(
            "LEMLL", _fit_exactly, X, Y, plan.groups, view, penalties, detail=view, seconds=seconds
        )
        expert, left_out = fitted.result()
        held_out = left_out[:, plan.judged]
    else:
        expert, held_out = fit_on_landmarks(runner, X, Y, plan, view, penalties, size, seconds)
    name = {"plain": "rbf", "even": "tf-idf" if views.is_sparse else "laplacian"}[view]
    return Trial(
        f"lemll {name}", expert, held_out.astype(np.float32), probabilistic=(False,) * len(penalties)
    )


def _fit_exactly(
    X: Matrix, Y: Array, groups: Array | None, view: str, penalties: tuple[float, ...]
) -> tuple[KernelExpert, Array]:
    basis = Basis.of(X, view)
    similarities = basis.similarities(X)
    targets = Y.astype(np.float32)
    fits, left_out = [], []
    for penalty in penalties:
        check_cancelled()
        ridge = DualRidge(similarities, penalty)
        fits.append(ridge.solve(targets))
        left_out.append(ridge.leave_one_out(targets, fits[-1], groups))
    weights = np.hstack([fit.weights for fit in fits], dtype=float)
    intercepts = np.array([fit.intercept for fit in fits], dtype=float)
    return KernelExpert(view, basis, weights, intercepts), np.array(left_out)
