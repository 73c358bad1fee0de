"""Data frames: those of pandas, and any that hands over Arrow data, such as Polars."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelweave.core.arrays import blocks
from labelweave.core.errors import UserError
from labelweave.data.cells import from_values
from labelweave.data.names import unique_names
from labelweave.data.table import Request, Table

_SOURCE = "the data frame"


def read(frame: Any, request: Request) -> Iterator[Table]:
    if isinstance(frame, pd.DataFrame):
        whole = _from_pandas(frame)
    elif hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pd.Series):
        whole = pa.table(frame)
    else:
        raise UserError(f"The data must be a path, a URL or a data frame, not {type(frame).__name__}.")
    for rows in blocks(len(whole), request.rows):
        yield from_arrow(whole[rows], _SOURCE, rows.start)


def from_arrow(rows: pa.Table, source: str, start: int) -> Table:
    while any(pa.types.is_struct(column.type) for column in rows.columns):
        rows = rows.flatten()
    columns = [column.combine_chunks() for column in rows.columns]
    columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
    places = np.arange(start + 1, start + len(rows) + 1)
    return Table(source, unique_names(rows.column_names), places, dict(enumerate(columns)), "row")


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    if all(frame.index.names) and not frame.columns.isin(frame.index.names).any():
        frame = frame.reset_index()
    return pa.table([_column(values) for _, values in frame.items()], names=list(map(str, frame.columns)))


def _column(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if values.dtype == object or isinstance(values.dtype, (pd.CategoricalDtype, pd.PeriodDtype)):
        return from_values(values.tolist())
    return pa.array(values, from_pandas=True)
