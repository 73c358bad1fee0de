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
from labelweave.core.weave.experts.probing import Outgrown, Probe, blend_error, is_costly, is_intricate
from labelweave.core.weave.inputs.scaling import QUANTILE_OR_IDF, STANDARDISED, Inputs
from labelweave.core.weave.training import Training

_PENALTIES = {STANDARDISED: (0.1, 1.5), QUANTILE_OR_IDF: (0.03, 0.4)}
_MOST_ROWS_FOR_TWO_PENALTIES = 4000
_MOST_EXACT_ROWS = 6000
_LANDMARKS = 2048
_FEWEST_LANDMARKS = 128
# A couple of thousand landmarks cannot stand for sparse data wider than this.
_WIDEST_APPROXIMATED = 5000
# Shares of the error that a step of growth removes. All later steps together remove about as much again.
_SLIGHT_GAIN, _CLEAR_GAIN, _STEEP_GAIN = 0.001, 0.0125, 0.06


class KernelExpert(Expert):
    """Kernel ridge regression on one of the two scalings: exact on few rows, and on landmarks otherwise."""

    name = "lemll"

    def __init__(self, scaling: str) -> None:
        self.scaling = scaling

    def cost(self, training: Training) -> float:
        return costs.kernel_seconds(training.shape, training.Y.shape[1], _basis_size(training.shape.rows))

    def cost_limit(self, training: Training) -> float:
        """On sparse rows the two kernels are much alike, so where they are costly only TF-IDF is tried."""
        spare = training.shape.is_sparse and self.scaling == STANDARDISED
        return costs.routine_seconds(training.shape, training.Y.shape[1]) if spare else np.inf

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        shape, (n, q) = training.shape, training.Y.shape
        size = _basis_size(n)
        while costs.kernel_seconds(shape, q, size) > allowance and size >= _FEWEST_LANDMARKS:
            size = min(size // 2, _LANDMARKS)
        too_wide = shape.is_sparse and shape.columns > _WIDEST_APPROXIMATED
        if size < n and (size < _FEWEST_LANDMARKS or too_wide):
            return None
        if not is_costly(self.cost(training), training, allowance):
            return self._fit(training, size, allowance)
        if shape.is_sparse:
            # A probe's few landmarks would say little about sparse rows.
            return self._fit(training, size, one_penalty=True)
        if _rounded_up(2 * _FEWEST_LANDMARKS, n) == size:
            return self._fit(training, size)
        return Probe(**vars(self._fit(training, _FEWEST_LANDMARKS)))

    def finish(
        self, training: Training, fitted: Candidate, earlier: list[Candidate], required: bool
    ) -> Candidate | None:
        """Doubles a probe's landmarks for as long as that clearly lowers the blend's error."""
        if not isinstance(fitted, Probe):
            return fitted
        shape, (n, q) = training.shape, training.Y.shape
        if required:
            return self._fit(training, _basis_size(n))
        size, error, gained = _FEWEST_LANDMARKS, blend_error([*earlier, fitted], training), 0.0
        while size < _basis_size(n):
            size = _rounded_up(size * (4 if gained > _STEEP_GAIN else 2), n)
            fitted = self._fit(training, size)
            before, error = error, blend_error([*earlier, fitted], training)
            gained = 1 - error / before
            cheap = not is_costly(costs.kernel_seconds(shape, q, _rounded_up(2 * size, n)), training, np.inf)
            if gained < (_SLIGHT_GAIN if cheap or is_intricate(earlier) else _CLEAR_GAIN):
                return fitted
        return Outgrown(**vars(fitted))

    def _fit(
        self, training: Training, size: int, allowance: float = np.inf, one_penalty: bool = False
    ) -> Candidate:
        shape, splits, (n, q) = training.shape, training.splits, training.Y.shape
        seconds = costs.kernel_seconds(shape, q, size)
        penalties: tuple[float, ...] = _PENALTIES[self.scaling]
        if one_penalty or size > _MOST_ROWS_FOR_TWO_PENALTIES:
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


def _rounded_up(landmarks: int, rows: int) -> int:
    """So many landmarks, or the largest basis if that costs little more."""
    return landmarks if landmarks < min(_LANDMARKS, rows / 3) else _basis_size(rows)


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
        fits.append(
            fit_ridge(similarities, targets, unknown, penalty, groups, overwrite=penalty == penalties[-1])
        )
    weights, intercepts, left_out = zip(*fits, strict=True)
    model = FittedKernel(scaling, basis, np.hstack(weights, dtype=float), np.array(intercepts, dtype=float))
    return model, np.array(left_out)
