"""Fitting Weave's cascade so that it scores every label of every row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Matrix, stored_values
from labelweave.core.memory import require_memory
from labelweave.core.parallel.outline import Part, divide
from labelweave.core.runner import Handle, Runner
from labelweave.core.weave.budget import Budget
from labelweave.core.weave.calibration import smoothed_rates
from labelweave.core.weave.costs import first_stage_seconds
from labelweave.core.weave.decisions.policy import fit_policy
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.catalogue import worth_trying
from labelweave.core.weave.experts.partitioned.account import rows_learnt
from labelweave.core.weave.first_stage import FirstStage, FirstStageOutput, fit_first_stage
from labelweave.core.weave.fitting import (
    FittedCascade,
    Request,
    in_given_rows,
    validation_origins,
    with_account,
)
from labelweave.core.weave.inputs.scaling import Shape
from labelweave.core.weave.shortlist import sizes
from labelweave.core.weave.shortlist.fold_trees import fit_tree_stage
from labelweave.core.weave.shortlist.stage import TreeStage
from labelweave.core.weave.stacking import Stack, StackFit, fit_stack
from labelweave.core.weave.training import Training


def fit_on_every_label(runner: Runner, request: Request) -> FittedCascade:
    _check_memory(request.given.X, request.given.Y, request.partitions is not None)
    required, constant = request.required, request.constant
    if request.time_budget is None:
        training = request.training(runner)
        experts = worth_trying(request.experts, training, required)
        (stage, output), *fits = _fit_concurrently(training, experts)
    else:
        budget = Budget(request.time_budget)
        training, (stage, output) = request.fit_in_budget(budget, runner, _fit_first_stage)
        experts = worth_trying(request.experts, training, required)
        fits = budget.fit_experts(training, experts)
    truth, rates = training.validation_truth, smoothed_rates(training.Y, training.unknown)
    # Their names let labels with no rows be suggested, so that these need not be held at "off".
    by_name = (constant == 0) & (request.text.is_named if request.text else False)

    def calibrate(candidates: list[Candidate], detail: str, drop: bool) -> Handle[StackFit]:
        scores, kinds = [c.out_of_fold for c in candidates], [c.probabilistic for c in candidates]
        # Left out, the named labels with no rows would get too high a probability.
        varies = (constant < 0) | (by_name & any(c.reads_label_names for c in candidates))
        return runner.submit(
            "calibration", fit_stack, scores, kinds, truth, rates,
            varies=varies, seed=request.seed, drop=drop,
            skip_unknown=[c.skips_unknown for c in candidates], detail=detail,
        )  # fmt: skip

    first_name = "svm" if isinstance(stage, TreeStage) else "llsf"
    candidates = [Candidate(first_name, None, output.scores.astype(np.float32), output.probabilistic)]
    cheap = calibrate(candidates, first_name.upper(), drop=False)
    for expert, fitted in zip(experts, fits, strict=True):
        if fitted and (finished := expert.finish(training, fitted, candidates, required)):
            candidates.append(finished)
    full = calibrate(candidates, "experts", drop=not required)
    stacked = full.result()
    kept = [candidates[place] for place in stacked.kept]
    if any(candidate.reads_label_names for candidate in kept):
        constant = np.where(by_name, -1, constant)
    # The policy reads only the degrees, so the scores need not be sent to a worker.
    degrees = replace(output, scores=output.scores[:0])
    origins, distinct = validation_origins(training)
    policy, summary, suspects = runner.submit(
        "selection", fit_policy, degrees, cheap, full, truth, constant, request.options, distinct
    ).result()

    suspects = in_given_rows(suspects, origins)
    stack = Stack([c.model for c in kept if c.model is not None], stacked.calibration)
    weights = {c.name: weight for c, weight in zip(kept, stacked.weights, strict=True)}
    tried = [expert for expert, fitted in zip(experts, fits, strict=True) if fitted]
    summary = with_account(summary | {"expert_weights": weights}, request, training, tried, stack)
    if request.partitions is not None:
        account = rows_learnt(candidates, kept, summary["rows_used"])
        summary["notes"].append(account.pop("note"))
        summary |= account | {"label_rates": request.partitions.label_rates.tolist()}
    scaling, calibration = training.scaling.result(), cheap.result().calibration
    return FittedCascade(scaling, stage, calibration, stack, policy, constant, summary, suspects)


def _check_memory(X: Matrix, Y: Matrix, has_partitions: bool) -> None:
    """For a fit that scores every label of every row."""
    n, q = Y.shape
    needed = 60 * stored_values(X) + 6 * n * q + 150 * min(n, 20_000) * q + X.shape[1] * 2048
    needed += 64 * q * X.shape[1] if sizes.uses_llsf(Shape.of(X), q, has_partitions) else 0
    advice = "Use fewer rows, features or labels."
    if sizes.wants_shortlist(n, q):
        advice = "It needs far less with no unknown labels, no fine-tuning, and experts left at auto."
    require_memory(needed, f"Weave on {n:,} rows and {q:,} labels", advice)


def _fit_first_stage(
    training: Training, most_rows: float = np.inf
) -> tuple[FirstStage | TreeStage, FirstStageOutput]:
    if sizes.uses_llsf(training.shape, training.Y.shape[1], training.partitions is not None):
        return fit_first_stage(training, most_rows)
    return fit_tree_stage(training, None)


def _fit_concurrently(training: Training, experts: list[Expert]) -> list[Any]:
    """The first stage with its output, and then the result of each expert's `fit`. None needs another."""
    most_rows = min((expert.most_first_stage_rows for expert in experts), default=np.inf)
    fits: list[Callable[[], Any]] = [partial(_fit_first_stage, training, most_rows)]
    fits += [partial(expert.fit, training, np.inf) for expert in experts]
    parts = _outline(training, experts, most_rows)
    branches = {str(place): partial(parts[place].run, fit) for place, fit in enumerate(fits)}
    return training.runner.concurrently(branches, named=False)


def _outline(training: Training, experts: list[Expert], most_rows: float) -> list[Part]:
    """The parts of the first stage and of each expert, which leave a little for the stack and the policy."""
    shape, q = training.shape, training.Y.shape[1]
    first = first_stage_seconds(shape.values, shape.rows, q) * min(1, most_rows / shape.rows) / 2
    if not sizes.uses_llsf(shape, q, training.partitions is not None):
        first = 1.0  # A label tree's part takes its size from its tasks.
    # A cost is for one fit. Some experts fit again for each inner fold.
    seconds = [first, *(2 * expert.cost(training) for expert in experts)]
    return divide(seconds, rest=3e-7 * len(training.splits.validation_rows) * q)
