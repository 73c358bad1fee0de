"""The records, tolerances and small operations that all tree kernels share."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.parallel.compiled import inlined, inner, kernel

# Weights, gains and ratios that are this close count as equal.
EPSILON = 1e-6
LEAF = -1

# One element of a node's lists. In a sorted column, `key` is the column and `value` the feature's value.
# Among a node's members, `key` is the class and `value` the weight.
ENTRY = np.dtype([("row", np.uint32), ("key", np.uint32), ("value", np.float64)], align=True)

NODE = np.dtype(
    [
        ("feature", np.int32),  # or LEAF
        ("first", np.uint32),  # the first child; the others follow it
        ("branches", np.uint32),
        ("nominal", np.bool_),
        ("bound", np.float64),  # the parent's threshold, or the code that leads here
        ("share", np.float64),  # of a row whose value for the parent's feature is missing
        ("parent", np.int32),
        ("winner", np.int32),  # the commonest class
        ("weight", np.float64),
        ("top", np.float64),  # the winner's weight
        ("rival", np.float64),  # no other class weighs more than this
    ],
    align=True,
)

# A way to split a node. Gain and information are in bits, times the node's weight.
CANDIDATE = np.dtype(
    [("column", np.uint32), ("gain", np.float64), ("information", np.float64), ("below", np.float64)],
    align=True,
)


class Rows(NamedTuple):
    """A dense or sparse matrix in one form, so that a kernel compiles once for both."""

    values: Array
    columns: Array
    starts: Array  # empty if dense
    height: int
    width: int


class ClassWeights(NamedTuple):
    """The classes of the node being split. Weights are int32 if all are whole, and else float64."""

    label: Array  # each row's class, numbered within the node
    weight: Array  # each row's weight
    total: Array  # each class's weight
    side: Array  # scratch for each class, zero between uses
    table: Array  # x·log₂(x) for whole x


class Limits(NamedTuple):
    """The constraints on a cut in one numeric column of a node."""

    known: Any  # the weight of the rows with a value
    min_side: float
    gap: float  # the values on either side differ by more than this
    tie: float  # gains this close are equal


def as_rows(X: Matrix) -> Rows:
    if sparse.issparse(X):
        columns = np.ascontiguousarray(X.indices, dtype=np.int32).view(np.uint32)
        return Rows(read_only(X.data), read_only(columns), X.indptr.astype(np.int64), *X.shape)
    return Rows(read_only(X.ravel()), read_only(np.empty(0, np.uint32)), np.empty(0, np.int64), *X.shape)


def read_only(array: Array) -> Array:
    """A read-only view. numba compiles again for read-only arrays, as loaded ones are, so all are made so."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def xlogx(table: Array, x: float) -> float:
    """x·log₂(x), for use in kernels."""
    raise NotImplementedError


@overload(xlogx, jit_options={"_nrt": False, "forceinline": True})  # type: ignore[typeddict-unknown-key]
def _xlogx(table: Any, x: Any) -> Any:
    def whole(table: Any, x: Any) -> Any:
        return table[np.uint64(x)]

    def fractional(table: Any, x: Any) -> Any:
        if x < EPSILON:
            return 0.0
        if x < len(table) and x == np.floor(x):
            return table[np.uint64(x)]
        return x * np.log2(x)

    return whole if isinstance(x, types.Integer) else fractional


@inlined
def split_information(table: Array, part: Any, whole: Any) -> float:
    """The entropy of dividing `whole` into `part` and the rest, times `whole`."""
    return xlogx(table, whole) - xlogx(table, part) - xlogx(table, whole - part)


@inlined
def log2(table: Array, count: int) -> float:
    return xlogx(table, count) / max(count, 1)


@inlined
def count_up_to(values: Array, x: float) -> int:
    """How many of the sorted `values` are at most `x`. NaN sorts last."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] <= x:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def put(entry: Any, row: int, key: int, value: float) -> None:
    """Sets an `ENTRY` field by field, since numba copies a whole record byte by byte."""
    entry.row, entry.key, entry.value = row, key, value


@inner
def copy_entries(target: Array, source: Array) -> None:
    for i in range(len(source)):
        put(target[i], source[i].row, source[i].key, source[i].value)


@kernel(cache=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def enlarged(array: Array, size: int) -> Array:
    larger = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger
