"""Scores the splits of columns with few values, from counts of rows by class and flag (see `features`).

Trees on sparse features are deep and lopsided: each split removes only a few rows. So the counts of a node
are reused for its largest child, by subtracting the rows that go to the other children.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, inner
from labelweave.core.trees.features import Flags
from labelweave.core.trees.layout import EPSILON, ClassWeights, log2, split_information, xlogx

_ZERO_WEIGHT = 1e-9


class Extra(NamedTuple):
    """0/1 features beyond the prepared ones, such as the earlier labels of a chain."""

    values: Array  # n × the number of extra columns
    usable: Array  # the extra columns that this tree may split on


class FlagCounts(NamedTuple):
    """A sparse class × flag table of row weights for one node. Its cells are grouped by class."""

    cell_flag: Array
    cell_weight: Array
    cell_start: Array
    cell_stop: Array
    carried: Array  # for each flag, the weight of the rows that carry it
    within: Array  # for each flag, the information of its split within each class, summed
    seen: Array  # a bit for each flag that has been counted
    active: Array  # the flags that could still split, in order
    scratch: Array  # for each flag, zero between uses
    touched: Array


@inner
def count_flags(members: Array, flags: Flags, extra: Extra, tally: ClassWeights, counts: FlagCounts) -> int:
    """Rebuilds the counts from `members`, grouped by class. Returns the number of active flags."""
    for flag in counts.touched[: _list_seen(counts.seen, counts.touched)]:
        counts.carried[flag] = 0
        counts.within[flag] = 0
    counts.seen[:] = 0
    n_cells = np.uint64(0)
    while len(members):
        label = tally.label[members[0].row]
        size, n_touched = _add_first_class(members, flags, extra, counts)
        counts.cell_start[label] = n_cells
        total = tally.total[label]
        for flag in counts.touched[:n_touched]:
            weight = counts.scratch[flag]
            counts.scratch[flag] = 0
            counts.cell_flag[n_cells], counts.cell_weight[n_cells] = flag, weight
            n_cells += np.uint64(1)
            counts.carried[flag] += weight
            counts.within[flag] += split_information(tally.table, weight, total)
            counts.seen[flag >> 6] |= np.uint64(1) << np.uint64(flag & 63)
        counts.cell_stop[label] = n_cells
        members = members[size:]
    return _list_seen(counts.seen, counts.active)


@inner
def remove_members(
    members: Array, flags: Flags, extra: Extra, tally: ClassWeights, counts: FlagCounts, min_leaf: float
) -> None:
    """Takes `members`, which are grouped by class, out of the class totals and the counts."""
    while len(members):
        label = tally.label[members[0].row]
        size, n_touched = _add_first_class(members, flags, extra, counts)
        old_total = tally.total[label]
        for member in members[:size]:
            tally.total[label] -= member.value
        total, table = tally.total[label], tally.table
        shrinkage = xlogx(table, total) - xlogx(table, old_total)
        kept = counts.cell_start[label]
        for cell in range(kept, counts.cell_stop[label]):
            flag, old_weight = counts.cell_flag[cell], counts.cell_weight[cell]
            weight, change = old_weight, shrinkage + xlogx(table, old_total - old_weight)
            if counts.scratch[flag]:
                weight -= counts.scratch[flag]
                counts.carried[flag] -= counts.scratch[flag]
                change += xlogx(table, old_weight) - xlogx(table, weight)
            counts.within[flag] += change - xlogx(table, total - weight)
            counts.cell_flag[kept], counts.cell_weight[kept] = flag, weight
            # A flag that has become too rare to split on stays so.
            kept += np.uint64((weight > _ZERO_WEIGHT) & (counts.carried[flag] >= min_leaf - EPSILON))
        counts.cell_stop[label] = kept
        for flag in counts.touched[:n_touched]:
            counts.scratch[flag] = 0
        members = members[size:]


@inner
def score_flags(
    active: Array,
    flags: Flags,
    counts: FlagCounts,
    table: Array,
    weight: Any,
    min_leaf: float,
    min_side: float,
    candidates: Array,
) -> tuple[Any, Any]:
    """Fills `candidates` and drops flags too rare to split on. Returns (active flags, candidates)."""
    i = n_active = n_candidates = np.uint64(0)
    one, end = np.uint64(1), np.uint64(len(active))
    while i < end:
        flag = active[i]
        column = flags.column[flag]
        if i + one < end and flags.column[active[i + one]] != column:
            # A column with one flag, as most are, needs no search, so this path avoids conditional jumps.
            carried = counts.carried[flag]
            smaller = min(carried, weight - carried) + EPSILON
            information = split_information(table, carried, weight)
            gain = information - counts.within[flag]
            _set_candidate(candidates[n_candidates], column, flags.below[flag], gain, information)
            valid = flags.nominal[flag] | ((smaller >= min_side) & (gain > EPSILON * weight))
            active[n_active] = flag
            n_active += np.uint64(smaller >= min_leaf)
            n_candidates += np.uint64(valid & (smaller >= min_leaf))
            i += one
            continue
        best_gain = best_information = best_below = 0.0
        cuts, last_left = 0, -1.0
        nominal = flags.nominal[flag]
        while i < end and flags.column[active[i]] == column:
            flag = active[i]
            i += one
            carried = counts.carried[flag]
            smaller = min(carried, weight - carried) + EPSILON
            if smaller < min_leaf:
                continue
            active[n_active] = flag
            n_active += one
            left = carried if flags.marks_left[flag] else weight - carried
            # Where no row of the node has a value, the cuts on either side of it are one cut.
            if (smaller < min_side and not nominal) or left - last_left < _ZERO_WEIGHT:
                continue
            cuts, last_left = cuts + 1, left
            information = split_information(table, carried, weight)
            gain = information - counts.within[flag]
            if nominal or gain > best_gain + EPSILON * weight:
                best_gain, best_information, best_below = gain, information, flags.below[flag]
        if cuts > 1:
            best_gain -= log2(table, cuts)
        _set_candidate(candidates[n_candidates], column, best_below, best_gain, best_information)
        n_candidates += np.uint64((cuts > 0) & (nominal | (best_gain > EPSILON * weight)))
    return np.int64(n_active), np.int64(n_candidates)


@inlined
def _set_candidate(candidate: Any, column: int, below: float, gain: float, information: float) -> None:
    candidate.column, candidate.below = column, below
    candidate.gain, candidate.information = gain, information


@inner
def _add_first_class(members: Array, flags: Flags, extra: Extra, counts: FlagCounts) -> tuple[Any, Any]:
    """Adds the first class's rows to `scratch`, by flag. Returns the numbers of rows and of flags."""
    first_extra = len(flags.column) - extra.values.shape[1]
    size, n_touched = 0, np.uint64(0)
    for member in members:
        if member.key != members[0].key:
            break
        size += 1
        row = member.row
        weight = counts.scratch.dtype.type(member.value)
        for flag in flags.of_rows[flags.row_starts[row] : flags.row_starts[row + 1]]:
            n_touched = _add(counts, flag, weight, n_touched)
        for column in extra.usable:
            if extra.values[row, column]:
                n_touched = _add(counts, np.uint32(first_extra + column), weight, n_touched)
    return size, np.int64(n_touched)


@inlined
def _add(counts: FlagCounts, flag: int, weight: Any, n_touched: Any) -> Any:
    before = counts.scratch[flag]
    counts.scratch[flag] = before + weight
    counts.touched[n_touched] = flag
    return n_touched + np.uint64(before == 0)


@inner
def _list_seen(seen: Array, listed: Array) -> int:
    count = 0
    for word in range(len(seen)):
        bits = seen[word]
        while bits:
            listed[count] = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            count += 1
            bits &= bits - np.uint64(1)
    return count
