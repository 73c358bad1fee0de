"""What the experts for partitions share: their out-of-fold scores, and the fit on the rows held out."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from scipy import sparse

from labelweave.core.runner import Handle
from labelweave.core.weave.experts.base import Candidate, Expert, FittedExpert
from labelweave.core.weave.inputs.partitions import Partitions
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.splits import LEAST_SHARE_FOR_REFIT, Splits
from labelweave.core.weave.training import Training


class PartitionedExpert(Expert):
    """Stands in for `in_memory`, and is tried where that would be if it held all the rows."""

    reads_partitions = True

    def __init__(self, in_memory: Expert) -> None:
        self.in_memory, self.name = in_memory, in_memory.name

    def suits(self, training: Training) -> bool:
        return self.in_memory.suits(training)

    def cost(self, training: Training) -> float:
        return self.in_memory.cost(as_if_whole(training))

    def cost_limit(self, training: Training) -> float:
        return self.in_memory.cost_limit(as_if_whole(training))

    def fit(self, training: Training, allowance: float) -> Candidate | None:
        partitions, validation = training.partitions, training.splits.validation_rows
        assert partitions is not None and training.origins is not None
        held_out = training.runner.submit(self.name, _held_out, training.inputs, training.splits)
        model, rows = self.learn(training, partitions.without(training.origins[validation]), held_out)
        if model is None:
            return None
        scores = model.scores(held_out.result()).astype(np.float32)
        # With large groups, the validation rows take many others with them.
        if rows < (1 - LEAST_SHARE_FOR_REFIT) * partitions.rows:
            model, rows = self.learn(training, partitions, held_out)
        # Only an expert's first score is a probability.
        return Candidate(
            self.name, model, scores, (True, False)[: len(scores)], skips_unknown=True, rows=rows
        )

    @abstractmethod
    def learn(
        self, training: Training, partitions: Partitions, held_out: Handle[Inputs]
    ) -> tuple[FittedExpert | None, int]:
        """The model, or None if there are no rows, and the number of rows that it learnt from."""


def _held_out(inputs: Inputs, splits: Splits) -> Inputs:
    return inputs[splits.validation_rows]


def as_if_whole(training: Training) -> Training:
    """For estimates of cost, which read only the shapes."""
    assert training.partitions is not None
    shape, n = training.shape, training.partitions.rows
    whole = replace(shape, rows=n, values=shape.values * n // shape.rows)
    return replace(training, shape=whole, Y=sparse.coo_array((n, training.Y.shape[1])))
