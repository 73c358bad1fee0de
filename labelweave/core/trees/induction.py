"""One tree from prepared features: grow it, prune it, and pack it into plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inner, kernel
from labelweave.core.trees.counting import Extra
from labelweave.core.trees.features import SortedFeatures
from labelweave.core.trees.forest import NO_EXTRA, Tree
from labelweave.core.trees.growth import grow
from labelweave.core.trees.layout import EPSILON, LEAF, read_only
from labelweave.core.trees.pruning import END, Confidence, add_classes, prune

# Pruning again after every raise is cubic in a tree's depth, so its steps are limited in proportion to
# the rows. Only trees that are hundreds of levels deep reach the limit.
FREE_STEPS, STEPS_PER_ROW = 20_000_000, 1_000
_NO_EXTRA_COLUMNS = Extra(read_only(NO_EXTRA), np.empty(0, np.uint32))


@dataclass(frozen=True)
class TreeSettings:
    confidence: float = 0.25
    min_leaf: float = 2.0
    prune: bool = True
    subtree_raising: bool = True


def fit_tree(
    features: SortedFeatures,
    classes: Array,
    n_classes: int,
    settings: TreeSettings,
    weights: Array | None = None,
    extra: Array | None = None,
    usable: Sequence[int] | Array = (),
) -> Tree:
    """A tree for `classes` (0 … n_classes − 1), on the rows of positive weight, of which there must be one.

    It may also split on the `usable` columns of `extra`, a 0/1 matrix as wide as `features` has room for.
    """
    n = len(classes)
    classes = classes.astype(np.uint32)
    whole = not features.any_missing and (
        weights is None or (weights.dtype.kind != "f" and weights.sum() <= n)
    )
    weight_type = np.int32 if whole else np.float64
    weights = np.ones(n, weight_type) if weights is None else weights.astype(weight_type)
    more = _NO_EXTRA_COLUMNS if extra is None else Extra(read_only(extra), np.array(usable, dtype=np.uint32))
    confidence = Confidence(settings.confidence, -NormalDist().inv_cdf(settings.confidence))

    nodes, leaf_rows = grow(features, more, classes, n_classes, weights, settings.min_leaf)
    pruning, raising = settings.prune, settings.subtree_raising
    steps = FREE_STEPS + STEPS_PER_ROW * n
    items, states = prune(
        nodes, leaf_rows, features.rows, more.values, classes, n_classes, confidence, pruning, raising, steps
    )
    return _pack(nodes, states, items, classes, n_classes)


@kernel
def _pack(nodes: Array, states: Array, items: Array, classes: Array, n_classes: int) -> Tree:
    """Converts node records to a `Tree`, without pruned or empty branches. Cells are in depth-first order."""
    source, stack = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
    size, n_items = _pruned_size(nodes, states, items, source)
    tree = Tree(
        np.empty(size, np.int32),
        np.zeros(size, np.uint32),
        np.zeros(size, np.uint32),
        np.zeros(size, np.bool_),
        np.empty(size, np.float64),
        np.empty(size, np.float64),
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        np.empty(n_items, np.uint32),
        np.empty(n_items, np.float64),
    )
    weights, listed = np.zeros(n_classes, np.float64), np.empty(n_classes, np.int64)
    n_packed, n_cells, depth = 1, np.int64(0), 1
    tree.share[0] = 1.0
    while depth:
        depth -= 1
        place = stack[depth]
        node = nodes[source[place]]
        tree.feature[place], tree.bound[place], tree.cell_start[place] = node.feature, node.bound, n_cells
        if node.feature == LEAF:
            count = add_classes(items, states[source[place]].head, classes, weights, listed, np.int64(0))
            _write_cells(weights, listed[:count], tree.cell_class[n_cells:], tree.cell_weight[n_cells:])
            n_cells += count
            tree.cell_stop[place] = n_cells
            continue
        first = n_packed
        for child in range(node.first, node.first + node.branches):
            if nodes[child].weight > 0 or not node.nominal:
                source[n_packed], tree.share[n_packed] = child, nodes[child].weight / node.weight
                n_packed += 1
        tree.first[place], tree.branches[place], tree.nominal[place] = first, n_packed - first, node.nominal
        for child in range(n_packed - 1, first - 1, -1):
            stack[depth] = child
            depth += 1
    for place in range(size - 1, -1, -1):
        if tree.feature[place] != LEAF:
            tree.cell_stop[place] = tree.cell_stop[tree.first[place] + tree.branches[place] - 1]
    cell_class, cell_weight = tree.cell_class[:n_cells].copy(), tree.cell_weight[:n_cells].copy()
    return Tree(*tree[:8], cell_class, cell_weight)


@inner
def _pruned_size(nodes: Array, states: Array, items: Array, queue: Array) -> tuple[int, int]:
    """How many nodes and items the pruned tree has."""
    size, done, n_items = 1, 0, 0
    while done < size:
        node = nodes[queue[done]]
        if node.feature == LEAF:
            item = states[queue[done]].head
            while item != END:
                item, n_items = items[item].next, n_items + 1
        else:
            for child in range(node.first, node.first + node.branches):
                if nodes[child].weight > 0 or not node.nominal:
                    queue[size] = child
                    size += 1
        done += 1
    return size, n_items


@inner
def _write_cells(weights: Array, listed: Array, cell_class: Array, cell_weight: Array) -> None:
    """Moves a leaf's class weights to its cells, with the winner first: the lowest class on ties."""
    best = 0
    for i in range(len(listed)):
        lead = weights[listed[i]] - weights[listed[best]]
        if lead > (-EPSILON if listed[i] < listed[best] else EPSILON):
            best = i
    listed[0], listed[best] = listed[best], listed[0]
    for i in range(len(listed)):
        cell_class[i], cell_weight[i] = listed[i], weights[listed[i]]
        weights[listed[i]] = 0
