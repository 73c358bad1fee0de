"""Converts the caller's table to numbers for MLSMOTE, and appends new rows in the caller's format."""

from typing import Any

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.errors import UserError
from labelweave.core.sampling.base import select_rows

# For each column of a frame that holds no numbers, its distinct values in the order of their codes.
Categories = dict[int, Any]


def as_numbers(X: Any) -> tuple[Matrix, Categories]:
    categories: Categories = {}
    if sparse.issparse(X):
        numbers = sparse.csr_array(X, dtype=np.float64)
        if not numbers.has_canonical_format:
            numbers = numbers.copy()
            numbers.sum_duplicates()
    elif hasattr(X, "iloc"):
        numbers = np.empty(X.shape)
        for place, (_, column) in enumerate(X.items()):
            if column.dtype.kind in "iuf":
                numbers[:, place] = column.to_numpy(float, na_value=np.nan)
            else:
                codes, values = column.factorize()
                numbers[:, place], categories[place] = np.where(codes < 0, np.nan, codes), values.array
    else:
        try:
            numbers = np.ascontiguousarray(X, dtype=np.float64)
        except (ValueError, TypeError) as error:
            raise UserError(f"X must hold numbers. For text columns, pass a data frame. ({error})") from error
    if np.isinf(numbers.data if sparse.issparse(numbers) else numbers).any():
        raise UserError("X holds an infinite value, so there is nothing between it and its neighbours.")
    return numbers, categories


def append_rows(table: Any, rows: Matrix, sources: Array, categories: Categories) -> Any:
    """`table` and then the CSR `rows`. In a frame, a new row has the index of its row in `sources`."""
    if hasattr(table, "iloc"):
        return _append_to_frame(table, rows.toarray(), sources, categories)
    if sparse.issparse(table):
        rows = type(table.tocsr())(rows.sorted_indices(), dtype=_type_to_hold(rows.data, table.dtype))
        return sparse.vstack([table.tocsr(), rows], format="csr").asformat(table.format)
    old = np.asarray(table)
    joined = np.concatenate(
        [old, rows.toarray()], dtype=_type_to_hold(rows.data, old.dtype), casting="unsafe"
    )
    return joined.tolist() if isinstance(table, list | tuple) else joined


def append_labels(y: Any, labels: Array, sources: Array) -> Any:
    """`y` and then `labels`, coded as in `y`: 0 and 1, booleans, or ±1."""
    if sparse.issparse(y):
        return append_rows(y, sparse.csr_array(labels), sources, {})
    old = np.asarray(y)
    new = np.where(labels, 1, -1) if (old == -1).any() else labels
    joined = np.concatenate([old, new.astype(old.dtype)])
    if hasattr(y, "iloc"):
        index = y.index.append(select_rows(y, sources).index)
        return type(y)(joined, index=index, columns=y.columns).astype(y.dtypes)
    return joined.tolist() if isinstance(y, list | tuple) else joined


def _type_to_hold(values: Array, dtype: Any) -> Any:
    return np.float64 if dtype.kind in "iub" and (values != np.round(values)).any() else dtype


def _append_to_frame(frame: Any, rows: Array, sources: Array, categories: Categories) -> Any:
    import pandas as pd

    columns = {}
    for place, (dtype, values) in enumerate(zip(frame.dtypes, rows.T, strict=True)):
        if place in categories:
            columns[place] = categories[place].take(
                np.nan_to_num(values, nan=-1).astype(int), allow_fill=True
            )
        else:
            columns[place] = pd.Series(values).astype(_type_to_hold(values[~np.isnan(values)], dtype)).array
    new = pd.DataFrame(columns, index=frame.index[sources]).set_axis(frame.columns, axis=1)
    return pd.concat([frame, new])
