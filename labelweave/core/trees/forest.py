"""Fitted trees as plain arrays, and prediction with many of them in one pass over the rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import inlined, inner, kernel
from labelweave.core.stored import stored
from labelweave.core.trees.layout import EPSILON, LEAF, Rows, as_rows, read_only
from labelweave.core.trees.routing import Arrivals, load_row, route, unload_row

NO_EXTRA = np.empty((0, 0), np.uint8)


class Tree(NamedTuple):
    """One fitted tree as parallel arrays. The first six are the node fields in `layout.NODE`.

    A *cell* is the weight of one class in one leaf. The cells under a node are one range, so a split has
    a class distribution without storing one. A leaf's first cell is its *winner*, the commonest class.
    """

    feature: Array
    first: Array
    branches: Array
    nominal: Array
    bound: Array
    share: Array
    cell_start: Array
    cell_stop: Array
    cell_class: Array
    cell_weight: Array


class LeafPredictions(NamedTuple):
    """Each model's predicted class and leaf for n rows. The cells (see `Tree`) hold the class weights."""

    winners: Array  # n × models
    leaves: Array  # n × models, indices of `cell_start`. A row with a missing value has its likeliest.
    cell_start: Array
    cell_stop: Array
    cell_class: Array
    cell_weight: Array


@stored("Forest")
@dataclass
class Forest:
    """Many trees in one set of arrays: `arrays` has the fields of `Tree`, and `roots` each first node."""

    arrays: dict[str, Array]
    roots: Array
    largest: int  # the most nodes in a tree
    n_classes: int  # the most classes of a tree

    @classmethod
    def of(cls, trees: list[Tree]) -> "Forest":
        joined = Tree(*(np.concatenate(parts) for parts in zip(*trees, strict=True)))
        sizes = np.array([len(tree.feature) for tree in trees])
        cells = np.array([len(tree.cell_class) for tree in trees])
        roots, first_cells = sizes.cumsum() - sizes, cells.cumsum() - cells
        joined.first[:] += np.repeat(roots.astype(np.uint32), sizes)
        shift = np.repeat(first_cells.astype(np.uint32), sizes)
        joined.cell_start[:] += shift
        joined.cell_stop[:] += shift
        return cls(joined._asdict(), roots, int(sizes.max()), int(joined.cell_class.max()) + 1)

    def winners(self, X: Matrix) -> Array:
        """Each tree's likeliest class, n × trees, the lowest on ties."""
        return self.leaf_predictions(X).winners

    def leaf_predictions(self, X: Matrix) -> LeafPredictions:
        """Each tree's likeliest class, with the leaf that gave it and that leaf's class weights."""
        nodes = self._nodes()
        found = _winners(nodes, read_only(self.roots), as_rows(X), self._buffer(), self.n_classes, NO_EXTRA)
        return LeafPredictions(found[0], found[1], *nodes[6:])

    def probabilities(self, X: Matrix, n_classes: int) -> Array:
        """The first tree's class probabilities, n × n_classes."""
        return _probabilities(self._nodes(), as_rows(X), self._buffer(), n_classes, NO_EXTRA)

    def positive_sums(
        self, X: Matrix, targets: Array, width: int, extra: Array | None = None, chained: bool = False
    ) -> Array:
        """Adds each tree's probability of class 1 to its column in `targets`, giving n × width.

        With `chained`, each tree's decision is the extra feature of its column for the trees after it.
        """
        extra = np.zeros((X.shape[0], width), np.uint8) if chained else NO_EXTRA if extra is None else extra
        roots, targets = read_only(self.roots), targets.astype(np.uint32)
        extra = np.require(extra, np.uint8, ["C", "W"])
        return _positive_sums(
            self._nodes(), roots, as_rows(X), self._buffer(), targets, width, extra, chained
        )

    def seconds_per_row(self) -> float:
        return 1e-8 * len(self.roots) * float(np.log2(self.largest + 1))

    def _nodes(self) -> Tree:
        return Tree(*(read_only(self.arrays[name]) for name in Tree._fields))

    def _buffer(self) -> Arrivals:
        return Arrivals(np.empty(self.largest + 1, np.uint32), np.empty(self.largest + 1))


@kernel
def _winners(
    nodes: Tree, roots: Array, rows: Rows, arrivals: Arrivals, n_classes: int, extra: Array
) -> Array:
    """2 × n × trees: each tree's winner, and the node that most of the row arrives at."""
    winners = np.empty((2, rows.height, len(roots)), np.uint32)
    _fill_winners(nodes, roots, rows, arrivals, extra, np.zeros(rows.width), np.zeros(n_classes), winners)
    return winners


@inner
def _fill_winners(
    nodes: Tree,
    roots: Array,
    rows: Rows,
    arrivals: Arrivals,
    extra: Array,
    buffer: Array,
    sums: Array,
    out: Array,
) -> None:
    for row in range(rows.height):
        load_row(rows, row, buffer)
        for tree in range(len(roots)):
            count = route(nodes, roots[tree], rows, row, buffer, extra, arrivals)
            heaviest = 0
            for i in range(1, count):
                if arrivals.share[i] > arrivals.share[heaviest]:
                    heaviest = i
            out[1, row, tree] = arrivals.node[heaviest]
            if count == 1 and nodes.feature[arrivals.node[0]] == LEAF:
                out[0, row, tree] = nodes.cell_class[nodes.cell_start[arrivals.node[0]]]
            else:
                _add_distributions(nodes, arrivals, count, sums)
                out[0, row, tree] = _take_winner(nodes, arrivals, count, sums)
        unload_row(rows, row, buffer)


@kernel
def _probabilities(nodes: Tree, rows: Rows, arrivals: Arrivals, n_classes: int, extra: Array) -> Array:
    probabilities, buffer = np.zeros((rows.height, n_classes)), np.zeros(rows.width)
    for row in range(rows.height):
        load_row(rows, row, buffer)
        count = route(nodes, np.int64(0), rows, row, buffer, extra, arrivals)
        _add_distributions(nodes, arrivals, count, probabilities[row])
        unload_row(rows, row, buffer)
    return probabilities


@kernel
def _positive_sums(
    nodes: Tree,
    roots: Array,
    rows: Rows,
    arrivals: Arrivals,
    targets: Array,
    width: int,
    extra: Array,
    chained: bool,
) -> Array:
    sums = np.zeros((rows.height, width))
    _fill_positive_sums(nodes, roots, rows, arrivals, targets, extra, chained, np.zeros(rows.width), sums)
    return sums


@inner
def _fill_positive_sums(
    nodes: Tree,
    roots: Array,
    rows: Rows,
    arrivals: Arrivals,
    targets: Array,
    extra: Array,
    chained: bool,
    buffer: Array,
    sums: Array,
) -> None:
    for row in range(rows.height):
        load_row(rows, row, buffer)
        for tree in range(len(roots)):
            probability = 0.0
            for i in range(route(nodes, roots[tree], rows, row, buffer, extra, arrivals)):
                positive = total = 0.0
                for cell in _cells(nodes, arrivals.node[i]):
                    total += nodes.cell_weight[cell]
                    positive += nodes.cell_weight[cell] * (nodes.cell_class[cell] == 1)
                probability += arrivals.share[i] * positive / total
            probability = min(probability, 1.0)
            sums[row, targets[tree]] += probability
            if chained:
                extra[row, targets[tree]] = probability >= 0.5
        unload_row(rows, row, buffer)


@inlined
def _cells(nodes: Tree, node: int) -> range:
    return range(np.uint64(nodes.cell_start[node]), np.uint64(nodes.cell_stop[node]))


@inner
def _add_distributions(nodes: Tree, arrivals: Arrivals, count: int, sums: Array) -> None:
    for i in range(count):
        total = 0.0
        for cell in _cells(nodes, arrivals.node[i]):
            total += nodes.cell_weight[cell]
        for cell in _cells(nodes, arrivals.node[i]):
            sums[nodes.cell_class[cell]] += arrivals.share[i] * nodes.cell_weight[cell] / total


@inner
def _take_winner(nodes: Tree, arrivals: Arrivals, count: int, sums: Array) -> Any:
    """Returns the class with the largest sum, the lowest on ties, and resets `sums` to zero."""
    winner, top = np.int64(0), 0.0
    for i in range(count):
        for cell in _cells(nodes, arrivals.node[i]):
            label = np.int64(nodes.cell_class[cell])
            if sums[label] - top > (-EPSILON if label < winner else EPSILON):
                winner, top = label, sums[label]
            sums[label] = 0
    return winner
