"""Checks of C4.5 trees, and of the methods that are built from single-label classifiers."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.data.storage.soundness.arrays import indices, label_rows, numbers, require, within

_TREE_TYPES = {
    "feature": "i4", "first": "u4", "branches": "u4", "nominal": "?", "bound": "f8", "share": "f8",
    "cell_start": "u4", "cell_stop": "u4", "cell_class": "u4", "cell_weight": "f8",
}  # fmt: skip


def check_binary_relevance(model: Any, d: int, q: int) -> None:
    _check_committee(model.models_, q, d)


def check_chains(model: Any, d: int, q: int) -> None:
    targets = np.concatenate(model.orders_)
    require(within(targets, q) and len(np.unique(targets)) == q, model, "orders_")
    _check_committee(model.models_, len(targets), d, q)


def check_balanced_chains(model: Any, d: int, q: int) -> None:
    numbers(model, "thresholds_", q)
    check_chains(model, d, q)


def check_couples(model: Any, d: int, q: int, n_topics: int = 0) -> None:
    numbers(model, "thresholds_", q)
    _check_committee(model.models_, q + indices(model, "partners_", q, q, None).size, d, n_topics)


def check_topics(model: Any, d: int, q: int) -> None:
    _check_committee(model.topic_models_, model.n_topics_, d)
    check_couples(model, d, q, model.n_topics_)


def check_labelsets(model: Any, d: int, q: int) -> None:
    ballots = model.ballots_
    repeats = indices(ballots, "repeats", np.inf, None, start=1)
    holds = indices(ballots, "holds", 256, len(repeats), -(-q // 8))
    voters = repeats @ np.unpackbits(holds, axis=1, count=q, bitorder="little")
    require(np.array_equal(indices(ballots, "voters", np.inf, q), voters), ballots, "voters")
    if getattr(model, "ties_", None) is not None:
        numbers(ballots, "rates", q)
    example = indices(ballots, "example", label_rows(ballots, "patterns", q), None)
    first_class = indices(ballots, "first_class", len(example), len(repeats))
    last_classes = _check_committee(model.models_, len(repeats), d)
    require((last_classes < np.diff(first_class, append=len(example))).all(), ballots, "first_class")


def check_compensated_labelsets(model: Any, d: int, q: int) -> None:
    numbers(model, "compensation_", q)
    check_labelsets(model, d, q)


def check_tree(tree: Any) -> None:
    require(_check_committee(tree.tree_, 1, tree.n_features_in_) < len(tree.classes_), tree, "classes_")


def _check_committee(models: Any, count: int, d: int, n_extra: int = 0) -> Array:
    """The highest class of each model. There must be `count`, on `d` features and `n_extra` more."""
    if hasattr(models, "members"):
        for member in models.members:
            indices(member, "usable", n_extra, None)
        highest = np.array([indices(member, "classes", 2**32, None).max() for member in models.members])
    else:
        highest = _check_forest(models, d + n_extra)
    require(len(highest) == count, models, "size")
    return highest


def _check_forest(forest: Any, d: int) -> Array:
    """The highest class of each tree."""
    tree = SimpleNamespace(**forest.arrays)
    n, n_cells = len(tree.feature), len(tree.cell_class)
    for name, dtype in _TREE_TYPES.items():
        array, length = forest.arrays[name], n_cells if name in ("cell_class", "cell_weight") else n
        require(array.dtype == dtype and array.shape == (length,), forest, name)
    roots = indices(forest, "roots", n, None)
    sizes = np.diff(roots, append=n)
    require(roots[0] == 0 and sizes.min() > 0 and sizes.max() == forest.largest, forest, "roots")
    require(within(tree.feature, d, start=-1), forest, "features")
    _check_branches(forest, tree, np.repeat(roots + sizes, sizes))

    first_cells = tree.cell_start[roots].astype(np.int64)
    cell_counts = np.diff(first_cells, append=n_cells)
    low, high = np.repeat(first_cells, sizes), np.repeat(first_cells + cell_counts, sizes)
    start, stop = tree.cell_start, tree.cell_stop
    require(((low <= start) & (start < high) & (start <= stop) & (stop <= high)).all(), forest, "cells")
    require(0 <= tree.cell_weight.min() <= tree.cell_weight.max() < np.inf, forest, "weights")
    require(int(tree.cell_class.max()) + 1 == forest.n_classes, forest, "classes")
    return np.maximum.reduceat(tree.cell_class, first_cells)


def _check_branches(forest: Any, tree: Any, tree_ends: Array) -> None:
    """Every path ends: a node has one parent at most, which stands before it in the same tree."""
    splits = np.flatnonzero(tree.feature >= 0)
    first, branches = tree.first[splits].astype(np.int64), tree.branches[splits]
    stop = first + branches
    enough = np.where(tree.nominal[splits], branches > 0, branches == 2)
    require((enough & (splits < first) & (stop <= tree_ends[splits])).all(), forest, "branches")
    order = np.argsort(first, kind="stable")
    require((stop[order][:-1] <= first[order][1:]).all(), forest, "branches")
    require(np.isfinite(tree.bound).all(), forest, "bounds")
    # A row with a missing value needs a branch to go down.
    open_before = np.append(0, np.cumsum(tree.share > 0))
    require((open_before[first] < open_before[stop]).all(), forest, "shares")
    require(0 <= tree.share.min() <= tree.share.max() < np.inf, forest, "shares")
