"""Divides a node's rows among its children, keeping every list in its sorted order."""

from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, inner
from labelweave.core.trees.counting import Extra
from labelweave.core.trees.features import Columns, SortedFeatures
from labelweave.core.trees.layout import LEAF, count_up_to, put

MISSING = -1
# Looking a value up in a sparse row costs about as much as reading this many values of a column.
_LOOKUP_COST = 16
_LEAST_WEIGHT = 1e-200


@inner
def read_column(members: Array, column: int, features: SortedFeatures, extra: Extra, values: Array) -> None:
    """Sets `values[row]` to the column's value for each member."""
    rows, columns = features.rows, features.columns
    if column >= rows.width:
        for member in members:
            values[member.row] = extra.values[member.row, column - rows.width]
    elif len(rows.starts) == 0:
        for member in members:
            values[member.row] = rows.values[member.row * rows.width + column]
    elif columns.starts[column + 1] - columns.starts[column] < _LOOKUP_COST * len(members):
        for member in members:
            values[member.row] = 0.0
        for place in range(columns.starts[column], columns.starts[column + 1]):
            values[columns.rows[place]] = columns.values[place]
    else:
        for member in members:
            start = rows.starts[member.row]
            place = start + count_up_to(rows.columns[start : rows.starts[member.row + 1]], column) - 1
            stored = place >= start and rows.columns[place] == column
            values[member.row] = rows.values[place] if stored else 0.0


@inner
def assign_branches(
    members: Array,
    values: Array,
    column: int,
    below: float,
    features: SortedFeatures,
    branch: Array,
    children: Array,
) -> int:
    """Sets each member's branch, and each child's bound and share. Returns how many values are missing."""
    columns = features.columns
    levels = columns.levels[columns.level_starts[column] : columns.level_starts[column + 1]]
    for i in range(len(children)):
        children[i].feature, children[i].share = LEAF, 0.0
        children[i].bound = levels[i] if len(levels) else 0.0
    n_missing = 0
    if len(children) == 2:
        below = levels[0] if len(levels) else below
        left, right, above = 0.0, 0.0, np.inf
        for member in members:
            value = values[member.row]
            is_left, is_right = value <= below, value > below
            branch[member.row] = is_right if is_left | is_right else MISSING
            n_missing += not (is_left | is_right)
            left += member.value if is_left else 0.0
            right += member.value if is_right else 0.0
            if is_right & (value < above):
                above = value
        children[0].share, children[1].share = left, right
        if len(levels) == 0:
            children[0].bound = _threshold(columns, column, below, above, features.rows.height)
    else:
        for member in members:
            if np.isnan(values[member.row]):
                branch[member.row] = MISSING
                n_missing += 1
            else:
                branch[member.row] = count_up_to(levels, values[member.row]) - 1
                children[branch[member.row]].share += member.value
    known = 0.0
    for child in children:
        known += child.share
    for child in children:
        child.share /= known
    return n_missing


@inlined
def _threshold(columns: Columns, column: int, below: float, above: float, n_rows: int) -> float:
    """The largest training value that does not exceed the middle of the cut."""
    middle = below / 2 + above / 2
    if middle >= above:
        return below
    values = columns.values[columns.starts[column] : columns.starts[column + 1]]
    count = count_up_to(values, middle)
    threshold = max(values[count - 1], below) if count else below
    return 0.0 if len(values) < n_rows and threshold < 0 <= middle else threshold


@inner
def count_missing(entries: Array, branch: Array) -> int:
    count = 0
    for entry in entries:
        count += branch[entry.row] == MISSING
    return count


@inner
def partition_entries(
    entries: Array, branch: Array, children: Array, kept: int, any_missing: bool, waiting: Array, ends: Array
) -> Any:
    """Packs the entries of child `kept` at the front of `entries`, and returns their number.

    Those of the other children go to `waiting`, child after child, and `ends` marks where each stops.
    A row with a missing value goes to every child that has a share.
    """
    if len(children) > 2 or any_missing:
        return _partition_generally(entries, branch, children, kept, waiting, ends)
    n_kept = n_waiting = np.uint64(0)
    for entry in entries:
        # Writing to both sides costs less than a branch that cannot be predicted.
        row, key, value = entry.row, entry.key, entry.value
        stays = np.uint64(branch[row] == kept)
        put(waiting[n_waiting], row, key, value)
        put(entries[n_kept], row, key, value)
        n_kept += stays
        n_waiting += np.uint64(1) - stays
    ends[0], ends[1] = np.int64(n_waiting) * kept, n_waiting
    return np.int64(n_kept)


@inlined
def _partition_generally(
    entries: Array, branch: Array, children: Array, kept: int, waiting: Array, ends: Array
) -> Any:
    ends[: len(children)] = 0
    n_missing = 0
    for entry in entries:
        if branch[entry.row] == MISSING:
            n_missing += 1
        else:
            ends[branch[entry.row]] += 1
    start = 0
    for child in range(len(children)):
        size = ends[child] + n_missing if child != kept and children[child].share > 0 else 0
        ends[child] = start
        start += size
    n_kept = 0
    for entry in entries:
        chosen = np.int64(branch[entry.row])
        first, last = (0, len(children)) if chosen == MISSING else (chosen, chosen + 1)
        for child in range(first, last):
            if child != kept and children[child].share > 0:
                put(waiting[ends[child]], entry.row, entry.key, entry.value)
                ends[child] += 1
        if first <= kept < last:
            put(entries[n_kept], entry.row, entry.key, entry.value)
            n_kept += 1
    return n_kept


@inner
def scale_missing(members: Array, branch: Array, share: float) -> None:
    for member in members:
        if branch[member.row] == MISSING:
            member.value = max(member.value * share, _LEAST_WEIGHT)
