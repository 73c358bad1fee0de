"""Stacking: calibrating the experts' scores together, and dropping the experts that add too little."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.encoders.encoder import Encoder
from labelweave.core.stored import stored
from labelweave.core.validation import has_unknown
from labelweave.core.weave.calibration import Calibration, Fit, fit_calibration
from labelweave.core.weave.experts.base import FittedExpert
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.unknown_cells import score_factors

# An expert is dropped if it has less than this weight in the blend, and removes less of the loss.
_LEAST_WEIGHT = 0.03
_LEAST_GAIN = 0.003
# Each feature of a useless score removes about half a unit of loss by chance, which counts on few rows.
_LEAST_GAIN_PER_SCORE = 2.5


class Calibrator(Protocol):
    def probabilities(self, scores: Array) -> Array: ...


@stored("weave.panel")
@dataclass
class Stack:
    """The experts that deferred rows go to. The calibration reads the first stage's scores, then theirs."""

    experts: list[FittedExpert]
    calibration: Calibrator

    @property
    def encoder(self) -> Encoder | None:
        return next((expert.encoder for expert in self.experts if hasattr(expert, "encoder")), None)

    def probabilities(self, inputs: Inputs, first_scores: Array) -> Array:
        scores = [first_scores, *(expert.scores(inputs) for expert in self.experts)]
        return self.calibration.probabilities(np.concatenate(scores, dtype=np.float32))


@dataclass(frozen=True)
class StackFit:
    kept: list[int]  # places in the list of experts, the first stage being 0
    calibration: Calibration
    weights: list[float]
    held_out: Array  # calibrated probabilities for the validation rows


def fit_stack(
    held_out: list[Array],
    probabilistic: list[tuple[bool, ...]],
    Y: Array,
    rates: Array,
    varies: Array,
    seed: int,
    drop: bool,
    skip_unknown: Sequence[bool] = (),
) -> StackFit:
    """Calibrates the out-of-fold scores of the first stage and the experts, each m × n × q.

    With `drop`, experts that add too little are left out and the rest are calibrated again. NaN in `Y` marks
    unknown cells, and `skip_unknown` then says which of the models left them out.
    """

    def calibrate(kept: list[int]) -> tuple[Fit, Array, list[Array]]:
        owner = np.repeat(kept, [len(held_out[place]) for place in kept])
        scores = np.concatenate([held_out[place] for place in kept])
        factors = None
        if has_unknown(Y):
            factors = score_factors(scores, np.isnan(Y))
            factors[np.array(skip_unknown)[owner]] = 1
        fit = fit_calibration(
            scores if factors is None else scores * factors[:, None],
            np.concatenate([probabilistic[place] for place in kept]),
            Y,
            rates,
            varies,
            seed,
        )
        fit.calibration.factors = factors
        return fit, scores, [np.flatnonzero(owner == place) for place in kept]

    def shares(fit: Fit, parts: list[Array]) -> list[float]:
        return [
            float(fit.calibration.blend[part].sum() / (fit.calibration.blend.sum() or 1)) for part in parts
        ]

    kept = list(range(len(held_out)))
    fit, scores, parts = calibrate(kept)
    useful = [
        place
        for place, weight, part in zip(kept, shares(fit, parts), parts, strict=True)
        if place == 0
        or weight >= _LEAST_WEIGHT
        or fit.loss_without(part) >= max(_LEAST_GAIN * fit.loss, _LEAST_GAIN_PER_SCORE * len(part))
    ]
    if drop and useful != kept:
        kept = useful
        fit, scores, parts = calibrate(kept)
    return StackFit(kept, fit.calibration, shares(fit, parts), fit.calibration.probabilities(scores))
