"""Sorts and indexes the features once, for all the trees that are grown on the same rows.

A column with few values (word counts, yes or no) becomes *flags*: a 0/1 indicator for each possible cut,
whose gain comes from counts alone. Any other column is *swept*: scanned in sorted order for its best cut.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError
from labelweave.core.parallel.compiled import inner, kernel
from labelweave.core.trees.layout import Rows, as_rows, read_only

# A dense matrix that is emptier than this is treated as sparse.
SPARSE_BELOW = 0.25
MOST_FLAGS_PER_COLUMN = 64
MOST_FLAGS_PER_VALUE = 3
# Values must differ by more than this to have a cut between them. In a column of tiny values, which
# could otherwise never be cut, it is a share of the largest.
SMALLEST_GAP, TINY = 1e-5, 1e-3


class Columns(NamedTuple):
    """Each column's values in rising order, NaN last. A sparse matrix leaves out its zeros."""

    starts: Array
    rows: Array
    values: Array
    gaps: Array  # each column's `SMALLEST_GAP`
    swept: Array  # the columns that are not flags
    level_starts: Array  # only nominal columns have levels
    levels: Array


class Flags(NamedTuple):
    """Cuts in column order, and the flags that each row has: the cuts whose smaller side it is on."""

    column: Array
    below: Array  # the largest value left of the cut
    nominal: Array
    marks_left: Array
    row_starts: Array
    of_rows: Array


class SortedFeatures(NamedTuple):
    """The training features by row, by sorted column and as flags."""

    rows: Rows
    columns: Columns
    flags: Flags
    table: Array  # x·log₂(x) for x = 0 … n
    any_missing: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _frozen, tuple(self)


def nominal_mask(categorical_features: Any, n_features: int) -> Array:
    """`categorical_features`, given as indices or as a mask, as a mask."""
    chosen = np.asarray([] if categorical_features is None else categorical_features)
    mask = np.zeros(n_features, dtype=bool)
    if chosen.dtype == bool and chosen.shape == mask.shape:
        return chosen
    if chosen.size == 0:
        return mask
    if chosen.dtype.kind not in "iu" or chosen.ndim != 1 or chosen.min() < 0 or chosen.max() >= n_features:
        raise UserError(
            f"categorical_features must be column numbers from 0 to {n_features - 1}, or one boolean for "
            f"each of the {n_features} columns, but it is {np.array2string(chosen, threshold=8)}."
        )
    mask[chosen] = True
    return mask


def prepare_features(X: Matrix, nominal: Array, n_extra: int = 0) -> SortedFeatures:
    """Sort and index `X`, leaving room for `n_extra` 0/1 columns that each tree may bring along."""
    X = _sparse_if_mostly_zero(X)
    n, d = X.shape
    matrix = as_rows(X)
    if sparse.issparse(X):
        same = X.nnz == 0 or X.data.min() == X.data.max()
        starts, rows, values = _by_column(matrix, np.arange(X.nnz) if same else np.argsort(X.data))
    else:
        transposed = np.ascontiguousarray(X.T)
        order = np.argsort(transposed, axis=1)
        starts, rows = np.arange(d + 1) * n, order.astype(np.uint32).ravel()
        order += starts[:-1, None]
        values = transposed.take(order.ravel())

    is_swept, gaps, level_counts, levels, cuts = _classify_columns(starts, values, read_only(nominal), n)
    column, begin, end = cuts[:, :3].T.astype(np.int64, order="C")
    columns = Columns(
        starts,
        rows,
        values,
        gaps,
        swept=np.flatnonzero(is_swept),
        level_starts=np.concatenate([[0], level_counts, np.full(n_extra, 2)]).cumsum(),
        levels=np.concatenate([levels, np.tile([0.0, 1.0], n_extra)]),
    )
    flags = Flags(
        np.concatenate([column, d + np.arange(n_extra)]).astype(np.uint32),
        np.concatenate([cuts[:, 3], np.zeros(n_extra)]),
        np.concatenate([nominal[column], np.ones(n_extra, dtype=bool)]),
        np.concatenate([cuts[:, 4] == 1, np.zeros(n_extra, dtype=bool)]),
        *_flags_by_row(rows, begin, end, n),
    )
    whole = np.arange(n + 1.0)
    return _frozen(matrix, columns, flags, xlogy(whole, whole) / np.log(2), bool(np.isnan(values).any()))


def _frozen(rows: Rows, columns: Columns, flags: Flags, table: Array, any_missing: bool) -> SortedFeatures:
    """Makes the arrays read-only, as they are after unpickling, so that kernels compile only once."""
    rows = Rows(read_only(rows.values), read_only(rows.columns), rows.starts.copy(), rows.height, rows.width)
    columns, flags = Columns(*map(read_only, columns)), Flags(*map(read_only, flags))
    return SortedFeatures(rows, columns, flags, read_only(table), any_missing)


def _sparse_if_mostly_zero(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return X
    filled = X != 0
    if np.count_nonzero(filled) >= SPARSE_BELOW * X.size:
        return X
    n, d = X.shape
    places = np.flatnonzero(filled)
    starts = np.searchsorted(places, np.arange(n + 1) * d)
    return sparse.csr_array((X.take(places), places % d, starts), shape=X.shape)


@kernel
def _by_column(matrix: Rows, order: Array) -> tuple[Array, Array, Array]:
    """Converts CSR to CSC (starts, rows, values), visiting the stored values in the given order."""
    row_of = np.empty(len(order), np.uint32)
    starts = np.zeros(matrix.width + 2, np.int64)
    for row in range(matrix.height):
        for place in range(matrix.starts[row], matrix.starts[row + 1]):
            row_of[place] = row
            starts[matrix.columns[place] + 2] += 1
    _accumulate(starts)
    rows, values = np.empty(len(order), np.uint32), np.empty(len(order), np.float64)
    for place in order:
        cursor = matrix.columns[place] + 1
        rows[starts[cursor]], values[starts[cursor]] = row_of[place], matrix.values[place]
        starts[cursor] += 1
    return starts[:-1], rows, values


@kernel
def _classify_columns(starts: Array, values: Array, nominal: Array, n: int) -> tuple[Array, ...]:
    """Which columns to sweep, their gaps, the levels of nominal columns, and the cuts that become flags.

    A cut is its column, the range of `values` on its flagged side, the value below it, and whether
    the flagged side is the left.
    """
    d = len(nominal)
    is_swept, gaps, level_counts = np.zeros(d, np.bool_), np.empty(d, np.float64), np.zeros(d, np.int64)
    levels = np.empty(len(values) + d, np.float64)
    cuts = np.empty((min(len(values), d * MOST_FLAGS_PER_COLUMN) + MOST_FLAGS_PER_COLUMN, 5), np.float64)
    ends = np.empty(n + 1, np.int64)
    n_levels = n_cuts = np.int64(0)
    for column in range(d):
        begin, end = starts[column], starts[column + 1]
        found = levels[n_levels:]
        count = _find_levels(values[begin:end], n, found, ends)
        if nominal[column]:
            level_counts[column] = count
            n_levels += count
        largest = max(abs(found[0]), abs(found[count - 1])) if count else 0.0
        gaps[column] = SMALLEST_GAP * largest if largest < TINY else SMALLEST_GAP
        if count < 2:
            continue
        is_swept[column] = True
        if np.isnan(values[end - 1]) or count > (2 if nominal[column] else MOST_FLAGS_PER_COLUMN):
            continue
        flagged, distinct = 0, True
        for level in range(count - 1):
            middle = begin + ends[level]
            # Zeros that are not stored cannot be flagged.
            left = found[level] < 0 if end - begin < n else middle - begin < end - middle
            cut = cuts[n_cuts + level]
            cut[0], cut[3], cut[4] = column, found[level], left
            cut[1], cut[2] = (begin, middle) if left else (middle, end)
            flagged += middle - begin if left else end - middle
            distinct &= found[level] + gaps[column] < found[level + 1]
        if distinct and flagged <= MOST_FLAGS_PER_VALUE * (end - begin):
            is_swept[column] = False
            n_cuts += count - 1
    return is_swept, gaps, level_counts, levels[:n_levels], cuts[:n_cuts]


@inner
def _find_levels(values: Array, n: int, levels: Array, ends: Array) -> int:
    """A sorted column's distinct known values, unstored zeros included, and where each one ends."""
    count, known = 0, 0
    zeros_to_come = len(values) < n
    for value in values:
        if np.isnan(value):
            break
        if zeros_to_come and value > 0:
            levels[count], ends[count], zeros_to_come = 0.0, known, False
            count += 1
        if count == 0 or value != levels[count - 1]:
            levels[count] = value
            count += 1
        known += 1
        ends[count - 1] = known
    if zeros_to_come:
        levels[count], ends[count] = 0.0, known
        count += 1
    return count


@kernel
def _flags_by_row(rows: Array, begin: Array, end: Array, n: int) -> tuple[Array, Array]:
    starts = np.zeros(n + 2, np.int64)
    for flag in range(len(begin)):
        for row in rows[begin[flag] : end[flag]]:
            starts[row + 2] += 1
    _accumulate(starts)
    flags = np.empty(starts[-1], np.uint32)
    for flag in range(len(begin)):
        for row in rows[begin[flag] : end[flag]]:
            flags[starts[row + 1]] = flag
            starts[row + 1] += 1
    return starts[:-1], flags


@inner
def _accumulate(counts: Array) -> None:
    for i in range(1, len(counts)):
        counts[i] += counts[i - 1]
