"""The choices that are made last, on out-of-fold probabilities: deferral, thresholds and review."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.metrics import score_all
from labelweave.core.stored import stored
from labelweave.core.weave.deferral import Selection, fit_selection
from labelweave.core.weave.first_stage import Reading
from labelweave.core.weave.review import Review, fit_review
from labelweave.core.weave.stacking import Verdict
from labelweave.core.weave.thresholds import Decision, fit_decision

_MOST_SUSPECTS = 50
_SUSPECT_ERROR = 0.8


@dataclass(frozen=True)
class Wishes:
    objective: str
    deferred_share: float | None
    target_precision: float | None
    fewest_labels: int
    most_labels: int | None


@stored("weave.policy")
@dataclass
class Policy:
    selection: Selection
    decision: Decision
    review: Review

    def apply(self, probabilities: Array, strange: Array) -> tuple[Array, Array, Array]:
        """Labels, doubt and review flags. The `strange` rows are reviewed in any case."""
        labels = self.decision.labels(probabilities).astype(np.uint8)
        doubt = self.review.doubt(probabilities, labels)
        if self.review.expects_labels:
            strange = strange | ~labels.any(axis=1)
        doubt = np.where(strange, np.maximum(doubt, self.review.cutoff + 1e-9), doubt)
        return labels, doubt, doubt > self.review.cutoff


def settle_constants(probabilities: Array, constant: Array) -> Array:
    """Keeps labels that never varied on their side of every threshold."""
    if (constant >= 0).any():
        probabilities.clip(
            np.where(constant == 1, 0.995, 0), np.where(constant == 0, 0.005, 1), out=probabilities
        )
    return probabilities


def fit_policy(
    reading: Reading, first: Verdict, panel: Verdict, Y: Array, constant: Array, wishes: Wishes
) -> tuple[Policy, dict[str, Any], Array]:
    """The policy, a summary of how it did out of fold, and the cells whose labels look wrong."""
    cheap, full = (settle_constants(verdict.held_out.copy(), constant) for verdict in (first, panel))
    selection = fit_selection(reading, cheap, full, Y, wishes.deferred_share if len(panel.kept) > 1 else 0)
    deferred = selection.defers(reading, cheap)
    probabilities = np.where(deferred[:, None], full, cheap)
    decision = fit_decision(probabilities, Y, wishes.objective, wishes.fewest_labels, wishes.most_labels)
    strange = reading.needs_review(deferred)
    usual = ~strange if not strange.all() else strange
    labels = decision.labels(probabilities[usual])
    policy = Policy(
        selection, decision, fit_review(probabilities[usual], labels, Y[usual], wishes.target_precision)
    )

    labels, _, review = policy.apply(probabilities, strange)
    metrics = score_all(Y, labels, probabilities)
    summary = {
        "deferred_share": float(deferred.mean()),
        "review_share": float(review.mean()),
        "predicted_rates": labels.mean(axis=0).tolist(),
        "out_of_fold": {name: None if np.isnan(value) else value for name, value in metrics.items()},
        "notes": [
            f"The experts will see about {deferred.mean():.0%} of rows.",
            _review_note(labels, review, Y, wishes.target_precision),
        ],
    }
    if wishes.target_precision is not None:
        summary["target_reached"] = not review.all()
    return policy, summary, _suspects(full, Y)


def _review_note(labels: Array, review: Array, Y: Array, target: float | None) -> str:
    if target is None:
        return f"About {review.mean():.0%} of rows, the most doubtful, will be marked for review."
    if review.all():
        return (
            f"A precision of {target:g} cannot be reached on this data, so every row will be "
            "marked for review. Lower the target, or add training rows."
        )
    automatic = labels[~review]
    return (
        f"For a precision of {target:g}, about {1 - review.mean():.0%} of rows will be tagged automatically "
        f"and {review.mean():.0%} marked for review. On held-out rows, the automatic tags had a precision "
        f"of {(automatic * Y[~review]).sum() / max(1, automatic.sum()):.3f}."
    )


def _suspects(probabilities: Array, Y: Array) -> Array:
    """Missing labels that the model is sure of, and given labels that it finds less likely than by chance."""
    missing = (Y == 0) & (probabilities > _SUSPECT_ERROR)
    unlikely = (Y == 1) & (probabilities < (1 - _SUSPECT_ERROR) * Y.mean(axis=0))
    rows, labels = np.nonzero(missing | unlikely)
    worst = np.argsort(-np.abs(Y - probabilities)[rows, labels], kind="stable")[:_MOST_SUSPECTS]
    return np.column_stack([rows, labels, probabilities[rows, labels]])[worst]
