"""Trying the experts, and keeping those that pay for themselves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.stored import stored
from labelweave.core.weave.calibration import Calibration, Fit, blend_weights, fit_calibration
from labelweave.core.weave.experts import cckel as labelsets
from labelweave.core.weave.experts.forest import try_forest
from labelweave.core.weave.experts.kernel import kernel_seconds, try_kernel
from labelweave.core.weave.experts.logistic import logistic_seconds, try_logistic
from labelweave.core.weave.experts.network import network_seconds, try_network
from labelweave.core.weave.scaling import Views
from labelweave.core.weave.splits import Expert, Trial
from labelweave.core.weave.training import Training

EXPERTS = ("lemll", "network", "forest", "logistic", "cckel")
# Given the seconds that it may take: a trial, the scores of CCkEL's first fold, or None.
Attempt = Callable[[Training, float], Trial | Array | None]
# An expert is dropped if it has less than this weight in the blend, and removes less of the loss.
_LEAST_WEIGHT = 0.03
_LEAST_GAIN = 0.001
_SECONDS_TO_SPARE = 2.0
_LOGISTIC_COST = 15


@stored("weave.panel")
@dataclass
class Panel:
    """The experts that deferred rows go to. The calibration reads the first stage's scores, then theirs."""

    experts: list[Expert]
    calibration: Calibration

    def probabilities(self, views: Views, first_opinions: Array) -> Array:
        opinions = [first_opinions, *(expert.scores(views) for expert in self.experts)]
        return self.calibration.probabilities(np.concatenate(opinions, dtype=np.float32))


def choose_attempts(training: Training, named: Sequence[str] | None) -> dict[str, Attempt]:
    """The experts that are `named`, or else all that suit the data. Those that divide least come first."""
    wanted = EXPERTS if named is None else named
    attempts: dict[str, Attempt] = {}
    if "network" in wanted:
        attempts["network"] = try_network
    if "lemll" in wanted:
        attempts |= {view: partial(try_kernel, view=view) for view in ("even", "plain")}
    if "forest" in wanted:
        attempts["forest"] = try_forest
    if (
        "logistic" in wanted
        and training.shape.is_sparse
        and (named is not None or _affords_logistic(training))
    ):
        attempts["logistic"] = try_logistic
    if "cckel" in wanted and (named is not None or _affords_labelsets(training)):
        attempts["cckel"] = _audition
    return attempts


def collect_trials(training: Training, first: Trial, found: dict[str, Any], keep_all: bool) -> list[Trial]:
    """The first stage and the experts. CCkEL, which has had only its first fold, goes on if that helped."""
    first_fold = found.get("cckel")
    trials = [first, *(trial for trial in found.values() if isinstance(trial, Trial))]
    if first_fold is not None and (keep_all or _passes(first_fold, trials, training)):
        trials.append(labelsets.complete_trial(training, first_fold))
    return trials


def _affords_logistic(training: Training) -> bool:
    """Its cost goes with labels × values, and the network's with their sum."""
    return logistic_seconds(training) < max(_LOGISTIC_COST * network_seconds(training), _SECONDS_TO_SPARE)


def _affords_labelsets(training: Training) -> bool:
    """CCkEL's fits may cost as much as the network and the kernels; on small data, each of them may."""
    folds = training.plan.folds
    others = folds * network_seconds(training) + 2 * kernel_seconds(training)
    one_fit = labelsets.labelset_seconds(training)
    return one_fit < others and (folds + 1) * one_fit < max(others, _SECONDS_TO_SPARE)


def _audition(training: Training, allowance: float) -> Array | None:
    if (training.plan.folds + 1) * labelsets.labelset_seconds(training) > allowance:
        return None
    return labelsets.score_first_fold(training)


def _passes(first_fold: Array, trials: list[Trial], training: Training) -> bool:
    opinions = np.concatenate([trial.held_out for trial in trials])
    blend = np.tensordot(blend_weights(opinions, training.judged_labels), opinions, axes=1)
    return labelsets.earns_its_place(first_fold, blend, training)


@dataclass(frozen=True)
class Verdict:
    kept: list[int]  # places in the list of experts, the first stage being 0
    calibration: Calibration
    weights: list[float]
    held_out: Array


def judge_experts(
    held_out: list[Array],
    probabilistic: list[tuple[bool, ...]],
    Y: Array,
    rates: Array,
    varies: Array,
    seed: int,
    drop: bool,
) -> Verdict:
    """Calibrates the out-of-fold opinions of the first stage and the experts. Each is m × n × q."""

    def calibrate(kept: list[int]) -> tuple[Fit, Array, list[Array]]:
        owner = np.repeat(kept, [len(held_out[place]) for place in kept])
        opinions = np.concatenate([held_out[place] for place in kept])
        fit = fit_calibration(
            opinions, np.concatenate([probabilistic[place] for place in kept]), Y, rates, varies, seed
        )
        return fit, opinions, [np.flatnonzero(owner == place) for place in kept]

    def shares(fit: Fit, parts: list[Array]) -> list[float]:
        return [
            float(fit.calibration.blend[part].sum() / (fit.calibration.blend.sum() or 1)) for part in parts
        ]

    kept = list(range(len(held_out)))
    fit, opinions, parts = calibrate(kept)
    useful = [
        place
        for place, weight, part in zip(kept, shares(fit, parts), parts, strict=True)
        if place == 0 or weight >= _LEAST_WEIGHT or fit.loss_without(part) >= _LEAST_GAIN * fit.loss
    ]
    if drop and useful != kept:
        kept = useful
        fit, opinions, parts = calibrate(kept)
    return Verdict(kept, fit.calibration, shares(fit, parts), fit.calibration.probabilities(opinions))
