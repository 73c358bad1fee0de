"""Data frames: those of pandas and Dask, and any that hands over Arrow data, such as Polars."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.arrays import blocks
from labelweave.core.errors import UserError
from labelweave.data.io.table import Request, Table
from labelweave.data.schema.cells import from_values, is_vector
from labelweave.data.schema.names import unique_names

_SOURCE = "the data frame"


def is_dask_frame(value: Any) -> bool:
    return hasattr(value, "to_delayed") and hasattr(value, "columns")


def read(frame: Any, request: Request) -> Iterator[Table]:
    start = 0
    for part in (part.compute() for part in frame.to_delayed()) if is_dask_frame(frame) else [frame]:
        for table in _read_in_memory(part, request, start):
            yield table
            start += len(table)


def _read_in_memory(frame: Any, request: Request, start: int) -> Iterator[Table]:
    if isinstance(frame, pd.DataFrame):
        whole = _from_pandas(frame)
    elif hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pd.Series):
        whole = pa.table(frame)
    else:
        raise UserError(f"The data must be a path, a URL or a data frame, not {type(frame).__name__}.")
    columns = zip(unique_names(whole.column_names), whole.columns, strict=True)
    integers = {name: c.type for name, c in columns if pa.types.is_integer(c.type) and not c.null_count}
    for rows in blocks(len(whole), request.rows):
        yield replace(from_arrow(whole[rows], _SOURCE, start + rows.start), integer_types=integers)


def from_arrow(rows: pa.Table, source: str, start: int) -> Table:
    while any(pa.types.is_struct(column.type) for column in rows.columns):
        rows = rows.flatten()
    names, columns = [], []
    for name, chunks in zip(rows.column_names, rows.columns, strict=True):
        column = chunks.combine_chunks()
        if width := _vector_width(column):
            names += [f"{name}.{k}" for k in range(width)]
            columns += [pc.list_element(column, k) for k in range(width)]
        else:
            names.append(name)
            columns.append(column.dictionary_decode() if pa.types.is_dictionary(column.type) else column)
    places = np.arange(start + 1, start + len(rows) + 1)
    return Table(source, unique_names(names), places, dict(enumerate(columns)), "row")


def _vector_width(column: pa.Array) -> int:
    """The length of the embeddings in a column, or 0 if it holds anything else."""
    if not pa.types.is_nested(column.type) or not is_vector(
        next(iter(column.drop_null()[:1].to_pylist()), None)
    ):
        return 0
    widths = pc.list_value_length(column).drop_null().unique()
    return widths[0].as_py() if len(widths) == 1 else 0


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    if all(frame.index.names) and not frame.columns.isin(frame.index.names).any():
        frame = frame.reset_index()
    return pa.table([_column(values) for _, values in frame.items()], names=list(map(str, frame.columns)))


def _column(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if values.dtype == object and values.notna().any() and all(map(is_vector, values.dropna())):
        return pa.array(values, pa.list_(pa.float64()), from_pandas=True)
    if values.dtype in (object, complex) or isinstance(values.dtype, (pd.CategoricalDtype, pd.PeriodDtype)):
        return from_values(values.tolist())
    return pa.array(values, from_pandas=True)
