"""What every part of Weave is fitted from. The features stay on the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.runner import Handle, Ready, Runner
from labelweave.core.weave.inputs.partitions import Partitions
from labelweave.core.weave.inputs.scaling import Inputs, Scaling, Shape, fit_scaling
from labelweave.core.weave.inputs.shards import Shard, divide, join_shards
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.text import TrainingText

T = TypeVar("T")
# Dividing a fit among workers brings the inputs to the flow's process, and adds a dozen tasks or more.
_SECONDS_WORTH_DIVIDING = 3.0


@dataclass(frozen=True)
class Training:
    runner: Runner
    X: Matrix  # unscaled
    shards: list[Shard]  # of `X`, unless it travels whole
    Y: Matrix  # sparse, with no label in the unknown cells
    shape: Shape
    splits: Splits
    scaling: Handle[Scaling]
    inputs: Handle[Inputs]
    # With many labels, the first stage's shortlist for each validation row.
    shortlist: Array | None = None
    text: TrainingText | None = None
    # n × q, True where a label is unknown. An expert that leaves these cells out says so in its `Candidate`.
    unknown: Array | None = None
    # The rows that no one process holds, of which `X` is then a sample.
    partitions: Partitions | None = None
    # Each row's position among those that `fit` was given.
    origins: Array | None = None

    @classmethod
    def of(
        cls,
        runner: Runner,
        X: Matrix,
        Y: Matrix,
        groups: Array | None,
        seed: int,
        split: Callable[..., Splits] = Splits.of,
    ) -> "Training":
        shape = Shape.of(X)
        splits = runner.submit("inner folds", split, Y, seed, groups, seconds=2e-7 * Y.nnz)
        shards = divide(X) if shape.is_sparse else []
        scaling: Handle[Scaling]
        if shards:
            # One pass here is quicker than bringing all the shards to one worker.
            scaling = Ready(fit_scaling(X, seed))
            inputs = runner.on_each_worker("scaling", scale_shards, scaling, *shards)
        else:
            scaling = runner.submit("scaling", fit_scaling, X, seed, seconds=5e-9 * shape.values)
            inputs = runner.submit("scaling", _scale, scaling, X, detail="rows", seconds=1e-8 * shape.values)
        return cls(runner, X, shards, Y, shape, splits.result(), scaling, inputs)

    @cached_property
    def validation_truth(self) -> Array:
        """`validation_labels`, with NaN in the unknown cells."""
        if self.unknown is None:
            return self.validation_labels
        return np.where(self.unknown[self.splits.validation_rows], np.float32(np.nan), self.validation_labels)

    @cached_property
    def validation_labels(self) -> Array:
        return self.Y[self.splits.validation_rows].toarray()

    def fit_folds(
        self, stage: str, fit: Callable[..., T], folds: Sequence[int | None], *more: Any, seconds: float
    ) -> list[T]:
        """`fit(fold, inputs, Y, splits, *more)` for each fold, where None stands for all rows.

        A quick fit is one task. A slow one hands its own pieces of work to the runner.
        """
        shared = (self.Y, self.splits, *more)
        if seconds < _SECONDS_WORTH_DIVIDING:
            return self.runner.map(
                stage, fit, folds, self.inputs, *shared, unit="inner folds", seconds=seconds
            ).result()
        names = ["all rows" if fold is None else f"inner fold {fold + 1}" for fold in folds]
        inputs = self.inputs.result()
        return self.runner.concurrently(
            {name: partial(fit, fold, inputs, *shared) for name, fold in zip(names, folds, strict=True)}
        )


def _scale(scaling: Scaling, X: Matrix) -> Inputs:
    return scaling.transform(X)


def scale_shards(scaling: Scaling, *shards: Shard) -> Inputs:
    return scaling.transform(join_shards(*shards))
