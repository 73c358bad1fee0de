"""The best split of each sorted column, from one pass that updates the entropy row by row.

A split's gain is its information less the information of the same split within each class. Moving a row
across a cut changes one class's term, and classes with no row on the listed side have none. So the cost is
that of the stored values alone, however many classes and unstored zeros the node has.
"""

from typing import Any, NamedTuple

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, inner
from labelweave.core.trees.features import Columns
from labelweave.core.trees.layout import EPSILON, ClassWeights, Limits, log2, split_information, xlogx
from labelweave.core.trees.tabled_sweep import Terms, fill_terms, sweep_with_terms

LARGEST_MIN_SIDE = 25.0


class OpenNode(NamedTuple):
    """The node being split."""

    weight: Any
    n_classes: int
    n_classes_overall: int
    min_leaf: float


class _Best(NamedTuple):
    gain: float
    side: Any
    below: float
    cuts: int  # how many were allowed


@inlined
def min_side(node: OpenNode, known: Any) -> float:
    """The least weight on each side of a numeric cut."""
    wanted = 0.1 * known / node.n_classes_overall
    return node.min_leaf if wanted <= node.min_leaf else min(wanted, LARGEST_MIN_SIDE)


@inner
def score_columns(
    members: Array,
    entries: Array,
    columns: Columns,
    node: OpenNode,
    tally: ClassWeights,
    terms: Terms,
    candidates: Array,
) -> int:
    """Lists the valid splits among `entries`, which are in column order, and returns their number."""
    tabled = len(entries) >= 2 * len(members) and fill_terms(members, node.n_classes, tally, terms)
    tie, count, least_of_all = EPSILON * node.weight, 0, min_side(node, node.weight)
    while len(entries):
        column, size = entries[0].key, _column_size(entries, len(members))
        n_known = size
        while n_known and np.isnan(entries[n_known - 1].value):
            n_known -= 1
        known, missing = entries[:n_known], entries[n_known:size]
        known_weight = node.weight - _shift_totals(missing, tally, np.int64(-1))
        candidate = candidates[count]
        candidate.column = column
        least = least_of_all if n_known == size else min_side(node, known_weight)
        limits = Limits(known_weight, least - EPSILON, columns.gaps[column], tie)
        if columns.level_starts[column] < columns.level_starts[column + 1]:
            valid = _score_nominal(known, known_weight, node, tally, candidate)
        elif tabled and n_known == len(members):
            valid = sweep_with_terms(known, tally, node.n_classes, terms, limits, candidate)
        else:
            valid = _score_numeric(known, limits, size < len(members), node, tally, candidate)
        if n_known < size:
            candidate.information += split_information(tally.table, known_weight, node.weight)
            _shift_totals(missing, tally, np.int64(1))
        count += valid
        entries = entries[size:]
    return count


@inlined
def _column_size(entries: Array, n_members: int) -> int:
    column = entries[0].key
    if n_members <= len(entries) and entries[n_members - 1].key == column:
        return n_members
    size = 1
    while size < len(entries) and entries[size].key == column:
        size += 1
    return size


@inlined
def _shift_totals(entries: Array, tally: ClassWeights, sign: int) -> Any:
    weight = 0 * tally.total[0]
    for entry in entries:
        tally.total[tally.label[entry.row]] += sign * tally.weight[entry.row]
        weight += tally.weight[entry.row]
    return weight


@inlined
def _score_numeric(
    entries: Array, limits: Limits, has_zeros: bool, node: OpenNode, tally: ClassWeights, candidate: Any
) -> bool:
    nothing = 0 * limits.known
    best = _Best(0.0, nothing, 0.0, 0)
    n_before_zeros = len(entries)
    if has_zeros:
        n_before_zeros = 0
        while n_before_zeros < len(entries) and entries[n_before_zeros].value < 0:
            n_before_zeros += 1

    # Up to the unstored zeros, `tally.side` holds the left side, and gains each row.
    rising, side, within, below = entries[:n_before_zeros], nothing, 0.0, np.inf
    for entry in rising:
        best = _consider(best, side, within, below, entry.value, limits, tally.table)
        weight = tally.weight[entry.row]
        within += _move(tally, tally.label[entry.row], weight)
        side, below = side + weight, entry.value
    _clear_side(rising, tally, node.n_classes)

    # After them it holds the right side, and loses each row.
    if has_zeros:
        best = _consider(best, side, within, below, 0.0, limits, tally.table)
        falling, side, within, below = entries[n_before_zeros:], nothing, 0.0, 0.0
        for entry in falling:
            within += _move(tally, tally.label[entry.row], tally.weight[entry.row])
            side += tally.weight[entry.row]
        for entry in falling:
            if side < limits.min_side:
                break
            best = _consider(best, side, within, below, entry.value, limits, tally.table)
            weight = tally.weight[entry.row]
            within += _move(tally, tally.label[entry.row], -weight)
            side, below = side - weight, entry.value
        _clear_side(falling, tally, node.n_classes)

    if best.gain == 0:
        return False
    candidate.gain, candidate.below = best.gain - log2(tally.table, best.cuts), best.below
    candidate.information = split_information(tally.table, best.side, limits.known)
    return candidate.gain > limits.tie


@inlined
def _consider(
    best: _Best, side: Any, within: float, below: float, above: float, limits: Limits, table: Array
) -> _Best:
    allowed = (below + limits.gap < above) & (min(side, limits.known - side) >= limits.min_side)
    gain = split_information(table, side, limits.known) - within
    if allowed & (gain > best.gain + limits.tie):
        return _Best(gain, side, below, best.cuts + 1)
    return _Best(best.gain, best.side, best.below, best.cuts + allowed)


@inlined
def _move(tally: ClassWeights, label: int, weight: Any) -> float:
    """Adds to a class's weight on the listed side. Returns the change in the information within classes."""
    table, before, total = tally.table, tally.side[label], tally.total[label]
    after = before + weight
    tally.side[label] = after
    return (xlogx(table, before) - xlogx(table, after)) + (
        xlogx(table, total - before) - xlogx(table, total - after)
    )


@inlined
def _clear_side(entries: Array, tally: ClassWeights, n_classes: int) -> None:
    if n_classes <= len(entries):
        for label in range(n_classes):
            tally.side[label] = 0
    else:
        for entry in entries:
            tally.side[tally.label[entry.row]] = 0


@inner
def _score_nominal(entries: Array, known: Any, node: OpenNode, tally: ClassWeights, candidate: Any) -> bool:
    """Scores a split with one branch for each code, in turn. The rows left over are the unstored zeros."""
    information = within = 0.0
    rest, start, large_branches = known, 0, 0
    while start < len(entries):
        stop, weight = start, 0 * known
        while stop < len(entries) and entries[stop].value == entries[start].value:
            row = entries[stop].row
            within += _move(tally, tally.label[row], tally.weight[row])
            weight += tally.weight[row]
            stop += 1
        _clear_side(entries[start:stop], tally, node.n_classes)
        _shift_totals(entries[start:stop], tally, np.int64(-1))
        information += split_information(tally.table, weight, rest)
        large_branches += weight >= node.min_leaf - EPSILON
        rest, start = rest - weight, stop
    _shift_totals(entries, tally, np.int64(1))
    large_branches += rest >= node.min_leaf - EPSILON
    candidate.gain, candidate.information, candidate.below = information - within, information, 0.0
    return large_branches >= 2
