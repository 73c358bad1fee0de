"""One step of beam search down a label tree, a row at a time."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.labeltree.heap import offer
from labelweave.core.parallel.compiled import inlined, kernel

# What a node gets whose parent is not in the beam: about the least that any in it does.
UNREACHED_LOSS, UNREACHED_MARGIN = 9.0, -1.5


@kernel
def descend(
    starts: Array, columns: Array, values: Array, weight_starts: Array, weight_nodes: Array, weights: Array,
    intercepts: Array, child_starts: Array, parents: Array, parent_losses: Array, forced: Array, count: int,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """For each row, `count` nodes of the next level, with the losses of their paths and their margins.

    First come the row's `forced` nodes, where −1 is none, and then the best other children of its `parents`,
    which ascend. The weights are a CSR matrix of features × nodes. A path's loss is the sum of its nodes'
    squared hinge losses, were they all true.
    """
    n, beam = parents.shape
    nodes, losses = np.empty((n, count), np.int32), np.empty((n, count), np.float32)
    kept_margins, margins = np.empty((n, count), np.float32), np.empty(len(intercepts), np.float32)
    paths, heap = np.empty(len(intercepts), np.float32), np.empty(count, np.float32)
    is_forced = np.zeros(len(intercepts), np.bool_)
    firsts, ends = np.empty(beam, np.int32), np.empty(beam, np.int32)
    for row in range(n):
        taken = 0
        for node in forced[row]:
            if node >= 0:
                nodes[row, taken], is_forced[node] = node, True
                paths[node], margins[node] = UNREACHED_LOSS, UNREACHED_MARGIN
                taken += 1
        for b in range(beam):
            firsts[b], ends[b] = child_starts[parents[row, b]], child_starts[parents[row, b] + 1]
            for child in range(np.uint32(firsts[b]), np.uint32(ends[b])):
                margins[child] = intercepts[child]
        for at in range(starts[row], starts[row + 1]):
            place, stop, value = weight_starts[columns[at]], weight_starts[columns[at] + 1], values[at]
            for b in range(beam):
                place = _first_at_least(weight_nodes, place, stop, firsts[b])
                while place < stop and weight_nodes[np.uint64(place)] < ends[b]:
                    margins[np.uint32(weight_nodes[np.uint64(place)])] += value * weights[np.uint64(place)]
                    place += 1
        best_scores, best = heap[taken:], nodes[row, taken:]
        for at in range(count - taken):
            best_scores[at], best[at] = -np.inf, firsts[0]
        for b in range(beam):
            for child in range(np.uint32(firsts[b]), np.uint32(ends[b])):
                paths[child] = parent_losses[row, b] + max(np.float32(1) - margins[child], np.float32(0)) ** 2
                if not is_forced[child]:
                    offer(best_scores, best, -paths[child], child)
        for at in range(count):
            node = nodes[row, at]
            losses[row, at], kept_margins[row, at], is_forced[node] = paths[node], margins[node], False
    return nodes, losses, kept_margins


@inlined
def _first_at_least(ascending: Array, low: int, high: int, wanted: int) -> int:
    size = high - low
    if size == 0 or ascending[np.uint64(low)] >= wanted:
        return low
    while size > 1:
        half = size >> 1
        low += half * (ascending[np.uint64(low + half)] < wanted)
        size -= half
    return low + 1
