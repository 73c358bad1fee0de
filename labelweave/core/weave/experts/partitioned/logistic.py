"""The logistic expert on partitions: the mean of its fits to shards, each small enough for one worker."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Handle, without_checkpoint
from labelweave.core.weave import costs
from labelweave.core.weave.experts.logistic import FittedLogistic, LabelFit, fit_label
from labelweave.core.weave.experts.partitioned.base import PartitionedExpert
from labelweave.core.weave.inputs.partitions import Partitions, ScaledRows
from labelweave.core.weave.inputs.scaling import STANDARDISED, Inputs, Shape
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

_MOST_SHARD_VALUES, _MOST_SHARD_ROWS = 25e6, 1e6
_Shard = tuple[Matrix, Matrix, Array | None, Splits, int]


class PartitionedLogistic(PartitionedExpert):
    def learn(
        self, training: Training, partitions: Partitions, held_out: Handle[Inputs]
    ) -> tuple[FittedLogistic | None, int]:
        runner, shape, seed, q = training.runner, training.shape, training.splits.seed, training.Y.shape[1]
        order = stream(seed, "shards").permutation(len(partitions.sizes)).tolist()
        values_per_row = shape.values / shape.rows
        most_rows = min(_MOST_SHARD_ROWS, _MOST_SHARD_VALUES / values_per_row)

        def start(run: slice) -> Handle[list[tuple[LabelFit, int] | None]]:
            n = sum(partitions.sizes[number] for number in order[run])
            seconds = costs.logistic_seconds(Shape(n, shape.columns, int(n * values_per_row), True), 1)
            parts = [
                partitions.submit(
                    runner,
                    "features",
                    ScaledRows.of,
                    number,
                    training.scaling,
                    STANDARDISED,
                    seed,
                    seconds=1.0,
                )
                for number in order[run]
            ]
            shard = runner.submit("columns", _by_columns, seed, *parts, seconds=1.0)
            return runner.map("logistic", _fit_shard_label, range(q), shard, seconds=seconds)

        def fits() -> Iterator[Handle[list[tuple[LabelFit, int] | None]]]:
            return map(start, blocks(len(order), int(most_rows * len(order) / partitions.rows)))

        weights, intercepts, rows = sparse.csr_array((q, shape.columns), dtype=np.float32), np.zeros(q), 0
        for handle in runner.paced(fits()):
            if found := list(filter(None, handle.result())):
                n = found[0][1]
                weights += sparse.vstack([fit.weights for fit, _ in found]) * np.float32(n)
                intercepts += [n * fit.intercept for fit, _ in found]
                rows += n
        if not rows:
            return None, 0
        return FittedLogistic(sparse.csr_array(weights.T / rows, dtype=np.float32), intercepts / rows), rows


@without_checkpoint
def _by_columns(seed: int, *partitions: ScaledRows | None) -> _Shard | None:
    """A shard's features, labels and unknown cells, the rows that choose its penalties, and its size."""
    parts = [part for part in partitions if part is not None]
    n = sum(part.Y.shape[0] for part in parts)
    if n < 2:
        return None
    firsts = np.cumsum([0, *(part.Y.shape[0] for part in parts)])
    rows = np.concatenate([first + part.repeats for first, part in zip(firsts, parts, strict=False)])
    X, Y, unknown = (
        sparse.vstack([getattr(p, name) for p in parts], "csr") for name in ("X", "Y", "unknown")
    )
    is_weighted = not np.array_equal(rows, np.arange(n))
    if is_weighted:
        X, Y, unknown = X[rows], Y[rows], unknown[rows]
    splits = Splits.of(Y, seed, rows if is_weighted else None)
    return sparse.csc_array(X), Y, unknown.astype(bool).toarray() if unknown.nnz else None, splits, n


def _fit_shard_label(label: int, shard: _Shard | None) -> tuple[LabelFit, int] | None:
    if shard is None:
        return None
    fit = fit_label(label, *shard[:4])
    return LabelFit(fit.weights, fit.intercept, np.empty(0)), shard[4]
