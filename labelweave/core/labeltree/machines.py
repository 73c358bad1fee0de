"""Linear support vector machines for many labels at once, by dual coordinate descent on the squared hinge.

Machines that learn from the same rows keep their weights for a feature side by side. One reading of a row
then scores and updates them all, with vector instructions.
"""

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.labeltree.products import parts
from labelweave.core.parallel.compiled import INNER, kernel
from labelweave.core.runner import check_cancelled

WIDTH = 64
# Both suit rows of unit length.
_COST, _SMALLEST_WEIGHT = 0.5, 0.1
_part = kernel(**INNER, forceinline=True, fastmath=True)


class Machines:
    """Up to `WIDTH` machines in training on the rows of `X`. A column of `Y` has each one's positives."""

    def __init__(self, X: Matrix, Y: Matrix) -> None:
        starts, columns, values = parts(X)
        renumbered, self._features = _renumber(columns, X.shape[1])
        self._rows = starts, renumbered, values, *parts(Y)[:2]
        self._shape = Y.shape[1], X.shape[1]
        # The last row holds the intercepts.
        self._weights = _aligned_zeros(len(self._features) + 1)
        self._duals = _aligned_zeros(X.shape[0])

    def learn(self, rows: Array, epochs: int, rng: np.random.Generator) -> None:
        """Goes on from the present weights."""
        for _ in range(epochs):
            check_cancelled()
            _epoch(*self._rows, rng.permutation(rows), self._weights, self._duals, np.float32(_COST))

    def pruned(self) -> tuple[Matrix, Array]:
        """The weights that are large enough to matter (machines × d), and the intercepts."""
        count = self._shape[0]
        starts, columns, values = _large(self._weights, self._features, count, np.float32(_SMALLEST_WEIGHT))
        weights = sparse.csr_array((values, columns, starts), shape=self._shape)
        return weights, self._weights[-1, :count].copy()


def _aligned_zeros(rows: int) -> Array:
    """`rows` × `WIDTH`, starting at a cache line, so that no vector instruction has to read two."""
    room = np.zeros(rows * WIDTH + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * WIDTH].reshape(rows, WIDTH)


@kernel
def _renumber(columns: Array, d: int) -> tuple[Array, Array]:
    """The columns, numbered from 0 among those that occur, and the feature that each number stands for."""
    numbers, features = np.zeros(d, np.uint32), np.empty(min(d, len(columns)), np.int32)
    renumbered, count = np.empty(len(columns), np.uint32), 0
    for at in range(len(columns)):
        column = np.uint32(columns[at])
        if not numbers[column]:
            features[count] = column
            count += 1
            numbers[column] = count
        renumbered[at] = numbers[column] - 1
    return renumbered, features[:count]


@kernel
def _large(weights: Array, features: Array, count: int, least: float) -> tuple[Array, Array, Array]:
    sizes = np.zeros(WIDTH, np.int32)
    for j in range(len(features)):
        for c in range(WIDTH):
            sizes[c] += abs(weights[j, c]) >= least
    starts = np.zeros(count + 1, np.int32)
    for c in range(count):
        starts[c + 1] = starts[c] + sizes[c]
    columns, values, ends = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32), starts.copy()
    for j in range(len(features)):
        for c in range(count):
            if abs(weights[j, c]) >= least:
                columns[ends[c]], values[ends[c]] = features[j], weights[j, c]
                ends[c] += 1
    return starts, columns, values


@kernel(fastmath=True)
def _epoch(
    starts: Array, columns: Array, values: Array, label_starts: Array, labels: Array,
    order: Array, weights: Array, duals: Array, cost: float,
) -> None:  # fmt: skip
    margins, signs = np.empty(WIDTH, np.float32), np.empty(WIDTH, np.float32)
    steps, last = np.empty(WIDTH, np.float32), len(weights) - 1
    diagonal = np.float32(0.5) / cost
    for row in order:
        first, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for c in range(WIDTH):
            margins[c], signs[c] = weights[last, c], -1
        for at in range(label_starts[row], label_starts[row + 1]):
            signs[labels[at]] = 1
        _add_margins(columns, values, first, end, weights, margins)
        curvature = np.float32(1) + diagonal
        for at in range(first, end):
            curvature += values[at] * values[at]
        for c in range(WIDTH):
            slope = signs[c] * margins[c] - np.float32(1) + diagonal * duals[row, c]
            dual = max(duals[row, c] - slope / curvature, np.float32(0))
            steps[c] = (dual - duals[row, c]) * signs[c]
            duals[row, c] = dual
            weights[last, c] += steps[c]
        for at in range(first, end):
            _add_steps(weights, columns[at], values[at], steps)


@_part
def _add_margins(
    columns: Array, values: Array, first: np.uint64, end: np.uint64, weights: Array, margins: Array
) -> None:
    # Four features at a time, to write the margins less often.
    at, one, two, three, four = first, np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    while at + four <= end:
        a, b, e, f = columns[at], columns[at + one], columns[at + two], columns[at + three]
        xa, xb, xe, xf = values[at], values[at + one], values[at + two], values[at + three]
        for c in range(WIDTH):
            margins[c] += xa * weights[a, c] + xb * weights[b, c] + xe * weights[e, c] + xf * weights[f, c]
        at += four
    for rest in range(at, end):
        a, xa = columns[rest], values[rest]
        for c in range(WIDTH):
            margins[c] += xa * weights[a, c]


@_part
def _add_steps(weights: Array, column: int, value: float, steps: Array) -> None:
    for c in range(WIDTH):
        weights[column, c] += value * steps[c]
