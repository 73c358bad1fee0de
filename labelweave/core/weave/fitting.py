"""What a fit of Weave is asked, and what it gives, whether it scores every label or a shortlist."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.runner import Runner
from labelweave.core.weave.budget import Budget
from labelweave.core.weave.decisions.policy import Policy, PolicyOptions
from labelweave.core.weave.experts.base import Expert
from labelweave.core.weave.first_stage import FirstStage
from labelweave.core.weave.inputs.partitions import Partitions
from labelweave.core.weave.inputs.scaling import Scaling
from labelweave.core.weave.inputs.training_rows import TrainingRows
from labelweave.core.weave.shortlist.stage import TreeStage
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.stacking import Calibrator, Stack
from labelweave.core.weave.text import TrainingText
from labelweave.core.weave.training import Training

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    given: TrainingRows
    text: TrainingText | None
    partitions: Partitions | None
    constant: Array
    experts: Sequence[Expert]
    # Whether the user named the experts, which are then kept even if they do not help.
    required: bool
    options: PolicyOptions
    time_budget: float | None
    seed: int
    split: Callable[..., Splits]

    def training(self, runner: Runner, rows: Array | None = None) -> Training:
        """What the parts are fitted from: all rows, or these."""
        given, text = self.given, self.text
        if rows is not None and len(rows) < len(given.origins):
            given, text = given.take(rows), text and text.take(rows)
        training = Training.of(runner, given.X, given.Y, given.groups, self.seed, self.split)
        return replace(
            training, text=text, unknown=given.unknown, partitions=self.partitions, origins=given.origins
        )

    def fit_in_budget(
        self, budget: Budget, runner: Runner, fit: Callable[[Training], T]
    ) -> tuple[Training, T]:
        """Fits the first stage, on as many rows as the budget allows."""

        def fit_on(rows: Array) -> tuple[Training, T]:
            training = self.training(runner, rows)
            return training, fit(training)

        return budget.fit_first_stage(self.given.X, self.given.Y, self.seed, fit_on)


@dataclass(frozen=True)
class FittedCascade:
    scaling: Scaling
    stage: FirstStage | TreeStage
    calibration: Calibrator
    stack: Stack
    policy: Policy
    constant: Array
    summary: dict[str, Any]
    suspects: Array


def validation_origins(training: Training) -> tuple[Array, Array]:
    """The given rows that are held out, and the first place of each among the validation rows."""
    assert training.origins is not None
    origins, places = np.unique(training.origins[training.splits.validation_rows], return_index=True)
    return origins, places


def in_given_rows(suspects: Array, origins: Array) -> Array:
    """A copy, since a task's result may still be on its way to a checkpoint."""
    return np.column_stack([origins[suspects[:, 0].astype(int)], suspects[:, 1:]])


def with_account(
    summary: dict[str, Any], request: Request, training: Training, tried: Sequence[Expert], stack: Stack
) -> dict[str, Any]:
    """The summary, with what was learnt from and what became of the encoder."""
    assert training.origins is not None
    given, notes = request.given, [*summary["notes"], *request.given.notes]
    account: dict[str, Any] = {
        "label_rates": given.label_rates.tolist(),
        "rows_used": len(np.unique(training.origins)),
    }
    if text := request.text:
        account["encoder"] = stack.encoder and stack.encoder.name
        notes.append(text.note(any(expert.reads_texts for expert in tried), stack.encoder))
    if training.shape.rows < len(given.origins):
        notes.append(f"The time budget allowed for {training.shape.rows:,} of {len(given.origins):,} rows.")
    return summary | account | {"notes": notes}
