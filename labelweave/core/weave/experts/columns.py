"""The plain view by columns, for every worker.

Each portion of the rows is turned by a task of its own, so no one worker has to send it all to the others.
"""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import Handle
from labelweave.core.weave.scaling import Scaling, Views
from labelweave.core.weave.shards import Portion
from labelweave.core.weave.training import Training, scale_portions


def share_columns(training: Training) -> Handle[Matrix]:
    """One CSC matrix. Reading its columns in pieces would slow every fit by a third."""
    runner = training.runner
    if not training.portions:
        return runner.submit("columns", _by_columns, training.views)
    parts = [
        runner.submit("columns", _turn, training.scaling, portion, detail=f"part {number}")
        for number, portion in enumerate(training.portions, 1)
    ]
    return runner.on_each_worker("columns", _join, *parts)


def _by_columns(views: Views) -> Matrix:
    return sparse.csc_array(views.plain)


def _turn(scaling: Scaling, portion: Portion) -> Portion:
    """The portion's plain view, transposed."""
    turned = _by_columns(scale_portions(scaling, portion)).T
    return Portion.of(turned, slice(0, turned.shape[0]))


def _join(*parts: Portion) -> Matrix:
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
