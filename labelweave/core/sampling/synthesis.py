"""MLSMOTE's new rows for one bag, which is the rows that carry one label.

Features come as CSR, whatever their density, so one pass serves both and sparse rows stay sparse.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.distances import nearest_rows
from labelweave.core.parallel.compiled import kernel
from labelweave.core.parallel.seeds import stream

# Up to this many sparse rows are searched faster as a small dense array.
SMALL_BAG = 128


class NewRows(NamedTuple):
    sources: Array  # the row that each new one grew from
    lengths: Array  # stored values in each new row
    columns: Array
    values: Array
    labels: Array


def new_rows(
    label: int, X: Matrix, space: Matrix, Y: Array, nominal: Array, k: int, rule: str, seed: int
) -> NewRows:
    """One new row for each row that has `label`. Neighbours are found in `space`, a rescaled `X`."""
    bag = np.flatnonzero(Y[:, label])
    k = min(k, len(bag) - 1)
    if sparse.issparse(space) and len(bag) <= SMALL_BAG:
        points = _used_columns(space.indptr, space.indices, space.data, bag, space.shape[1])
    else:
        points = space[bag]
    neighbours = bag[nearest_rows(slice(0, len(bag)), points, points, k, True)]
    members = np.column_stack([bag, neighbours])
    needed = {"ranking": (k + 1) // 2 + 1, "union": 1, "intersection": k + 1}[rule]
    labels = _vote(Y, members, needed)

    rng = stream(seed, "mlsmote", label)
    partners = rng.integers(1, k + 1, len(bag))
    if not nominal.any():
        # The other neighbours would only vote on nominal features.
        members = np.column_stack([bag, members[np.arange(len(bag)), partners]])
        partners = np.ones_like(partners)
    room = _most_values(X.indptr, members, len(nominal))
    steps = rng.random(min(room, len(bag) * int(np.count_nonzero(~nominal))))
    lengths, columns, values = _interpolate(
        X.indptr, X.indices, X.data, members, partners, nominal, steps, room
    )
    return NewRows(bag, lengths, columns, values, labels)


def join(parts: list[NewRows], width: int) -> Matrix:
    starts = np.cumsum(np.concatenate([[0], *(part.lengths for part in parts)]))
    values, columns = np.concatenate([p.values for p in parts]), np.concatenate([p.columns for p in parts])
    starts = starts.astype(columns.dtype) if starts[-1] < 2**31 else starts
    return sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, width))


@kernel
def _vote(Y: Array, members: Array, needed: int) -> Array:
    """For each line of `members`, the labels that at least `needed` of those rows carry."""
    q = Y.shape[1]
    labels, votes = np.empty((len(members), q), np.bool_), np.zeros(q, np.int32)
    for line in range(len(members)):
        for member in members[line]:
            for label in range(q):
                votes[label] += Y[member, label]
        for label in range(q):
            labels[line, label], votes[label] = votes[label] >= needed, 0
    return labels


@kernel
def _most_values(starts: Array, members: Array, width: int) -> int:
    """A bound on the stored values of the new rows."""
    total = 0
    for line in members:
        stored = 0
        for member in line:
            stored += starts[member + 1] - starts[member]
        total += min(stored, width)
    return total


@kernel
def _used_columns(starts: Array, columns: Array, values: Array, rows: Array, width: int) -> Array:
    """`rows` as an array, without the columns in which they are all 0."""
    place, used = np.full(width, -1), 0
    for row in rows:
        for column in columns[starts[row] : starts[row + 1]]:
            if place[column] < 0:
                place[column] = used
                used += 1
    out = np.zeros((len(rows), used))
    for number, row in enumerate(rows):
        for at in range(starts[row], starts[row + 1]):
            out[number, place[columns[at]]] = values[at]
    return out


@kernel(inline="always")
def _commonest(values: Array) -> float:
    """The commonest of the neighbours' `values[1:]`. Ties go to the row's own, then to the nearest."""
    best, most = values[0], 0
    for candidate in range(len(values)):
        count = 0
        for other in range(1, len(values)):
            count += values[other] == values[candidate]
        if count > most:
            best, most = values[candidate], count
            if 2 * most >= len(values):
                break
    return best


@kernel(inline="always")
def _entries(starts: Array, row: int) -> range:
    # Unsigned indices spare numba's check for negative ones.
    return range(np.uint64(starts[row]), np.uint64(starts[row + 1]))


@kernel
def _interpolate(
    starts: Array,
    columns: Array,
    values: Array,
    members: Array,
    partners: Array,
    nominal: Array,
    steps: Array,
    room: int,
) -> tuple[Array, Array, Array]:
    """The new rows, as CSR parts. A line of `members` is a row and its neighbours; `partners` picks one."""
    n, size = members.shape
    lengths, new_columns, new_values = np.zeros(n, np.int64), np.empty(room, columns.dtype), np.empty(room)
    table, holders = np.zeros((len(nominal), size)), np.zeros(len(nominal), np.int64)
    touched = np.empty(len(nominal) + 1, np.uint32)
    stored = drawn = 0
    for row in range(n):
        n_touched = 0
        for member in range(size):
            for at in _entries(starts, members[row, member]):
                column = np.uint32(columns[at])
                touched[n_touched] = column
                n_touched += holders[column] == 0
                holders[column] += 1
                table[column, member] = values[at]
        for column in touched[:n_touched]:
            if not nominal[column]:
                value, other = table[column, 0], table[column, partners[row]]
                if not np.isnan(other):
                    value += steps[drawn] * (other - value)
                drawn += 1
            elif 2 * holders[column] < size - 1:
                value = 0.0
            else:
                value = _commonest(table[column])
            if value != 0:
                new_columns[stored], new_values[stored] = column, value
                stored += 1
                lengths[row] += 1
            holders[column] = 0
        for member in range(size):
            for at in _entries(starts, members[row, member]):
                table[np.uint32(columns[at]), member] = 0
    return lengths, new_columns[:stored], new_values[:stored]
