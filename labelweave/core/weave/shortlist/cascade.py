"""Fitting Weave's cascade on shortlists. Nothing here has a cell for each row and label."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix, label_counts, stored_values
from labelweave.core.memory import require_memory
from labelweave.core.runner import Runner
from labelweave.core.suspects import contradicted_cells
from labelweave.core.weave.budget import Budget
from labelweave.core.weave.deferral import fit_selection
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.first_stage import FirstStageOutput
from labelweave.core.weave.policy import Policy, PolicyOptions, clip_constant_labels, complete_policy
from labelweave.core.weave.scaling import Scaling
from labelweave.core.weave.shortlist.calibration import ShortlistCalibration, fit_calibration
from labelweave.core.weave.shortlist.cells import gather, spread
from labelweave.core.weave.shortlist.fold_trees import fit_tree_stage
from labelweave.core.weave.shortlist.second_tree import TreeExpert
from labelweave.core.weave.shortlist.sizes import shortlist_length
from labelweave.core.weave.shortlist.stage import TreeStage
from labelweave.core.weave.stacking import Stack
from labelweave.core.weave.thresholds import fit_shortlist_decision
from labelweave.core.weave.training_rows import TrainingRows

EXPERTS: tuple[Expert, ...] = (TreeExpert(),)
# An expert must remove this share of the log loss.
_LEAST_GAIN = 0.002


@dataclass(frozen=True)
class ShortlistFit:
    scaling: Scaling
    stage: TreeStage
    calibration: ShortlistCalibration
    stack: Stack
    policy: Policy
    summary: dict[str, Any]
    suspects: Array


def fit_on_shortlists(
    runner: Runner, given: TrainingRows, options: PolicyOptions, seed: int, time_budget: float | None
) -> ShortlistFit:
    X, Y = given.X, given.Y
    _check_memory(X, Y)
    experts = [] if options.deferred_share == 0 else list(EXPERTS)
    fit_stage = partial(fit_tree_stage, length=shortlist_length(Y, options.fewest_labels))
    budget = Budget(np.inf if time_budget is None else time_budget)
    rows, training, (stage, output) = budget.fit_first_stage(runner, X, Y, given.groups, seed, fit_stage)
    training = replace(training, shortlist=output.shortlist)
    candidates = [fitted for fitted in budget.fit_experts(training, experts) if fitted]

    validation = training.splits.validation_rows
    original_rows, distinct = np.unique(given.origins[rows[validation]], return_index=True)
    models = [(candidate.name, candidate.out_of_fold) for candidate in candidates]
    calibration, kept, stacked, policy, summary, suspects = runner.submit(
        "calibration", _calibrate_and_decide, output, models, training.Y[validation],
        label_counts(Y), given.constant_labels(), options, distinct, seed, seconds=1.0,
    ).result()  # fmt: skip
    suspects[:, 0] = original_rows[suspects[:, 0].astype(int)]
    summary["rows_used"] = len(np.unique(given.origins[rows]))
    if len(rows) < X.shape[0]:
        summary["notes"].append(f"The time budget allowed for {len(rows):,} of {X.shape[0]:,} rows.")
    stack = Stack([c.model for c in _named(candidates, kept) if c.model], stacked)
    return ShortlistFit(training.scaling.result(), stage, calibration, stack, policy, summary, suspects)


def _named(candidates: list[Candidate], names: list[str]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.name in names]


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
        if lower < (1 - _LEAST_GAIN) * loss:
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
