"""A faster sweep, for a column with a stored value in every row of the node, where all rows weigh 1.

This is where trees on dense features spend their time. The entropy terms then depend only on how many
rows have passed, so they are computed once for the node, and the loop needs no conditional jump.
"""

from typing import Any, NamedTuple

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined, inner
from labelweave.core.trees.layout import ClassWeights, Limits, log2, split_information

# Among cuts within this many tie tolerances of the best gain, the first wins, as in `sweeping`.
_TIES_IN_REACH = 4


class Terms(NamedTuple):
    information: Array  # of a cut, by the number of rows on its left
    within: Array  # the same within each class, class after class
    class_start: Array  # in `within`
    cursor: Array  # where each class is in `within` during a sweep
    gains: Array  # of the last column's cuts


@inner
def fill_terms(members: Array, n_classes: int, tally: ClassWeights, terms: Terms) -> bool:
    """Precomputes the node's entropy terms. Returns False, doing nothing, unless every row weighs 1."""
    for member in members:
        if member.value != 1:
            return False
    for left in range(len(members)):
        terms.information[left] = split_information(tally.table, left, len(members))
    start = np.int64(0)
    for label in range(n_classes):
        total = np.int64(tally.total[label] + 0.5)
        terms.class_start[label] = start
        for left in range(total + 1):
            terms.within[start + left] = split_information(tally.table, left, total)
        start += total + 1
    return True


@inner
def sweep_with_terms(
    entries: Array, tally: ClassWeights, n_classes: int, terms: Terms, limits: Limits, candidate: Any
) -> bool:
    """Fills in the column's best cut, and returns whether it is valid."""
    size, min_side, tie = len(entries), np.int64(np.ceil(limits.min_side)), limits.tie
    if size < 2 * min_side:
        return False
    first, stop = np.uint64(min_side), np.uint64(size - min_side + 1)
    if n_classes == 2:
        top, cuts = _two_classes(entries, tally.label, terms, limits.gap, first, stop)
    else:
        top, cuts = _many_classes(entries, tally.label, n_classes, terms, limits.gap, first, stop)
    penalty = log2(tally.table, cuts)
    if top - penalty <= tie:
        return False
    best, chosen = max(top - _TIES_IN_REACH * tie, 0.0), first
    for left in range(first, stop):
        if terms.gains[left] > best + tie:
            best, chosen = terms.gains[left], np.uint64(left)
            if best == top:
                break
    candidate.gain, candidate.information = best - penalty, terms.information[chosen]
    candidate.below = entries[chosen - np.uint64(1)].value
    return candidate.gain > tie


@inlined
def _two_classes(
    entries: Array, labels: Array, terms: Terms, gap: float, first: Any, stop: Any
) -> tuple[float, Any]:
    of_zeros, of_ones = terms.within, terms.within[terms.class_start[1] :]
    ones, below, top, cuts = np.uint64(0), 0.0, 0.0, np.int64(0)
    for left in range(first):
        ones, below = ones + labels[entries[left].row], entries[left].value
    for left in range(first, stop):
        entry = entries[left]
        above, label = entry.value, labels[entry.row]
        top, cuts = _record(
            terms, left, of_zeros[left - ones] + of_ones[ones], below + gap < above, top, cuts
        )
        ones, below = ones + label, above
    return top, cuts


@inlined
def _many_classes(
    entries: Array, labels: Array, n_classes: int, terms: Terms, gap: float, first: Any, stop: Any
) -> tuple[float, Any]:
    for label in range(n_classes):
        terms.cursor[label] = terms.class_start[label]
    within, below, top, cuts = 0.0, 0.0, 0.0, np.int64(0)
    for left in range(first):
        within, below = within + _advance(terms, labels[entries[left].row]), entries[left].value
    for left in range(first, stop):
        entry = entries[left]
        above, label = entry.value, labels[entry.row]
        top, cuts = _record(terms, left, within, below + gap < above, top, cuts)
        within, below = within + _advance(terms, label), above
    return top, cuts


@inlined
def _advance(terms: Terms, label: int) -> float:
    before = terms.cursor[label]
    after = before + np.uint64(1)
    terms.cursor[label] = after
    return terms.within[after] - terms.within[before]


@inlined
def _record(terms: Terms, left: Any, within: float, is_cut: bool, top: float, cuts: int) -> tuple[float, Any]:
    gain = terms.information[left] - within
    gain = gain if is_cut else 0.0
    terms.gains[left] = gain
    return max(top, gain), cuts + is_cut
