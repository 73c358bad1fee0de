"""Trying the experts, and keeping those that pay for themselves."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.runner import Runner
from labelweave.core.stored import stored
from labelweave.core.weave import labelsets
from labelweave.core.weave.calibration import Calibration, Fit, blend_weights, fit_calibration
from labelweave.core.weave.expert import Expert, Plan, Trial
from labelweave.core.weave.forest import forest_seconds, try_forest
from labelweave.core.weave.kernels import kernel_seconds, try_kernel
from labelweave.core.weave.network import network_seconds, try_network
from labelweave.core.weave.views import Views

EXPERTS = ("lemll", "network", "forest", "cckel")
# An expert is dropped if it has less than this weight in the blend, and removes less of the loss.
_LEAST_WEIGHT = 0.03
_LEAST_GAIN = 0.001
_SECONDS_TO_SPARE = 2.0


@stored("weave.panel")
@dataclass
class Panel:
    """The experts that deferred rows go to. The calibration reads the first stage's scores, then theirs."""

    experts: list[Expert]
    calibration: Calibration

    def probabilities(self, views: Views, first_opinions: Array) -> Array:
        opinions = [first_opinions, *(expert.scores(views) for expert in self.experts)]
        return self.calibration.probabilities(np.concatenate(opinions, dtype=np.float32))


def try_experts(
    runner: Runner,
    views: Views,
    Y: Array,
    plan: Plan,
    first: Trial,
    named: Sequence[str] | None,
    deadline: float,
) -> list[Trial]:
    """Those that are `named`, or else all that suit the data. `deadline` is on the monotonic clock."""
    wanted = EXPERTS if named is None else named
    attempts: dict[str, Callable[..., Any]] = {}
    if "network" in wanted:
        attempts["network"] = try_network
    if "lemll" in wanted:
        attempts |= {view: partial(try_kernel, view=view) for view in ("even", "plain")}
    if "forest" in wanted and forest_seconds(views, Y) is not None:
        attempts["forest"] = try_forest
    if "cckel" in wanted and (named is not None or _affords_labelsets(views, Y, plan)):
        attempts["cckel"] = _audition

    if deadline == np.inf:
        branches = {
            name: partial(attempt, runner, views, Y, plan, np.inf) for name, attempt in attempts.items()
        }
        found = dict(zip(attempts, runner.concurrently(branches, named=False), strict=True))
    else:
        found = {}
        for place, (name, attempt) in enumerate(attempts.items()):
            left = deadline - time.monotonic()
            if left > 0:
                found[name] = attempt(runner, views, Y, plan, left / min(2, len(attempts) - place))

    first_fold = found.pop("cckel", None)
    trials = [trial for trial in found.values() if trial is not None]
    if first_fold is not None and (named is not None or _passes(first_fold, [first, *trials], Y, plan)):
        trials.append(labelsets.complete_trial(runner, first_fold, views, Y, plan))
    return trials


def _affords_labelsets(views: Views, Y: Array, plan: Plan) -> bool:
    """CCkEL's fits may cost as much as the network and the kernels; on small data, each of them may."""
    others = plan.folds * network_seconds(views, Y) + 2 * kernel_seconds(views, Y)
    one_fit = labelsets.labelset_seconds(views, Y)
    return one_fit < others and (plan.folds + 1) * one_fit < max(others, _SECONDS_TO_SPARE)


def _audition(runner: Runner, views: Views, Y: Array, plan: Plan, allowance: float) -> Array | None:
    if (plan.folds + 1) * labelsets.labelset_seconds(views, Y) > allowance:
        return None
    return labelsets.score_fold(0, views, Y, plan)


def _passes(first_fold: Array, trials: list[Trial], Y: Array, plan: Plan) -> bool:
    opinions = np.concatenate([trial.held_out for trial in trials])
    blend = np.tensordot(blend_weights(opinions, Y[plan.judged]), opinions, axes=1)
    return labelsets.earns_its_place(first_fold, blend, Y, plan)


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
