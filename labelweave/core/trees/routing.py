"""Sending one row down a tree, for pruning and for prediction."""

from typing import Any, NamedTuple

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined
from labelweave.core.trees.layout import LEAF, Rows


class Arrivals(NamedTuple):
    """The nodes that one row reaches, and its share of weight at each. Sized for all of a tree's leaves."""

    node: Array
    share: Array


@inlined
def load_row(rows: Rows, row: int, buffer: Array) -> None:
    """Spreads a sparse row over `buffer`, which holds zeros."""
    if len(rows.starts):
        for place in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            buffer[rows.columns[place]] = rows.values[place]


@inlined
def unload_row(rows: Rows, row: int, buffer: Array) -> None:
    if len(rows.starts):
        for place in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            buffer[rows.columns[place]] = 0.0


@inlined
def route(
    nodes: Any, root: int, rows: Rows, row: int, buffer: Array, extra: Array, arrivals: Arrivals
) -> Any:
    """Fills `arrivals` for a loaded row, and returns their number.

    A missing value sends the row down every branch. A code with no branch stops it at the split.
    """
    values = buffer if len(rows.starts) else rows.values[row * rows.width : (row + 1) * rows.width]
    arrivals.node[0], arrivals.share[0] = root, 1.0
    count, done = np.int64(1), np.int64(0)
    while done < count:
        node = arrivals.node[done]
        while nodes.feature[node] != LEAF:
            feature, first = np.uint32(nodes.feature[node]), nodes.first[node]
            value = values[feature] if feature < rows.width else extra[row, feature - rows.width]
            bound = nodes.bound[first]
            if value == bound:
                node = first
            elif np.isnan(value):
                count = _fan_out(nodes, node, arrivals, done, count)
                node = arrivals.node[done]
            elif not nodes.nominal[node]:
                node = np.uint32(first + (value > bound))
            else:
                child = _child_with_code(nodes, node, value)
                if nodes.bound[child] != value:
                    break
                node = child
        arrivals.node[done] = node
        done += 1
    return count


@inlined
def _fan_out(nodes: Any, node: int, arrivals: Arrivals, current: int, count: int) -> int:
    share, place = arrivals.share[current], current
    for child in range(nodes.first[node], nodes.first[node] + nodes.branches[node]):
        if nodes.share[child] > 0:
            arrivals.node[place], arrivals.share[place] = child, share * nodes.share[child]
            place, count = count, count + 1
    return count - 1


@inlined
def _child_with_code(nodes: Any, node: int, code: float) -> Any:
    low = np.int64(nodes.first[node])
    high = low + nodes.branches[node] - 1
    while low < high:
        middle = (low + high) >> 1
        if nodes.bound[middle] < code:
            low = middle + 1
        else:
            high = middle
    return np.uint32(low)
