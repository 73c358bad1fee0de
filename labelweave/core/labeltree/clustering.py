"""Putting the labels in an order that keeps similar ones together."""

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import kernel

_ITERATIONS = 8


def cluster_order(centroids: Matrix, halvings: int, rng: np.random.Generator) -> Array:
    """The labels, ordered by balanced spherical 2-means, which is applied `halvings` times to each half.

    After h halvings, the clusters are the 2**h runs that `cluster_starts` gives.
    """
    order = rng.permutation(centroids.shape[0]).astype(np.int32)
    direction = np.zeros(centroids.shape[1], np.float32)
    for depth in range(halvings):
        starts = cluster_starts(len(order), 2 ** (depth + 1))
        for first, middle, last in zip(starts[:-2:2], starts[1::2], starts[2::2], strict=True):
            members = rng.permutation(order[first:last])
            order[first:last] = _halve(members, middle - first, centroids, direction)
    return order


def cluster_starts(count: int, clusters: int) -> Array:
    """Where each of so many nearly equal runs starts in `range(count)`, and where the last ends."""
    return np.arange(clusters + 1) * count // clusters


def _halve(members: Array, left: int, centroids: Matrix, direction: Array) -> Array:
    """The `members`, with one cluster in the first `left` places and the other after it."""
    own = centroids[members]
    sides = np.zeros(len(members), np.float32)
    sides[0], sides[-1] = 1, -1
    for _ in range(_ITERATIONS):
        ranked = np.argsort(-_leanings(own.indptr, own.indices, own.data, sides, direction), kind="stable")
        before, sides = sides, np.full(len(members), -1, np.float32)
        sides[ranked[:left]] = 1
        if (sides == before).all():
            break
    return members[ranked]


@kernel(fastmath=True)
def _leanings(starts: Array, columns: Array, values: Array, sides: Array, direction: Array) -> Array:
    """How much nearer each row is to the other rows of side 1 than to those of side −1.

    A row's own part is left out, or on sparse data it would hold the row on whichever side it began.
    """
    for row in range(len(sides)):
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            direction[np.uint32(columns[at])] += sides[row] * values[at]
    leanings = np.empty(len(sides), np.float32)
    for row in range(len(sides)):
        total = np.float32(0)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[at] * (direction[np.uint32(columns[at])] - sides[row] * values[at])
        leanings[row] = total
    for at in range(len(columns)):
        direction[np.uint32(columns[at])] = 0
    return leanings
