"""Growing a C4.5 tree to its full size.

A node has two lists: its *members* (its rows, grouped by class) and its *entries* (their values in the swept
columns, sorted). The largest child of a split reuses both in place, and the other children wait on a stack.
A row is therefore copied and recounted at most log₂(n) times, however deep the tree is.
"""

from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inner, kernel
from labelweave.core.trees.counting import Extra, FlagCounts, count_flags, remove_members, score_flags
from labelweave.core.trees.features import Columns, SortedFeatures
from labelweave.core.trees.layout import (
    CANDIDATE,
    ENTRY,
    EPSILON,
    LEAF,
    NODE,
    ClassWeights,
    copy_entries,
    enlarged,
    put,
)
from labelweave.core.trees.partition import (
    assign_branches,
    count_missing,
    partition_entries,
    read_column,
    scale_missing,
)
from labelweave.core.trees.sweeping import OpenNode, min_side, score_columns
from labelweave.core.trees.tabled_sweep import Terms

# A nominal feature with this many values for each row has an inflated gain, left out of the mean gain.
MANY_VALUES = 0.3
MEAN_GAIN_SLACK = 1e-3

# A node still to be split, and where its two lists end. They start where the previous node's end.
_WAITING = np.dtype([("node", np.int64), ("members", np.int64), ("entries", np.int64)], align=True)


@kernel
def grow(
    features: SortedFeatures, extra: Extra, classes: Array, n_classes: int, weights: Array, min_leaf: float
) -> tuple[Array, Array]:
    """Grows an unpruned tree. Returns its nodes, parents first, and its rows, each keyed by its leaf.

    `weights` may be int32 only if no value is missing and their sum is at most the number of rows.
    """
    columns, flags, n = features.columns, features.flags, len(classes)
    tally = ClassWeights(
        np.empty(n, np.uint32),
        np.empty(n, weights.dtype),
        np.empty(n_classes, weights.dtype),
        np.zeros(n_classes, weights.dtype),
        features.table,
    )
    n_flags = len(flags.column)
    most_cells = min(len(flags.of_rows) + n * len(extra.usable), n_classes * n_flags)
    counts = FlagCounts(
        np.empty(most_cells, np.uint32),
        np.empty(most_cells, weights.dtype),
        np.zeros(n_classes, np.uint64),
        np.zeros(n_classes, np.uint64),
        np.zeros(n_flags, weights.dtype),
        np.zeros(n_flags, np.float64),
        np.zeros(n_flags // 64 + 1, np.uint64),
        np.empty(n_flags, np.uint32),
        np.zeros(n_flags, weights.dtype),
        np.empty(n_flags + 1, np.uint32),
    )
    terms = Terms(
        np.empty(n, np.float64),
        np.empty(n + n_classes, np.float64),
        np.empty(n_classes, np.uint64),
        np.empty(n_classes, np.uint64),
        np.empty(n, np.float64),
    )
    candidates = np.empty(len(columns.level_starts), CANDIDATE)
    class_of_label, branch = np.empty(n_classes, np.int32), np.empty(n, np.int32)
    values = np.empty(n, np.float64)
    member_ends, entry_ends = np.empty(n + 2, np.int64), np.empty(n + 2, np.int64)

    # One allocation holds all four lists, so that the allocator can reuse it for the next tree.
    room = _swept_size(columns) + 1
    block = np.empty(2 * room + 2 * n + 1, ENTRY)
    entries, waiting_entries = block[:room], block[room : 2 * room]
    members, waiting_members = block[2 * room : 2 * room + n], block[2 * room + n :]
    nodes, stack, leaf_rows = np.empty(256, NODE), np.empty(64, _WAITING), np.empty(n, ENTRY)

    n_members, root_weight = _list_members(classes, weights, np.zeros(n_classes + 1, np.int64), members)
    n_entries = _list_entries(columns, weights, entries)
    many_values = _many_values(columns, features.rows.width, root_weight)
    nodes[0].feature, nodes[0].parent, nodes[0].share, nodes[0].bound = LEAF, -1, 1.0, 0.0
    stack[0].members = stack[0].entries = 0
    node = depth = n_leaf_rows = n_active = np.int64(0)
    n_nodes, counted = 1, False
    n_labels = _number_classes(members[:n_members], tally, class_of_label)

    while True:
        here, top = members[:n_members], stack[depth]
        weight = _record_leaders(nodes[node], tally.total[:n_labels], class_of_label)
        column, below = np.int64(LEAF), 0.0
        if weight >= 2 * min_leaf - EPSILON and weight - nodes[node].top >= EPSILON:
            if n_flags and not counted:
                n_active, counted = count_flags(here, flags, extra, tally, counts), True
            current = OpenNode(weight, n_labels, n_classes, min_leaf)
            least = min_side(current, weight)
            n_active, found = score_flags(
                counts.active[:n_active], flags, counts, tally.table, weight, min_leaf, least, candidates
            )
            found += score_columns(
                here, entries[:n_entries], columns, current, tally, terms, candidates[found:]
            )
            column, below = _choose(candidates[:found], columns.level_starts, many_values, weight)

        kept, n_missing, n_branches = np.int64(LEAF), 0, 0
        if column != LEAF:
            n_levels = columns.level_starts[column + 1] - columns.level_starts[column]
            n_branches = max(n_levels, 2)
            if n_nodes + n_branches > len(nodes):
                nodes = enlarged(nodes, n_nodes + n_branches)
            read_column(here, column, features, extra, values)
            fresh = nodes[n_nodes : n_nodes + n_branches]
            n_missing = assign_branches(here, values, column, below, features, branch, fresh)
            kept = _init_children(fresh, node)
            nodes[node].nominal = n_levels > 0

        if kept == LEAF:
            if n_leaf_rows + n_members > len(leaf_rows):
                leaf_rows = enlarged(leaf_rows, n_leaf_rows + n_members)
            _assign_to_leaf(here, node, leaf_rows[n_leaf_rows:])
            n_leaf_rows += n_members
            if depth == 0:
                return nodes[:n_nodes], leaf_rows[:n_leaf_rows]
            depth -= 1
            under = stack[depth]
            node, n_members, n_entries = top.node, top.members - under.members, top.entries - under.entries
            copy_entries(members, waiting_members[under.members : top.members])
            copy_entries(entries, waiting_entries[under.entries : top.entries])
            n_labels, counted = _number_classes(members[:n_members], tally, class_of_label), False
            continue

        children = nodes[n_nodes : n_nodes + n_branches]
        nodes[node].feature, nodes[node].first, nodes[node].branches = column, n_nodes, n_branches
        member_base, entry_base, any_missing = top.members, top.entries, n_missing > 0
        needed = member_base + n_members + n_missing * n_branches + 1
        if needed > len(waiting_members):
            waiting_members = enlarged(waiting_members, needed)
        missing_entries = count_missing(entries[:n_entries], branch) if any_missing else 0
        needed = entry_base + n_entries + missing_entries * n_branches + 1
        if needed > len(waiting_entries):
            waiting_entries = enlarged(waiting_entries, needed)
        if depth + n_branches >= len(stack):
            stack = enlarged(stack, depth + n_branches)

        leaving_members, leaving_entries = waiting_members[member_base:], waiting_entries[entry_base:]
        n_members = partition_entries(here, branch, children, kept, any_missing, leaving_members, member_ends)
        n_entries = partition_entries(
            entries[:n_entries], branch, children, kept, any_missing, leaving_entries, entry_ends
        )
        for child in range(n_branches):
            leaving = waiting_members[stack[depth].members : member_base + member_ends[child]]
            if len(leaving):
                if any_missing:
                    scale_missing(leaving, branch, children[child].share)
                remove_members(leaving, flags, extra, tally, counts, min_leaf)
                depth += 1
                stack[depth].node = n_nodes + child
                stack[depth].members = member_base + member_ends[child]
                stack[depth].entries = entry_base + entry_ends[child]
        if any_missing:
            scale_missing(members[:n_members], branch, children[kept].share)
            n_labels, counted = _number_classes(members[:n_members], tally, class_of_label), False
        node = n_nodes + kept
        n_nodes += n_branches


@inner
def _swept_size(columns: Columns) -> int:
    size = 0
    for column in columns.swept:
        size += columns.starts[column + 1] - columns.starts[column]
    return size


@inner
def _list_members(classes: Array, weights: Array, starts: Array, members: Array) -> tuple[int, float]:
    """Lists the rows that have weight, grouped by class. Returns their number and their weight."""
    total = 0.0
    for row in range(len(classes)):
        starts[classes[row] + 1] += weights[row] > 0
        total += weights[row]
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    for row in range(len(classes)):
        if weights[row] > 0:
            put(members[starts[classes[row]]], row, classes[row], weights[row])
            starts[classes[row]] += 1
    return starts[-1], total


@inner
def _list_entries(columns: Columns, weights: Array, entries: Array) -> Any:
    count = np.uint64(0)
    for column in columns.swept:
        start, stop = columns.starts[column], columns.starts[column + 1]
        rows, values = columns.rows[start:stop], columns.values[start:stop]
        for i in range(len(rows)):
            put(entries[count], rows[i], column, values[i])
            count += np.uint64(weights[rows[i]] > 0)
    return np.int64(count)


@inner
def _many_values(columns: Columns, width: int, weight: float) -> float:
    """The number of levels from which a feature stays out of the mean gain; no limit if all would."""
    for column in range(width):
        if columns.level_starts[column + 1] - columns.level_starts[column] < MANY_VALUES * weight:
            return MANY_VALUES * weight
    return np.inf


@inner
def _number_classes(members: Array, tally: ClassWeights, class_of_label: Array) -> int:
    """Numbers the node's classes from 0 in `tally`, so absent ones cost nothing. Returns how many."""
    label = -1
    for member in members:
        if label < 0 or member.key != class_of_label[label]:
            label += 1
            class_of_label[label], tally.total[label] = member.key, 0
        tally.label[member.row], tally.weight[member.row] = label, member.value
        tally.total[label] += tally.weight[member.row]
    return label + 1


@inner
def _record_leaders(node: Any, totals: Array, class_of_label: Array) -> Any:
    """Records the node's weight and its leading classes, and returns the weight."""
    weight = top = rival = 0 * totals[0]
    winner = 0
    for label in range(len(totals)):
        total = totals[label]
        weight += total
        rival = max(rival, min(top, total))
        if total > top:
            winner, top = label, total
    node.weight, node.top, node.rival, node.winner = weight, top, rival, class_of_label[winner]
    return weight


@inner
def _choose(candidates: Array, level_starts: Array, many_values: float, weight: Any) -> tuple[Any, float]:
    """The column and cut of best gain ratio among those of at least the mean gain, the first on ties."""
    total, count = 0.0, 0
    few_levels = level_starts[-1] < many_values
    for candidate in candidates:
        if few_levels or level_starts[candidate.column + 1] - level_starts[candidate.column] < many_values:
            total, count = total + candidate.gain, count + 1
    column, below, best_ratio = np.int64(LEAF), 0.0, 0.0
    if count == 0:
        return column, below
    least_gain = max(total / count - MEAN_GAIN_SLACK * weight, EPSILON)
    for candidate in candidates:
        if candidate.gain <= (best_ratio - EPSILON) * candidate.information:
            continue
        # Flags are listed before swept columns, so an earlier column can come later.
        needed = best_ratio - EPSILON if candidate.column < column else best_ratio + EPSILON
        if (candidate.gain >= least_gain) & (candidate.gain > needed * candidate.information):
            column, below = np.int64(candidate.column), candidate.below
            best_ratio = candidate.gain / candidate.information
    return column, below


@inner
def _init_children(children: Array, parent: int) -> int:
    """Resets new child nodes. Returns the largest, or LEAF if it would take every row."""
    largest, n_filled = 0, 0
    for i in range(len(children)):
        child = children[i]
        child.parent, child.winner, child.weight, child.top, child.rival = parent, 0, 0.0, 0.0, 0.0
        n_filled += child.share > 0
        if child.share > children[largest].share:
            largest = i
    return largest if n_filled > 1 else LEAF


@inner
def _assign_to_leaf(members: Array, leaf: int, leaf_rows: Array) -> None:
    for i in range(len(members)):
        put(leaf_rows[i], members[i].row, leaf, members[i].value)
