"""C4.5's two passes over a grown tree: collapsing useless splits, then error-based pruning.

Each leaf keeps its rows in a linked list of *items*. Subtree raising replaces a node by its largest child.
To try it, only the other children's rows, the *guests*, are sent down that child to its leaves, the *hosts*.
After a raise, only the nodes that the guests passed are pruned again.
"""

from typing import Any, NamedTuple

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, inner, kernel
from labelweave.core.trees.layout import EPSILON, LEAF, Rows, enlarged
from labelweave.core.trees.routing import Arrivals, load_row, route, unload_row

COLLAPSE_SLACK = 1e-3
PRUNE_SLACK = 0.1
END = -1

ITEM = np.dtype(
    [("row", np.uint32), ("leaf", np.uint32), ("next", np.int64), ("weight", np.float64)], align=True
)
_STATE = np.dtype(
    [
        ("head", np.int64),  # of a leaf's list
        ("tail", np.int64),
        ("estimate", np.float64),  # of the subtree's errors
        ("height", np.int64),
        ("guests", np.int64),  # the head of a leaf's list of guests
        ("guest_weight", np.float64),
        ("guest_top", np.float64),  # the weight of the guests in the leaf's winning class
        ("pruned", np.bool_),
        ("opened", np.bool_),
    ],
    align=True,
)


class Confidence(NamedTuple):
    level: float
    z: float  # the normal deviate that is exceeded with probability `level`


class _Work(NamedTuple):
    nodes: Array
    states: Array
    classes: Array
    class_weight: Array  # zero between uses
    class_list: Array
    leaves: Array
    hosts: Array  # the leaves that have guests
    buffer: Array
    arrivals: Arrivals


@kernel
def prune(
    nodes: Array,
    leaf_rows: Array,
    rows: Rows,
    extra: Array,
    classes: Array,
    n_classes: int,
    confidence: Confidence,
    pruning: bool,
    raising: bool,
    steps_left: int,
) -> tuple[Array, Array]:
    """Prunes `nodes` in place. Returns the rows as linked lists, and node states with each list's head.

    Once rows have taken `steps_left` steps down branches, a raised subtree is not pruned again.
    """
    size = len(nodes)
    states, items = np.zeros(size, _STATE), np.empty(2 * len(leaf_rows), ITEM)
    work = _Work(
        nodes,
        states,
        classes,
        np.zeros(n_classes, np.float64),
        np.empty(n_classes, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.zeros(rows.width, np.float64),
        Arrivals(np.empty(size + 1, np.uint32), np.empty(size + 1, np.float64)),
    )
    _link(leaf_rows, states, items)
    _collapse(work, items)
    n_items = np.int64(len(leaf_rows))
    stack, depth = np.zeros(size, np.int64), 1 if pruning else 0
    while depth:
        node = stack[depth - 1]
        state = states[node]
        if nodes[node].feature != LEAF and not state.opened:
            state.opened = True
            for child in _children(nodes, node):
                if not states[child].pruned:
                    stack[depth] = child
                    depth += 1
            continue

        if nodes[node].rival > nodes[node].top:
            steps_left -= _recount(work, items, node)
        as_leaf = estimated_errors(nodes[node].weight, nodes[node].weight - nodes[node].top, confidence)
        as_tree = as_raised = np.inf
        largest = n_guests = np.int64(0)
        if nodes[node].feature != LEAF:
            as_tree, largest = _sum_children(work, node)
            if raising and nodes[largest].feature != LEAF:
                n_guests = _send_guests(work, items, n_items, node, largest, rows, extra)
                if n_guests < 0:
                    items = enlarged(items, len(items))
                    continue
                as_raised = states[largest].estimate + _guests_errors(
                    work, items, n_items, n_guests, confidence
                )
                steps_left -= n_guests * states[largest].height

        state.opened = False
        if as_leaf <= min(as_tree, as_raised) + PRUNE_SLACK + EPSILON:
            _make_leaf(work, items, node)
            state.estimate = as_leaf
        elif as_raised <= as_tree + PRUNE_SLACK + EPSILON:
            _raise(work, items, n_items, n_guests, node, largest)
            n_items += n_guests
            state.estimate = as_raised
            if steps_left > 0:
                continue
            _refresh_hosts(work, items, n_items - n_guests, n_guests, confidence)
        else:
            state.estimate = as_tree
        state.pruned = True
        depth -= 1
    return items, states


@inner
def estimated_errors(weight: float, errors: float, confidence: Confidence) -> float:
    """The upper confidence limit of a leaf's errors."""
    if weight < EPSILON:
        return 0.0
    if errors >= 1:
        return _normal_limit(weight, errors, confidence.z)
    with_none = weight * (1 - confidence.level ** (1 / weight))
    return with_none + errors * (_normal_limit(weight, 1.0, confidence.z) - with_none)


@inlined
def _normal_limit(weight: float, errors: float, z: float) -> float:
    if errors + 0.5 >= weight:
        return max(weight, errors)
    rate = (errors + 0.5) / weight
    spread = z * np.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight)


@inlined
def _children(nodes: Array, node: int) -> Any:
    first = np.int64(nodes[node].first)
    return range(first, first + nodes[node].branches)


@inner
def _link(leaf_rows: Array, states: Array, items: Array) -> None:
    for state in states:
        state.head = state.guests = END
    for i in range(len(leaf_rows)):
        items[i].row, items[i].weight = leaf_rows[i].row, leaf_rows[i].value
        _prepend(states[leaf_rows[i].key], items, i, i)


@inlined
def _prepend(state: Any, items: Array, head: int, tail: int) -> None:
    items[tail].next = state.head
    if state.head == END:
        state.tail = tail
    state.head = head


@inner
def _collapse(work: _Work, items: Array) -> None:
    """Makes a leaf of each subtree that is no better on the training rows than its root."""
    nodes, states = work.nodes, work.states
    for node in range(len(nodes) - 1, -1, -1):
        errors = nodes[node].weight - nodes[node].top
        if nodes[node].feature == LEAF:
            states[node].estimate = errors
        elif states[node].estimate >= errors - COLLAPSE_SLACK:
            _make_leaf(work, items, node)
        if node:
            states[nodes[node].parent].estimate += states[node].estimate


@inner
def _list_leaves(work: _Work, root: int, skipped: int) -> int:
    """Fills `work.leaves` with the leaves under `root` but not under `skipped`. Returns their number."""
    queue, end, done, count = work.leaves, 1, 0, 0
    queue[0] = root
    while done < end:
        node = queue[done]
        done += 1
        if work.nodes[node].feature == LEAF:
            queue[count] = node
            count += 1
            continue
        for child in _children(work.nodes, node):
            if child != skipped:
                queue[end] = child
                end += 1
    return count


@inner
def _make_leaf(work: _Work, items: Array, node: int) -> None:
    if work.nodes[node].feature != LEAF:
        for leaf in work.leaves[: _list_leaves(work, node, node)]:
            if work.states[leaf].head != END:
                _prepend(work.states[node], items, work.states[leaf].head, work.states[leaf].tail)
        work.nodes[node].feature, work.states[node].height = LEAF, 0


@inner
def _sum_children(work: _Work, node: int) -> tuple[float, Any]:
    """The children's estimated errors, and the largest child, the last on ties."""
    errors, height, largest = 0.0, 0, np.int64(work.nodes[node].first)
    for child in _children(work.nodes, node):
        errors += work.states[child].estimate
        height = max(height, work.states[child].height)
        if work.nodes[child].weight > work.nodes[largest].weight - EPSILON:
            largest = child
    work.states[node].height = height + 1
    return errors, largest


@inner
def add_classes(items: Array, item: int, classes: Array, weights: Array, listed: Array, count: int) -> int:
    """Adds a list of items to the `weights` of classes. Returns the new `count` of `listed` classes."""
    while item != END:
        label = classes[items[item].row]
        if weights[label] == 0 and items[item].weight > 0:
            listed[count] = label
            count += 1
        weights[label] += items[item].weight
        item = items[item].next
    return count


@inner
def _leaders(work: _Work, count: int) -> tuple[int, float, float]:
    """The commonest of the added classes, its weight and the next weight. Clears the sums."""
    winner, top, rival = 0, 0.0, 0.0
    for label in work.class_list[:count]:
        weight = work.class_weight[label]
        work.class_weight[label] = 0
        rival = max(rival, min(top, weight))
        if weight > top:
            winner, top = label, weight
    return winner, top, rival


@inner
def _recount(work: _Work, items: Array, node: int) -> int:
    """Finds the node's commonest class again, which guests may have changed. Returns the steps taken."""
    count, n_leaves = np.int64(0), _list_leaves(work, node, node)
    for leaf in work.leaves[:n_leaves]:
        count = add_classes(
            items, work.states[leaf].head, work.classes, work.class_weight, work.class_list, count
        )
    record = work.nodes[node]
    record.winner, record.top, record.rival = _leaders(work, count)
    return n_leaves + np.int64(min(record.weight, len(work.classes)))


@inner
def _send_guests(
    work: _Work, items: Array, start: int, node: int, largest: int, rows: Rows, extra: Array
) -> int:
    """Routes the other children's rows down `largest`, as new items from `start`.

    Returns their number, or -1 if `items` has no room for them.
    """
    end = start
    for leaf in work.leaves[: _list_leaves(work, node, largest)]:
        item = work.states[leaf].head
        while item != END:
            row = np.int64(items[item].row)
            load_row(rows, row, work.buffer)
            count = route(work.nodes, largest, rows, row, work.buffer, extra, work.arrivals)
            unload_row(rows, row, work.buffer)
            if end + count > len(items):
                return -1
            for i in range(count):
                guest = items[end + i]
                guest.row, guest.leaf = row, work.arrivals.node[i]
                guest.weight = items[item].weight * work.arrivals.share[i]
            end += count
            item = items[item].next
    return end - start


@inner
def _guests_errors(work: _Work, items: Array, start: int, n_guests: int, confidence: Confidence) -> float:
    """How much the guests would add to the estimated errors of the leaves that they reached."""
    n_hosts = 0
    for item in range(start, start + n_guests):
        guest = items[item]
        state = work.states[guest.leaf]
        if state.guests == END:
            work.hosts[n_hosts] = guest.leaf
            n_hosts += 1
            state.guest_weight = state.guest_top = 0.0
        guest.next, state.guests = state.guests, item
        state.guest_weight += guest.weight
        if work.classes[guest.row] == work.nodes[guest.leaf].winner:
            state.guest_top += guest.weight
    added = 0.0
    for host in work.hosts[:n_hosts]:
        leaf, state = work.nodes[host], work.states[host]
        weight, top = leaf.weight + state.guest_weight, leaf.top + state.guest_top
        if leaf.rival + state.guest_weight - state.guest_top > top:
            count = np.int64(0)
            for head in (state.head, state.guests):
                count = add_classes(items, head, work.classes, work.class_weight, work.class_list, count)
            top = _leaders(work, count)[1]
        added += estimated_errors(weight, weight - top, confidence) - state.estimate
        state.guests = END
    return added


@inner
def _raise(work: _Work, items: Array, start: int, n_guests: int, node: int, largest: int) -> None:
    """Replaces the node by its child `largest`, and adds the guests to the leaves that they reached."""
    nodes, raised = work.nodes, work.nodes[largest]
    nodes[node].feature, nodes[node].nominal = raised.feature, raised.nominal
    nodes[node].first, nodes[node].branches = raised.first, raised.branches
    for child in _children(nodes, node):
        nodes[child].parent = node
    for item in range(start, start + n_guests):
        guest = items[item]
        passed, label = np.int64(guest.leaf), work.classes[guest.row]
        _prepend(work.states[passed], items, item, item)
        while passed != node:
            record = nodes[passed]
            record.weight += guest.weight
            if label == record.winner:
                record.top += guest.weight
            else:
                record.rival += guest.weight
            work.states[passed].pruned = False
            passed = record.parent


@inner
def _refresh_hosts(work: _Work, items: Array, start: int, n_guests: int, confidence: Confidence) -> None:
    """Updates the error estimates of leaves that took guests, where the subtree is not pruned again."""
    for item in range(start, start + n_guests):
        host = np.int64(items[item].leaf)
        leaf, state = work.nodes[host], work.states[host]
        if not state.pruned:
            if leaf.rival > leaf.top:
                _recount(work, items, host)
            state.estimate = estimated_errors(leaf.weight, leaf.weight - leaf.top, confidence)
            state.pruned = True
