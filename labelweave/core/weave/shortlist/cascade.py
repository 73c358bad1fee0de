"""Fitting Weave's cascade on shortlists. Nothing here has a cell for each row and label."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix, label_counts, stored_values
from labelweave.core.memory import require_memory
from labelweave.core.parallel.outline import divide
from labelweave.core.runner import Runner
from labelweave.core.suspects import contradicted_cells
from labelweave.core.weave.budget import Budget
from labelweave.core.weave.decisions.deferral import fit_selection
from labelweave.core.weave.decisions.policy import (
    Policy,
    PolicyOptions,
    clip_constant_labels,
    complete_policy,
)
from labelweave.core.weave.decisions.thresholds import fit_shortlist_decision
from labelweave.core.weave.experts.base import Expert
from labelweave.core.weave.first_stage import FirstStageOutput
from labelweave.core.weave.fitting import (
    FittedCascade,
    Request,
    in_given_rows,
    validation_origins,
    with_account,
)
from labelweave.core.weave.shortlist.calibration import ShortlistCalibration, fit_calibration
from labelweave.core.weave.shortlist.cells import gather, spread
from labelweave.core.weave.shortlist.fold_trees import fit_tree_stage
from labelweave.core.weave.shortlist.meanings import MeaningsExpert
from labelweave.core.weave.shortlist.second_tree import TreeExpert
from labelweave.core.weave.shortlist.sizes import shortlist_length
from labelweave.core.weave.stacking import Stack

SHORTLIST_EXPERTS: list[Expert] = [TreeExpert(), MeaningsExpert()]
# An expert must remove this share of the log loss.
_LEAST_GAIN = 0.002


def fit_on_shortlists(runner: Runner, request: Request) -> FittedCascade:
    Y = request.given.Y
    _check_memory(request.given.X, Y)
    fit_stage = partial(fit_tree_stage, length=shortlist_length(Y, request.options.fewest_labels))
    budget = Budget(request.time_budget or np.inf)
    first, rest = divide([1.0, 1.0 if request.experts else 0.0], rest=0.05)
    training, (stage, output) = first.run(request.fit_in_budget, budget, runner, fit_stage)
    training = replace(training, shortlist=output.shortlist)
    experts = [expert for expert in request.experts if expert.suits(training)]
    fits = rest.run(budget.fit_experts, training, experts)
    tried = {expert: fitted for expert, fitted in zip(experts, fits, strict=True) if fitted}

    origins, distinct = validation_origins(training)
    scores = [(candidate.name, candidate.out_of_fold) for candidate in tried.values()]
    calibration, kept, stacked, policy, summary, suspects = runner.submit(
        "calibration", _calibrate_and_decide, output, scores, training.Y[training.splits.validation_rows],
        label_counts(Y), request.constant, request.options, distinct, request.seed, seconds=1.0,
    ).result()  # fmt: skip
    suspects = in_given_rows(suspects, origins)
    stack = Stack([c.model for c in tried.values() if c.model and c.name in kept], stacked)
    summary = with_account(summary, request, training, list(tried), stack)
    scaling = training.scaling.result()
    return FittedCascade(scaling, stage, calibration, stack, policy, request.constant, summary, suspects)


def _check_memory(X: Matrix, Y: Matrix) -> None:
    n, q = Y.shape
    needed = 150 * stored_values(X) + 600 * n + 10_000 * q + 2500 * X.shape[1]
    require_memory(needed, f"Weave on {n:,} rows and {q:,} labels", "Use fewer rows or features.")


def _calibrate_and_decide(
    output: FirstStageOutput, experts: list[tuple[str, Array]], Y: Matrix, counts: Array, constant: Array,
    options: PolicyOptions, distinct: Array, seed: int,
) -> tuple[ShortlistCalibration, list[str], ShortlistCalibration, Policy, dict[str, Any], Array]:  # fmt: skip
    """The first stage's calibration, the experts that help and theirs, and the policy with its findings."""
    shortlist, q = output.shortlist, Y.shape[1]
    assert shortlist is not None
    truth = gather(Y, shortlist)
    first, loss = fit_calibration(output.scores, truth, seed)
    stacked, scores, kept, gains = first, output.scores, list[str](), {}
    for name, own in experts:
        wider = np.concatenate([scores, own], dtype=np.float32)
        calibration, lower = fit_calibration(wider, truth, seed)
        # Each further weight would lower the loss a little by chance alone.
        by_chance = (calibration.weights.size - stacked.weights.size) / 2
        if loss - lower > max(_LEAST_GAIN * loss, by_chance):
            gains[name] = 1 - lower / loss
            stacked, scores, kept, loss = calibration, wider, [*kept, name], lower

    cheap = clip_constant_labels(first.probabilities(output.scores), constant[shortlist])
    full = clip_constant_labels(stacked.probabilities(scores), constant[shortlist])
    selection = fit_selection(output, cheap, full, truth, options.deferred_share if kept else 0)
    deferred = selection.defers(output, cheap)
    probabilities = np.where(deferred[:, None], full, cheap)
    missed = np.diff(Y.indptr) - truth.sum(axis=1, dtype=int)
    limits = options.fewest_labels, options.most_labels
    decision = fit_shortlist_decision(
        probabilities, truth, shortlist, missed, counts, options.objective, *limits
    )
    policy, summary = complete_policy(
        selection, decision, spread(probabilities[distinct], shortlist[distinct], q), Y[distinct],
        output.needs_review(deferred)[distinct], options,
    )  # fmt: skip

    recall = float(truth.sum() / max(1, Y.nnz))
    summary |= {
        "deferred_share": float(deferred.mean()),
        "expert_gains": gains,
        "shortlist": {"length": shortlist.shape[1], "recall": recall},
    }
    summary["notes"].append(
        f"A label tree picks {shortlist.shape[1]} of the {q:,} labels for each row to be scored. "
        f"On held-out rows they included {recall:.0%} of the true labels."
    )
    rates = (counts / max(1, counts.sum()) * Y.nnz / Y.shape[0])[shortlist[distinct]]
    suspects = contradicted_cells(full[distinct], truth[distinct], rates)
    suspects[:, 1] = shortlist[distinct][tuple(suspects[:, :2].T.astype(int))]
    return first, kept, stacked, policy, summary, suspects
