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
from labelweave.data.io.row_counts import stated_rows
from labelweave.data.io.table import BLOCK_ROWS, Table
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import as_text, to_numpy
from labelweave.data.schema.conventions import Conventions
from labelweave.data.schema.names import locate, select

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
    # Cells of the file, as text, that are copied to the output.
    kept: dict[str, pa.Array] = field(default_factory=dict)
    # False if `ids` are only the rows' numbers.
    has_ids: bool = True
    # How much of the source has been read, up to the end of this block, if that is known.
    share_read: float | None = None

    @classmethod
    def numbered(cls, start: int, features: Features, notes: Sequence[str] = ()) -> "Block":
        numbers = pa.array(np.arange(start + 1, start + len(features) + 1))
        return cls(start, "row", to_numpy(as_text(numbers)), features, list(notes), has_ids=False)

    def __len__(self) -> int:
        return len(self.ids)


def read_blocks(
    source: Any,
    model: Any,
    options: DataOptions | Mapping[str, Any] | None = None,
    rows: int | None = None,
    keep: Sequence[str] = (),
    keep_if_present: Sequence[str] = (),
    writes_scores: bool = False,
) -> Iterator[Block]:
    """The rows of a path, URL or data frame, read as the model's training file was, `rows` at a time.

    There is always one block, though it may be empty. Each has the `kept_cells` of its rows.
    """
    layout, given = model.layout, DataOptions.of(options)
    rows = rows or rows_per_block(model, writes_scores)
    request = replace(layout.request(given, rows), keeps_blank_rows=True)
    tables = partial(read_tables, source, request)
    conventions = Conventions(request, tables, layout.named)
    reader = FeatureReader(layout, conventions)
    start, id_name, total, share_before = 0, None, None, 0.0
    kept_names: list[str] = []
    for number, table in enumerate(tables()):
        if number and not len(table):
            continue
        if not number and table.share_read is None:
            total = stated_rows(source)
        share_after = min(1.0, (start + len(table)) / total) if total else table.share_read
        if not number and (position := layout.id_position(table, given)) is not None:
            id_name = table.names[position]
        if id_name is not None and table.style["format"] in _GRID_FORMATS:
            table = _without_blank_rows(table)
        features = reader.read(table)
        notes, conventions.notes = table.notes + conventions.notes, []
        kept = kept_cells(table, keep, keep_if_present)
        # Later records of a JSON file may bring more keys, but the output's columns are fixed by then.
        kept_names = kept_names if number else [name for name in kept if name != id_name]
        for part in blocks(len(table), rows):
            if id_name is None:
                block = Block.numbered(start + part.start, features.take(part), notes)
            else:
                ids = to_numpy(as_text(table.column(table.names.index(id_name))[part]))
                id_type = table.integer_types.get(id_name, pa.string())
                block = Block(start + part.start, id_name, ids, features.take(part), notes, id_type)
            share = share_after and share_before + (share_after - share_before) * part.stop / max(
                1, len(table)
            )
            yield replace(block, kept={name: kept[name][part] for name in kept_names}, share_read=share)
            notes = []
        start, share_before = start + len(table), share_after or 0.0


def rows_per_block(model: Any, writes_scores: bool) -> int:
    return int(min(BLOCK_ROWS, _MOST_SCORES // model.scores_per_row(writes_scores)))


def kept_cells(table: Table, keep: Sequence[str], if_present: Sequence[str] = ()) -> dict[str, pa.Array]:
    """The text of the columns that `keep` selects, and of those in `if_present` that the table has."""
    positions = [p for pattern in keep for p in select([pattern], table.names, "--keep", table.source)]
    positions += [p for p in locate(if_present, table.names) if p is not None]
    return {table.names[p]: as_text(table.column(p)).cast(pa.string()) for p in positions}


def _without_blank_rows(table: Table) -> Table:
    """Drops blank rows. They are only kept to line predictions up with a file that has no ids."""
    filled = np.zeros(len(table), bool)
    for cells in table.cells.values():
        filled |= to_numpy(cells.is_valid())
        if filled.all():
            return table
    return table.take(np.flatnonzero(filled))
