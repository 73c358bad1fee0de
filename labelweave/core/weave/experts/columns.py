"""The standardised features in column order (CSC), on every worker.

Each shard of the rows is transposed by a task of its own, so no one worker has to send it all to the others.
"""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import Handle
from labelweave.core.weave.inputs.scaling import Inputs, Scaling
from labelweave.core.weave.inputs.shards import Shard
from labelweave.core.weave.training import Training, scale_shards


def share_columns(training: Training) -> Handle[Matrix]:
    """One CSC matrix. Reading its columns in pieces would slow every fit by a third."""
    runner = training.runner
    if not training.shards:
        return runner.submit("columns", _by_columns, training.inputs)
    parts = [
        runner.submit("columns", _transpose, training.scaling, shard, detail=f"part {number}")
        for number, shard in enumerate(training.shards, 1)
    ]
    return runner.on_each_worker("columns", _join, *parts)


def _by_columns(inputs: Inputs) -> Matrix:
    return sparse.csc_array(inputs.standardised)


def _transpose(scaling: Scaling, shard: Shard) -> Shard:
    """The shard's standardised features, transposed."""
    transposed = _by_columns(scale_shards(scaling, shard)).T
    return Shard.of(transposed, slice(0, transposed.shape[0]))


def _join(*parts: Shard) -> Matrix:
    size = sum(len(part.values) for part in parts)
    index_type = sparse.get_index_dtype(maxval=size)
    starts = np.append(0, sum(part.lengths for part in parts)).cumsum(dtype=index_type)
    rows, values, ends = np.empty(size, index_type), np.empty(size, np.float32), starts.copy()
    count = 0
    for part in parts:
        _append(
            part.lengths, part.columns, part.values.astype(np.float32, copy=False), count, ends, rows, values
        )
        count += part.width
    return sparse.csc_array((values, rows, starts), shape=(count, len(starts) - 1))


@kernel
def _append(
    lengths: Array,
    rows: Array,
    values: Array,
    first_row: int,
    ends: Array,
    all_rows: Array,
    all_values: Array,
) -> None:
    source = np.uint64(0)
    for j in range(len(lengths)):
        target, count = np.uint64(ends[j]), np.uint64(lengths[j])
        for at in range(count):
            all_rows[target + at] = rows[source + at] + first_row
            all_values[target + at] = values[source + at]
        ends[j] += lengths[j]
        source += count
