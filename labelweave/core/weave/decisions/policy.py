"""The choices that are made last, on out-of-fold probabilities: deferral, thresholds and review."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.label_matrices import row_sums
from labelweave.core.metrics import label_counts, score_all
from labelweave.core.rules import Rules
from labelweave.core.stored import stored
from labelweave.core.suspects import contradicted_cells
from labelweave.core.validation import has_unknown
from labelweave.core.weave.decisions.deferral import Selection, fit_selection
from labelweave.core.weave.decisions.review import Review, fit_review
from labelweave.core.weave.decisions.targets import ruled_thresholds, target_notes
from labelweave.core.weave.decisions.thresholds import Decision, fit_decision
from labelweave.core.weave.first_stage import FirstStageOutput
from labelweave.core.weave.stacking import StackFit

_QUALITIES = ("precision", "recall", "f1", "support")


@dataclass(frozen=True)
class PolicyOptions:
    objective: str
    deferred_share: float | None
    target_precision: float | None
    fewest_labels: int
    most_labels: int | None
    rules: Rules | None = None


@stored("weave.policy")
@dataclass
class Policy:
    selection: Selection
    decision: Decision
    review: Review

    def apply(self, probabilities: Matrix, always_reviewed: Array) -> tuple[Matrix, Array, Array]:
        """Labels, doubt and review flags. The `always_reviewed` rows are reviewed in any case."""
        labels = self.decision.labels(probabilities)
        doubt = self.review.doubt(probabilities, labels)
        if self.review.expects_labels:
            always_reviewed = always_reviewed | (row_sums(labels) == 0)
        doubt = np.where(always_reviewed, np.maximum(doubt, self.review.cutoff + 1e-9), doubt)
        return labels, doubt, doubt > self.review.cutoff


def clip_constant_labels(probabilities: Array, constant: Array) -> Array:
    """Keeps labels that never varied in training on their side of every threshold. It works in place."""
    if (constant >= 0).any():
        probabilities.clip(
            np.where(constant == 1, 0.995, 0), np.where(constant == 0, 0.005, 1), out=probabilities
        )
    return probabilities


def fit_policy(
    output: FirstStageOutput,
    first: StackFit,
    stack: StackFit,
    Y: Array,
    constant: Array,
    options: PolicyOptions,
    distinct: Array | slice = slice(None),
) -> tuple[Policy, dict[str, Any], Array]:
    """The policy, a summary of how it did out of fold, and the cells whose labels look wrong.

    NaN in `Y` is unknown. Where weights have repeated rows, `distinct` picks each once, since a repeat is
    no further evidence that a target holds.
    """
    cheap, full = (clip_constant_labels(fit.held_out.copy(), constant) for fit in (first, stack))
    # Only the experts can leave unknown cells out, so the first stage is then no match for them.
    share = 1 if options.deferred_share is None and has_unknown(Y) else options.deferred_share
    selection = fit_selection(output, cheap, full, Y, share if len(stack.kept) > 1 else 0)
    deferred = selection.defers(output, cheap)
    probabilities = np.where(deferred[:, None], full, cheap)
    decision = fit_decision(probabilities, Y, options.objective, options.fewest_labels, options.most_labels)
    always_reviewed = output.needs_review(deferred)[distinct]
    probabilities, full, Y = probabilities[distinct], full[distinct], Y[distinct]
    suspects = contradicted_cells(full, np.where(np.isnan(Y), full, Y) if has_unknown(Y) else Y)
    policy, summary = complete_policy(selection, decision, probabilities, Y, always_reviewed, options)
    return policy, {"deferred_share": float(deferred.mean()), **summary}, suspects


def complete_policy(
    selection: Selection, decision: Decision, probabilities: Matrix, Y: Matrix, always_reviewed: Array,
    options: PolicyOptions,
) -> tuple[Policy, dict[str, Any]]:  # fmt: skip
    """The policy with its rules and its review, and a summary of how it did on these held-out rows."""
    if rules := options.rules:
        thresholds = ruled_thresholds(decision.thresholds, rules, probabilities, Y)
        decision = Decision(thresholds, decision.fewest, decision.most, rules)
    usual = ~always_reviewed if not always_reviewed.all() else always_reviewed
    labels = decision.labels(probabilities[usual])
    policy = Policy(
        selection, decision, fit_review(probabilities[usual], labels, Y[usual], options.target_precision)
    )

    labels, _, review = policy.apply(probabilities, always_reviewed)
    metrics, counts = score_all(Y, labels, probabilities), label_counts(Y, labels)
    summary = {
        "review_share": float(review.mean()),
        "predicted_rates": labels.mean(axis=0).tolist(),
        "out_of_fold": {name: None if np.isnan(value) else value for name, value in metrics.items()},
        "label_quality": {name: getattr(counts, name).tolist() for name in _QUALITIES},
        "notes": [
            *(target_notes(rules, decision.thresholds, counts) if rules else ()),
            _review_note(labels, review, Y, options.target_precision),
        ],
    }
    if options.target_precision is not None:
        summary["target_reached"] = not review.all()
    return policy, summary


def _review_note(labels: Matrix, review: Array, Y: Matrix, target: float | None) -> str:
    if target is None:
        return f"About {review.mean():.0%} of rows, the most doubtful, will be marked for review."
    if review.all():
        return (
            f"A precision of {target:g} cannot be reached on this data, so every row will be "
            "marked for review. Lower the target, or add training rows."
        )
    automatic = label_counts(Y[~review], labels[~review]).total()
    return (
        f"For a precision of {target:g}, about {1 - review.mean():.0%} of rows will be tagged automatically "
        f"and {review.mean():.0%} marked for review. On held-out rows, the automatic tags had a precision "
        f"of {automatic.precision:.3f}."
    )
