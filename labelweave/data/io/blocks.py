"""Rows to predict, in blocks, so that memory does not grow with the file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from labelweave.core.arrays import Array, blocks
from labelweave.data.features.typed import FeatureReader, Features
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import BLOCK_ROWS, Table
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import as_text, to_numpy
from labelweave.data.schema.conventions import Conventions

# A block has at most this many scores, however many labels there are.
_MOST_SCORES = 2_000_000
_GRID_FORMATS = ("csv", "tsv", "xlsx")


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows to predict, from position `start`. Without an id column, `ids` count rows from 1."""

    start: int
    id_name: str
    ids: Array
    features: Features
    notes: list[str]
    # `ids` are text, and take this type in the predictions.
    id_type: pa.DataType = field(default_factory=pa.string)

    @classmethod
    def numbered(cls, start: int, features: Features, notes: Sequence[str] = ()) -> "Block":
        numbers = pa.array(np.arange(start + 1, start + len(features) + 1))
        return cls(start, "row", to_numpy(as_text(numbers)), features, list(notes))

    def __len__(self) -> int:
        return len(self.ids)


def read_blocks(
    source: Any,
    model: Any,
    options: DataOptions | Mapping[str, Any] | None = None,
    rows: int | None = None,
) -> Iterator[Block]:
    """The rows of a path, URL or data frame, read as the model's training file was, `rows` at a time.

    There is always one block, though it may be empty.
    """
    layout, given = model.layout, DataOptions.of(options)
    rows = rows or min(BLOCK_ROWS, _MOST_SCORES // len(model.label_names))
    request = replace(layout.request(given, rows), keeps_blank_rows=True)
    tables = partial(read_tables, source, request)
    conventions = Conventions(request, tables, layout.named)
    reader = FeatureReader(layout, conventions)
    start, id_name = 0, None
    for number, table in enumerate(tables()):
        if number and not len(table):
            continue
        if not number and (position := layout.id_position(table, given)) is not None:
            id_name = table.names[position]
        if id_name is not None and table.style["format"] in _GRID_FORMATS:
            table = _without_blank_rows(table)
        features = reader.read(table)
        notes, conventions.notes = table.notes + conventions.notes, []
        for part in blocks(len(table), rows):
            if id_name is None:
                yield Block.numbered(start + part.start, features.take(part), notes)
            else:
                ids = to_numpy(as_text(table.column(table.names.index(id_name))[part]))
                id_type = table.integer_types.get(id_name, pa.string())
                yield Block(start + part.start, id_name, ids, features.take(part), notes, id_type)
            notes = []
        start += len(table)


def _without_blank_rows(table: Table) -> Table:
    """Drops blank rows. They are only kept to line predictions up with a file that has no ids."""
    filled = np.zeros(len(table), bool)
    for cells in table.cells.values():
        filled |= to_numpy(cells.is_valid())
        if filled.all():
            return table
    return table.take(np.flatnonzero(filled))
