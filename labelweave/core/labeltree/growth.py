"""Training a label tree. A node learns only from the rows that have a label under its parent."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, squared_norms
from labelweave.core.labeltree.clustering import cluster_order, cluster_starts
from labelweave.core.labeltree.machines import WIDTH, Machines
from labelweave.core.labeltree.products import largest_products
from labelweave.core.labeltree.tree import LabelTree, Level
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import Handle, Runner

# The weaker features of a label are mostly noise, and would take nearly all of the clustering's time.
_FEATURES_OF_A_LABEL = 160
_MOST_TOP_NODES = 256
# Few epochs follow with the held rows, so that the first version speaks for the second.
_EPOCHS, _FURTHER_EPOCHS = 4, 2
# A machine that saw no row at all would stay at 0, and come before those that learnt to say no.
_MARGIN_WITHOUT_ROWS = -3
_SECONDS_PER_VALUE = 5e-8

# The weights (machines × d) and intercepts of some nodes: without the held rows, and then with them.
_Versions = list[tuple[Matrix, Array]]


@dataclass(frozen=True)
class Lesson:
    """What a tree learns from, besides the features."""

    rows_of_label: Matrix  # q × n
    held: Array  # n, True for the rows that are held out
    # Whether training then goes on with the held rows, for a second version of the tree.
    goes_on: bool
    # The number of nodes at each level, the last being q.
    sizes: tuple[int, ...]
    seed: int
    identity: str


def level_sizes(q: int) -> tuple[int, ...]:
    """A shallow tree, since each level loses rows that go the wrong way. No node has over `WIDTH` labels."""
    leaves = 2 ** int(np.ceil(np.log2(max(2, q / WIDTH))))
    sizes = [min(leaves, _MOST_TOP_NODES)]
    while sizes[-1] < leaves:
        sizes.append(min(leaves, sizes[-1] * WIDTH))
    return (*sizes, q)


def label_centroids(X: Matrix, rows_of_label: Matrix) -> Matrix:
    """q × d: the strongest features in the sum of each label's rows, scaled to unit length."""
    sums = largest_products(rows_of_label, X, _FEATURES_OF_A_LABEL)
    sums.data /= np.repeat(np.sqrt(squared_norms(sums)), np.diff(sums.indptr))
    return sums


def grow_tree(
    runner: Runner, X: Handle[Matrix], values: int, lesson: Lesson, centroids: Handle[Matrix]
) -> list[Handle[LabelTree]]:
    """The tree without the held rows and, if the lesson goes on, with them. `values` is how many `X` has."""
    q, n = lesson.rows_of_label.shape
    order = runner.submit("label clusters", _order, centroids, lesson, seconds=3e-5 * q)
    seconds, top = _SECONDS_PER_VALUE * values, lesson.sizes[0]
    name = f"label {lesson.identity}"
    top_nodes = runner.map(
        name, _fit_top, blocks(top, WIDTH), X, lesson, order, unit="nodes", seconds=seconds
    )
    below = seconds * (len(lesson.sizes) - 1) * lesson.rows_of_label.nnz / n / top
    subtrees = runner.map(
        name,
        _fit_subtree,
        range(top if lesson.sizes[1:] else 0),
        X,
        lesson,
        order,
        unit="subtrees",
        seconds=below,
    )
    return [
        runner.submit(name, _assemble, top_nodes, subtrees, order, version, detail="join")
        for version in range(1 + lesson.goes_on)
    ]


def _order(centroids: Matrix, lesson: Lesson) -> Array:
    halvings = int(np.log2(lesson.sizes[-2])) if len(lesson.sizes) > 1 else 0
    return cluster_order(centroids, halvings, stream(lesson.seed, lesson.identity, "clusters"))


def _fit_top(nodes: slice, X: Matrix, lesson: Lesson, order: Array) -> _Versions:
    bounds = cluster_starts(len(order), lesson.sizes[0])[nodes.start : nodes.stop + 1]
    rng = stream(lesson.seed, lesson.identity, "top", nodes.start)
    return _fit_nodes(X, _targets(lesson, order, bounds), lesson.held, lesson.goes_on, rng)


def _fit_subtree(top_node: int, X: Matrix, lesson: Lesson, order: Array) -> list[list[_Versions]]:
    """For each level below the top, the children of each parent that is under `top_node`."""
    rng, levels = stream(lesson.seed, lesson.identity, "subtree", top_node), []
    for above, size in pairwise(lesson.sizes):
        children, starts = cluster_starts(size, above), cluster_starts(len(order), size)
        count, fits = above // lesson.sizes[0], []
        for parent in range(top_node * count, (top_node + 1) * count):
            targets = _targets(lesson, order, starts[children[parent] : children[parent + 1] + 1])
            rows, places = np.unique(targets.indices, return_inverse=True)
            own = sparse.csc_array((targets.data, places, targets.indptr), (len(rows), targets.shape[1]))
            fits.append(_fit_nodes(X[rows], own, lesson.held[rows], lesson.goes_on, rng))
        levels.append(fits)
    return levels


def _targets(lesson: Lesson, order: Array, bounds: Array) -> Matrix:
    """n × nodes, CSC: the rows with a label under each node, which has `order[bounds[i] : bounds[i + 1]]`."""
    own = lesson.rows_of_label[order[bounds[0] : bounds[-1]]]
    shape = own.shape[1], len(bounds) - 1
    return sparse.csc_array((own.data, own.indices, own.indptr[bounds - bounds[0]]), shape=shape)


def _fit_nodes(X: Matrix, targets: Matrix, held: Array, goes_on: bool, rng: np.random.Generator) -> _Versions:
    machines, versions = Machines(X, targets.tocsr()), []
    for learnt, epochs in [(~held, _EPOCHS), (np.ones_like(held), _FURTHER_EPOCHS)][: 1 + goes_on]:
        machines.learn(np.flatnonzero(learnt), epochs, rng)
        weights, intercepts = machines.pruned()
        intercepts[targets.T @ learnt.astype(float) == 0] = _MARGIN_WITHOUT_ROWS
        versions.append((weights, intercepts))
    return versions


def _assemble(
    top: list[_Versions], subtrees: list[list[list[_Versions]]], order: Array, version: int
) -> LabelTree:
    below = [[fit for fits in level for fit in fits] for level in zip(*subtrees, strict=True)]
    levels = []
    for fits in (top, *below):
        weights, intercepts = zip(*(fit[version] for fit in fits), strict=True)
        levels.append(Level(sparse.csr_array(sparse.vstack(weights, "csr").T), np.concatenate(intercepts)))
    return LabelTree(levels, order)
