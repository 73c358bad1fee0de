"""Writes predictions to a table, whole or not at all.

Blocks gather in a temporary table, which ends with the connection. One transaction then moves them over.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError, quote_cell
from labelweave.data.io.databases.address import Address, is_database
from labelweave.data.io.databases.backends import WritableBackend, backend_of
from labelweave.data.io.databases.connections import connected, locate_table
from labelweave.data.io.databases.ownership import Origin
from labelweave.data.schema.cells import as_text
from labelweave.data.schema.names import listing

_OTHER_TABLE = "Give --out another table"


def check_table_output(url: str, source: Any) -> None:
    """Refuses what is wrong with an output's URL, without connecting."""
    address = Address.of(url)
    if not isinstance(backend_of(address), WritableBackend):
        raise UserError(f"Predictions can be written to SQLite and PostgreSQL, and not to {address.name}.")
    if address.table is None:
        raise UserError(f"{address.name} names no table for the predictions. Add ?table=NAME.")
    if address.file and not address.file.absolute().parent.is_dir():
        raise UserError(f"Cannot write {address.name}: there is no folder {address.file.parent}.")
    if is_database(source) and ((read := Address.of(source)).place, read.table) == (
        address.place,
        address.table,
    ):
        raise UserError(f"Writing {address.name} would change the input. {_OTHER_TABLE}.")


@contextmanager
def table_writer(url: str, source: Any) -> Iterator["TableWriter"]:
    """Something to `write` the predictions for `source` to. They appear only if the block succeeds."""
    check_table_output(url, source)
    address = Address.of(url)
    with connected(address, writes=True) as connection:
        writer = TableWriter(connection, address, Origin.of(source))
        yield writer
        writer.publish()


class TableWriter:
    """Predictions for a database's rows are added to the earlier ones. Those for a file replace them.

    The first column of what is written holds the ids.
    """

    def __init__(self, connection: sa.Connection, address: Address, origin: Origin) -> None:
        backend = backend_of(address)
        assert isinstance(backend, WritableBackend) and address.table is not None
        self._connection, self._backend, self._shown, self._origin = connection, backend, address.name, origin
        self._name, self._schema = locate_table(connection, address.table)
        self._refuse_long_names([self._name])
        backend.begin_staging(connection, self._name)
        self._earlier = self._find_earlier()
        self._temporaries: list[sa.Table] = []
        self._seen_ids = self._temporary([sa.Text()])
        self._staged: sa.Table | None = None
        self._column_names: list[str] = []
        self._rows = 0
        # The rows of the input that earlier runs have predicted.
        self.known_rows = 0
        backend.pause(connection)

    def are_new(self, ids: Array) -> Array:
        """Which of the input's ids, given as text, have no prediction yet. Each must be asked about once."""
        texts = ids.tolist()
        if "" in texts:
            raise UserError(
                f"A row of the input has no id, so {self._shown} could not record that it was predicted. "
                "Give --id a column that is never NULL."
            )
        self._backend.append(self._connection, self._seen_ids, zip(texts))
        known: set[str] = set()
        if self._earlier is not None:
            column = self._earlier.columns[0]
            wanted = self._whole_numbers(texts) if isinstance(column.type, sa.Integer) else texts
            found = self._connection.scalars(sa.select(column).where(self._backend.is_among(column, wanted)))
            known = set(map(str, found))
        self.known_rows += len(known)
        self._backend.pause(self._connection)
        return np.array([text not in known for text in texts], bool)

    def write(self, table: pa.Table) -> None:
        if not self._rows and (self._staged is None or len(table)):
            # An empty block does not show the types of its columns.
            self._refuse_long_names(table.column_names)
            self._column_names = table.column_names
            self._refuse_other_columns(self._earlier)
            self._staged = self._temporary([self._sql_type(column.type) for column in table.columns])
        assert self._staged is not None
        columns = [_cells(column.combine_chunks()) for column in table.columns]
        if isinstance(self._staged.columns[0].type, sa.Integer) and pa.types.is_string(table.schema.types[0]):
            columns[0] = self._whole_numbers(columns[0])
        self._backend.append(self._connection, self._staged, zip(*columns, strict=True))
        self._rows += len(table)
        self._backend.pause(self._connection)

    def publish(self) -> None:
        self._refuse_repeated_ids()
        self._backend.begin_publishing(self._connection)
        # Another run may have made the table meanwhile.
        earlier = self._find_earlier()
        self._refuse_other_columns(earlier)
        if earlier is not None and not self._origin.is_database:
            self._connection.execute(earlier.delete())
        if self._rows or (earlier is None and self._staged is not None and not self._origin.is_database):
            self._move_staged_rows(earlier)
        for table in self._temporaries:
            table.drop(self._connection)
        self._connection.commit()

    def _move_staged_rows(self, earlier: sa.Table | None) -> None:
        assert self._staged is not None
        staged = list(self._staged.columns)
        columns = [sa.Column(n, c.type, quote=True) for n, c in zip(self._column_names, staged, strict=True)]
        target = self._created(columns) if earlier is None else self._widened(earlier, columns)
        ids = sa.cast(staged[0], target.columns[0].type)
        rows = sa.select(ids, *staged[1:])
        if earlier is not None and self._origin.is_database:
            rows = rows.where(~sa.exists().where(target.columns[0] == ids))
        self._connection.execute(target.insert().from_select(self._column_names, rows))

    def _created(self, columns: list[sa.Column[Any]]) -> sa.Table:
        marked = sa.CheckConstraint(sa.text("1 = 1"), name=self._origin.mark)
        table = sa.Table(self._name, sa.MetaData(), *columns, marked, schema=self._schema)
        if self._origin.is_database:
            columns[0].autoincrement = False
            table.append_constraint(sa.PrimaryKeyConstraint(columns[0]))
        table.create(self._connection)
        return table

    def _widened(self, table: sa.Table, columns: list[sa.Column[Any]]) -> sa.Table:
        """Adds the columns that are new, such as the score of a label that the model has since learnt."""
        name = self._connection.dialect.identifier_preparer.format_table(table)
        for column in columns:
            if column.name not in table.columns:
                table.append_column(column)
                definition = sa.schema.CreateColumn(column).compile(self._connection)
                self._connection.exec_driver_sql(f"ALTER TABLE {name} ADD COLUMN {definition}")
        return table

    def _find_earlier(self) -> sa.Table | None:
        """The table as an earlier run left it, if any. Any other table of that name is refused."""
        inspector = sa.inspect(self._connection)
        if not inspector.has_table(self._name, self._schema):
            return None
        origin = None
        if self._name in inspector.get_table_names(self._schema):
            checks = inspector.get_check_constraints(self._name, self._schema)
            origin = Origin.among([check["name"] for check in checks])
        if origin is None:
            raise UserError(f"{self._shown} exists, and labelweave did not make it. {_OTHER_TABLE}.")
        if not self._origin.continues(origin):
            raise UserError(
                f"{self._shown} holds the predictions for another input, whose ids mean other rows. "
                f"{_OTHER_TABLE}."
            )
        found = inspector.get_columns(self._name, self._schema)
        columns = [sa.Column(column["name"], column["type"], quote=True) for column in found]
        return sa.Table(self._name, sa.MetaData(), *columns, schema=self._schema)

    def _refuse_other_columns(self, earlier: sa.Table | None) -> None:
        if earlier is None or not self._column_names:
            return
        names, id_name = earlier.columns.keys(), self._column_names[0]
        if names[0] != id_name:
            raise UserError(
                f"{self._shown} names its rows by {names[0]!r}, and these predictions by {id_name!r}. "
                f"{_OTHER_TABLE}, or the same --id."
            )
        if not self._origin.is_database and (lost := [n for n in names if n not in self._column_names]):
            raise UserError(
                f"Replacing the rows of {self._shown} would lose what is in {listing(lost)}. "
                f"{_OTHER_TABLE}, or drop that one."
            )

    def _refuse_repeated_ids(self) -> None:
        ids = self._seen_ids.columns[0]
        repeated = self._connection.scalar(sa.select(ids).group_by(ids).having(sa.func.count() > 1).limit(1))
        if repeated is not None:
            raise UserError(
                f"Several rows of the input have the id {quote_cell(repeated)}, so {self._shown} could not "
                "record which of them were predicted. Give --id a column that is unique."
            )

    def _refuse_long_names(self, names: list[str]) -> None:
        """PostgreSQL would cut such a name short without a word."""
        most = self._backend.longest_name_bytes
        if long := [name for name in names if len(name.encode()) > most]:
            raise UserError(
                f"Cannot write {self._shown}: a name may have {most} bytes, unlike {listing(long)}."
            )

    def _whole_numbers(self, ids: list[str]) -> list[int]:
        for text in ids:
            if not text.removeprefix("-").isdecimal() or str(int(text)) != text:
                raise UserError(
                    f"The ids in {self._shown} are whole numbers, and {quote_cell(text)} is not. "
                    f"{_OTHER_TABLE}, and cast the ids to text in a query."
                )
        return list(map(int, ids))

    def _temporary(self, types: list[Any]) -> sa.Table:
        columns = [sa.Column(f"c{position}", kind) for position, kind in enumerate(types)]
        table = sa.Table(f"labelweave_{uuid4().hex}", sa.MetaData(), *columns, prefixes=["TEMPORARY"])
        table.create(self._connection)
        self._temporaries.append(table)
        return table

    def _sql_type(self, kind: pa.DataType) -> Any:
        if pa.types.is_list(kind):
            return self._backend.list_type(self._sql_type(kind.value_type))
        return next((sql for fits, sql in _PLAIN_TYPES if fits(kind)), sa.Text())


_PLAIN_TYPES: tuple[tuple[Any, Any], ...] = (
    (pa.types.is_integer, sa.BigInteger()),
    (pa.types.is_floating, sa.Double()),
    (pa.types.is_boolean, sa.Boolean()),
)


def _cells(column: pa.Array) -> list[Any]:
    if pa.types.is_list(column.type) or any(fits(column.type) for fits, _ in _PLAIN_TYPES):
        return column.to_pylist()
    return [text or None for text in as_text(column).to_pylist()]
