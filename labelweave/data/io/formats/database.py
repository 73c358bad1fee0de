"""A table, view or query of a SQL database."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from labelweave.core.errors import UserError
from labelweave.data.io.databases.address import Address
from labelweave.data.io.databases.connections import connected, locate_table, table_names
from labelweave.data.io.databases.values import as_column
from labelweave.data.io.files import require_database
from labelweave.data.io.formats.frame import from_arrow
from labelweave.data.io.table import BLOCK_CHARACTERS, Request, Table
from labelweave.data.schema.names import listing

_FETCHED_ROWS = 1000
_MOST_LISTED = 50


def read(url: str, request: Request) -> Iterator[Table]:
    require_database(url)
    address = Address.of(url)
    with connected(address) as connection, _selected(connection, address) as result:
        names, start, first = list(result.keys()), 0, None
        while (rows := _next_block(result, request.rows)) or first is None:
            columns = zip(*rows, strict=True) if rows else [()] * len(names)
            table = from_arrow(pa.table(list(map(as_column, columns)), names=names), address.name, start)
            first = table.names if first is None else first
            if table.names != first:
                raise UserError(
                    f"{address.name} has arrays of numbers that differ in length or are often missing. "
                    "Leave out that column or those rows with a query."
                )
            start += len(rows)
            yield replace(table, integer_types=_integer_types(table))


def _selected(connection: sa.Connection, address: Address) -> sa.CursorResult[Any]:
    """The rows, as a stream. Those of a table are in the order of its key, so that folds repeat."""
    if address.query:
        options = {"stream_results": True, "no_parameters": True}
        result = connection.exec_driver_sql(address.query, execution_options=options)
        if not result.returns_rows:
            raise UserError(f"{address.name} returns no rows. Write a SELECT.")
        return result
    if address.table is None:
        raise UserError(
            f"Add ?table=NAME or ?query=SQL to the URL {address.name}, to say what to read. "
            f"{_contents(connection)}"
        )
    name, schema = locate_table(connection, address.table)
    inspector = sa.inspect(connection)
    if not inspector.has_table(name, schema):
        raise UserError(f"There is no table {address.name}. {_contents(connection, schema)}")
    key: list[Any] = list(map(sa.column, inspector.get_pk_constraint(name, schema)["constrained_columns"]))
    rows = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema)).order_by(*key)
    return connection.execute(rows, execution_options={"stream_results": True})


def _contents(connection: sa.Connection, schema: str | None = None) -> str:
    names = table_names(connection, schema)
    return f"Its tables are {listing(names, _MOST_LISTED)}." if names else "The database has no tables."


def _next_block(result: sa.CursorResult[Any], most_rows: int) -> list[Sequence[Any]]:
    block: list[Sequence[Any]] = []
    size = 0
    while len(block) < most_rows and size < BLOCK_CHARACTERS:
        rows = result.fetchmany(min(_FETCHED_ROWS, most_rows - len(block)))
        if not rows:
            break
        block += rows
        sample = rows[::100]
        size += len(repr(list(map(tuple, sample)))) * len(rows) // len(sample)
    return block


def _integer_types(table: Table) -> dict[str, pa.DataType]:
    types = {table.names[position]: cells.type for position, cells in table.cells.items()}
    return {name: kind for name, kind in types.items() if pa.types.is_integer(kind)}
