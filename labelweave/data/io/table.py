"""Rows as a reader hands them over, before anything is decided about what the columns mean."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense, stored_values
from labelweave.core.errors import UserError, quote_cell
from labelweave.data.options import DataOptions
from labelweave.data.schema.cells import TEXT, as_text
from labelweave.data.schema.names import name_key

BLOCK_ROWS = 20_000
BLOCK_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Request:
    """What a reader is told: the `options`, which it must obey, and hints for what it has to guess."""

    options: DataOptions
    rows: int = BLOCK_ROWS
    # Names that the header should hold.
    expected: Sequence[str] = ()
    # The `style` of the training file, and the names that a file with no header may have, by its width.
    usual: dict[str, Any] = field(default_factory=dict)
    names_by_width: dict[int, list[str]] = field(default_factory=dict)
    # Whether a blank row between others counts as a row, so that predictions line up with the file.
    keeps_blank_rows: bool = False

    @cached_property
    def expected_keys(self) -> set[str]:
        return set(map(name_key, filter(None, self.expected)))


@dataclass(eq=False)
class Table:
    """A block of rows. A column is an Arrow array in `cells`, or else that column of the numeric `matrix`."""

    source: str
    names: list[str]
    # The number of each row in the file, for messages. `unit` says what is counted, such as lines.
    places: Array
    cells: dict[int, pa.Array]
    unit: str = "line"
    # ARFF and LIBSVM declare their types. A nominal column holds positions in its `levels`.
    matrix: Matrix | None = None
    levels: dict[int, list[str]] = field(default_factory=dict)
    label_columns: list[str] = field(default_factory=list)
    declared_tags: list[str] = field(default_factory=list)
    # The columns of a data frame or a database that hold integers, with their types.
    integer_types: dict[str, pa.DataType] = field(default_factory=dict)
    # How the file was saved: format, encoding, delimiter, header.
    style: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # How far through the source the reader is after these rows, from 0 to 1, if it can tell.
    share_read: float | None = None

    def __len__(self) -> int:
        return len(self.places)

    def size_in_bytes(self) -> int:
        numbers = 0 if self.matrix is None else stored_values(self.matrix)
        return 8 * numbers + sum(column.nbytes for column in self.cells.values())

    def column(self, position: int) -> pa.Array:
        if position in self.cells:
            return self.cells[position]
        values = pa.array(dense(self.numbers([position])).ravel(), from_pandas=True)
        if position in self.levels:
            return pa.array(self.levels[position], TEXT).take(values.cast(pa.int64()))
        return values

    def numbers(self, positions: Sequence[int]) -> Matrix:
        assert self.matrix is not None
        if list(positions) == list(range(positions[0], positions[-1] + 1)):
            return self.matrix[:, positions[0] : positions[-1] + 1]
        return (
            self.matrix[:, positions] if sparse.issparse(self.matrix) else self.matrix.take(positions, axis=1)
        )

    def error(self, row: int, position: int, cause: str) -> UserError:
        """An error about one cell. `cause` follows the cell's value."""
        value = as_text(self.column(position)[int(row) : int(row) + 1])[0].as_py()
        place = f"{self.source}, {self.unit} {self.places[row]}, column {self.names[position]!r}"
        return UserError(f"{place}: {quote_cell(value)} {cause}")

    def take(self, rows: Array) -> "Table":
        cells = {position: column.take(rows) for position, column in self.cells.items()}
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, places=self.places[rows], cells=cells, matrix=matrix)


def concatenate(tables: list[Table]) -> Table:
    """The blocks of one file as one table. Later blocks may have more columns at the end."""
    last = tables[-1]
    if len(tables) == 1:
        return last
    cells = {
        position: _join([table.cells.get(position, pa.nulls(len(table))) for table in tables])
        for position in last.cells
    }
    matrices: list[Any] = [table.matrix for table in tables]
    matrix = None
    if any(map(sparse.issparse, matrices)):
        matrix = sparse.vstack([widen(part, len(last.names)) for part in matrices], format="csr")
    elif last.matrix is not None:
        matrix = np.vstack(matrices)
    places = np.concatenate([table.places for table in tables])
    notes = [note for table in tables for note in table.notes]
    return replace(last, places=places, cells=cells, matrix=matrix, notes=notes)


def widen(matrix: Matrix, width: int) -> Matrix:
    """A sparse matrix with empty columns added on the right."""
    matrix = sparse.csr_array(matrix)
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))


def _join(parts: list[pa.Array]) -> pa.Array:
    kinds = {part.type for part in parts if part.null_count < len(part)}
    if kinds == {pa.int64(), pa.float64()}:
        with suppress(pa.ArrowInvalid):  # An integer that no float can hold.
            return pa.concat_arrays([part.cast(pa.float64()) for part in parts])
    if len(kinds) != 1:
        return pa.concat_arrays([pc.if_else(part.is_valid(), as_text(part), None) for part in parts])
    (kind,) = kinds
    return pa.concat_arrays([part if part.type == kind else pa.nulls(len(part), kind) for part in parts])
