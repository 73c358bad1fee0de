"""An expert for sparse data: a logistic regression for each label, with an elastic-net penalty.

Given many rows, a label that follows a sharp rule is learnt far better by this than by LLSF's squared
loss, or by a hidden layer that all labels share.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from labelweave.core.arrays import Array, Matrix
from labelweave.core.distances import sparse_products
from labelweave.core.solvers.logistic import fit_logistic, log_losses
from labelweave.core.stored import stored
from labelweave.core.weave import costs
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.columns import share_columns
from labelweave.core.weave.experts.network import NetworkExpert
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

# L1 and L2 weights for rows of unit length, from labels with few telling features to labels with many.
_PENALTIES = ((0.8, 0.001), (0.35, 0.01), (0.12, 0.04))


@stored("weave.logistic")
@dataclass
class FittedLogistic:
    weights: Matrix  # d × q
    intercepts: Array

    def scores(self, inputs: Inputs) -> Array:
        return expit(sparse_products(inputs.standardised, self.weights) + self.intercepts)[None]


@dataclass(frozen=True)
class LabelFit:
    weights: Matrix  # 1 × d
    intercept: float
    held_out: Array


class LogisticExpert(Expert):
    name = "logistic"
    # This expert reads every row, so a second linear model on all of them would add only time.
    most_first_stage_rows = 50_000

    def suits(self, training: Training) -> bool:
        return training.shape.is_sparse

    def cost(self, training: Training) -> float:
        return costs.logistic_seconds(training.shape, training.Y.shape[1])

    def cost_limit(self, training: Training) -> float:
        return max(costs.LOGISTIC_OVER_NETWORK * NetworkExpert().cost(training), costs.NEGLIGIBLE_SECONDS)

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        runner, Y, splits = training.runner, training.Y, training.splits
        seconds = self.cost(training) * (splits.folds + splits.refits / 2)
        if seconds > allowance:
            return None
        columns = share_columns(training)
        fits = runner.map(
            "logistic",
            fit_label,
            range(Y.shape[1]),
            columns,
            Y,
            training.unknown,
            splits,
            seconds=seconds / Y.shape[1],
        ).result()
        weights = sparse.csr_array(sparse.vstack([fit.weights for fit in fits]).T)
        model = FittedLogistic(weights, np.array([fit.intercept for fit in fits]))
        return Candidate(
            self.name,
            model,
            np.column_stack([fit.held_out for fit in fits])[None],
            (True,),
            skips_unknown=True,
        )


def fit_label(label: int, columns: Matrix, Y: Matrix, unknown: Array | None, splits: Splits) -> LabelFit:
    """Weakens the penalty for as long as the held-out loss falls."""
    y = Y[:, [label]].toarray().ravel().astype(np.float32)
    known = np.ones(len(y), dtype=bool) if unknown is None else ~unknown[:, label]
    held, validation = [splits.fold_of_row == fold for fold in range(splits.folds)], splits.validation_rows
    half = (validation if splits.groups is None else splits.groups[validation]) % 2
    fits: list[Any] = [None] * splits.folds
    starts, log_odds, losses = [], [], []
    for penalty in _PENALTIES:
        fits = [
            fit_logistic(columns, y, known & ~rows, *penalty, fit)
            for rows, fit in zip(held, fits, strict=True)
        ]
        starts.append(fits[0])
        log_odds.append(splits.join([fit.log_odds[rows] for fit, rows in zip(fits, held, strict=True)]))
        by_row = log_losses(log_odds[-1], y[validation]) * known[validation]
        losses.append(np.bincount(half, by_row, minlength=2))
        if len(losses) > 1 and losses[-1].sum() >= losses[-2].sum():
            break
    # Each half is scored at the penalty that the other prefers. Its own choice would flatter rare labels.
    held_out = expit(np.choose(np.argmin(losses, axis=0)[1 - half], log_odds))
    best = int(np.sum(losses, axis=1).argmin())
    final = starts[best]
    if splits.refits:
        final = fit_logistic(columns, y, known, *_PENALTIES[best], final)
    return LabelFit(sparse.csr_array(final.weights[None], dtype=np.float32), final.intercept, held_out)
