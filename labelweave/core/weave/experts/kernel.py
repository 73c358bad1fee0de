"""The LEMLL experts: kernel regression on all labels at once.

With no tube and no smoothing, LEMLL is kernel ridge regression, and one factorisation gives its exact
leave-one-out scores. The kernel is a wide bell plus a narrow one, so no width has to be searched for.
"""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import check_cancelled
from labelweave.core.solvers.ridge import DualRidge
from labelweave.core.weave.experts.basis import Basis, KernelExpert
from labelweave.core.weave.experts.nystrom import fit_on_landmarks
from labelweave.core.weave.scaling import Views
from labelweave.core.weave.splits import Trial
from labelweave.core.weave.training import Training

_PENALTIES = {"plain": (0.1, 1.5), "even": (0.03, 0.4)}
_MOST_ROWS_FOR_TWO_PENALTIES = 4000
_MOST_EXACT_ROWS = 6000
_LANDMARKS = 2048
_FEWEST_LANDMARKS = 128
# A couple of thousand landmarks cannot stand for sparse data wider than this.
_WIDEST_APPROXIMATED = 5000


def kernel_seconds(training: Training, size: int | None = None) -> float:
    """For one of the two kernels, over `size` basis rows."""
    n, q = training.Y.shape
    size = size or (n if n <= _MOST_EXACT_ROWS else _LANDMARKS)
    per_value = 1e-10 * training.shape.values / n
    return n * size * (6e-9 + per_value + 2e-10 * q) + 2e-11 * n * size**2 + 3e-11 * size**3 * (size < n)


def try_kernel(training: Training, allowance: float, view: str) -> Trial | None:
    shape, plan = training.shape, training.plan
    n = shape.rows
    size = n if n <= _MOST_EXACT_ROWS else _LANDMARKS
    while kernel_seconds(training, size) > allowance and size >= _FEWEST_LANDMARKS:
        size = min(size // 2, _LANDMARKS)
    if size < n and (size < _FEWEST_LANDMARKS or (shape.is_sparse and shape.columns > _WIDEST_APPROXIMATED)):
        return None
    penalties: tuple[float, ...] = _PENALTIES[view]
    if size > _MOST_ROWS_FOR_TWO_PENALTIES:
        penalties = (float(np.sqrt(np.prod(penalties))),)
    seconds = kernel_seconds(training, size)
    if size == n:
        fitted = training.runner.submit(
            "LEMLL",
            _fit_exactly,
            training.views,
            training.Y,
            plan.groups,
            view,
            penalties,
            detail=view,
            seconds=seconds,
        )
        expert, left_out = fitted.result()
        held_out = left_out[:, plan.judged]
    else:
        expert, held_out = fit_on_landmarks(training, view, penalties, size, seconds)
    name = {"plain": "rbf", "even": "tf-idf" if shape.is_sparse else "laplacian"}[view]
    return Trial(
        f"lemll {name}", expert, held_out.astype(np.float32), probabilistic=(False,) * len(penalties)
    )


def _fit_exactly(
    views: Views, Y: Matrix, groups: Array | None, view: str, penalties: tuple[float, ...]
) -> tuple[KernelExpert, Array]:
    X = getattr(views, view)
    basis = Basis.of(X, view)
    similarities = basis.similarities(X)
    targets = Y.astype(np.float32).toarray()
    fits, left_out = [], []
    for penalty in penalties:
        check_cancelled()
        ridge = DualRidge(similarities, penalty)
        fits.append(ridge.solve(targets))
        left_out.append(ridge.leave_one_out(targets, fits[-1], groups))
    weights = np.hstack([fit.weights for fit in fits], dtype=float)
    intercepts = np.array([fit.intercept for fit in fits], dtype=float)
    return KernelExpert(view, basis, weights, intercepts), np.array(left_out)
