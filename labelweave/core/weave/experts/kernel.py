"""The LEMLL experts: kernel regression on all labels at once.

With no tube and no smoothing, LEMLL is kernel ridge regression, and one factorisation gives its exact
leave-one-out scores. The kernel is a wide bell plus a narrow one, so no width has to be searched for.
"""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import check_cancelled
from labelweave.core.weave import costs
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.basis import Basis, FittedKernel
from labelweave.core.weave.experts.known_ridge import fit_ridge, is_affordable
from labelweave.core.weave.experts.nystrom import fit_on_landmarks
from labelweave.core.weave.scaling import QUANTILE_OR_IDF, STANDARDISED, Inputs
from labelweave.core.weave.training import Training

_PENALTIES = {STANDARDISED: (0.1, 1.5), QUANTILE_OR_IDF: (0.03, 0.4)}
_MOST_ROWS_FOR_TWO_PENALTIES = 4000
_MOST_EXACT_ROWS = 6000
_LANDMARKS = 2048
_FEWEST_LANDMARKS = 128
# A couple of thousand landmarks cannot stand for sparse data wider than this.
_WIDEST_APPROXIMATED = 5000


class KernelExpert(Expert):
    """Kernel ridge regression on one of the two scalings: exact on few rows, and on landmarks otherwise."""

    name = "lemll"

    def __init__(self, scaling: str) -> None:
        self.scaling = scaling

    def cost(self, training: Training) -> float:
        return costs.kernel_seconds(training.shape, training.Y.shape[1], _basis_size(training.shape.rows))

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        shape, splits, (n, q) = training.shape, training.splits, training.Y.shape
        size = _basis_size(n)
        while (seconds := costs.kernel_seconds(shape, q, size)) > allowance and size >= _FEWEST_LANDMARKS:
            size = min(size // 2, _LANDMARKS)
        too_wide = shape.is_sparse and shape.columns > _WIDEST_APPROXIMATED
        if size < n and (size < _FEWEST_LANDMARKS or too_wide):
            return None
        penalties: tuple[float, ...] = _PENALTIES[self.scaling]
        if size > _MOST_ROWS_FOR_TWO_PENALTIES:
            penalties = (float(np.sqrt(np.prod(penalties))),)
        kernel = "rbf" if self.scaling == STANDARDISED else "tf-idf" if shape.is_sparse else "laplacian"
        unknown = training.unknown
        if unknown is not None and not (size == n and is_affordable(unknown, len(penalties), allowance)):
            unknown = None
        if size == n:
            model, left_out = training.runner.submit(
                "LEMLL", _fit_exactly, training.inputs, training.Y, splits.groups, self.scaling, penalties,
                unknown, detail=kernel, seconds=seconds,
            ).result()  # fmt: skip
            held_out = left_out[:, splits.validation_rows]
        else:
            model, held_out = fit_on_landmarks(training, self.scaling, kernel, penalties, size, seconds)
        kinds = (False,) * len(penalties)
        return Candidate(
            f"lemll {kernel}", model, held_out.astype(np.float32), kinds, skips_unknown=unknown is not None
        )


def _basis_size(rows: int) -> int:
    return rows if rows <= _MOST_EXACT_ROWS else _LANDMARKS


def _fit_exactly(
    inputs: Inputs,
    Y: Matrix,
    groups: Array | None,
    scaling: str,
    penalties: tuple[float, ...],
    unknown: Array | None = None,
) -> tuple[FittedKernel, Array]:
    X = inputs.scaled(scaling)
    basis = Basis.of(X, scaling)
    similarities = basis.similarities(X)
    targets = Y.astype(np.float32).toarray()
    fits = []
    for penalty in penalties:
        check_cancelled()
        fits.append(fit_ridge(similarities, targets, unknown, penalty, groups))
    weights, intercepts, left_out = zip(*fits, strict=True)
    model = FittedKernel(scaling, basis, np.hstack(weights, dtype=float), np.array(intercepts, dtype=float))
    return model, np.array(left_out)
