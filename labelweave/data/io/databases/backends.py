"""What differs between databases: connecting, reading without writing, locking, and adding many rows."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from labelweave.data.io.databases.address import Address

# Errors would otherwise quote the rows that were being written.
_ENGINE_SETTINGS: dict[str, Any] = {"poolclass": sa.NullPool, "hide_parameters": True}
_CONNECT_SECONDS = 30
_BUSY_SECONDS = 60


class Backend:
    """Any database that SQLAlchemy knows. It can be read, in a transaction that is rolled back."""

    def engine(self, address: Address, writes: bool) -> sa.Engine:
        return sa.create_engine(self._url(address), **_ENGINE_SETTINGS)

    def begin_reading(self, connection: sa.Connection) -> None:
        pass

    def _url(self, address: Address) -> sa.URL:
        url = sa.make_url(f"{address.scheme}://{address.place}")
        return url.set(username=address.user, password=address.password, query=address.driver_options)


class WritableBackend(Backend):
    """A database whose transactions also cover the making of a table."""

    longest_name_bytes: float = float("inf")

    def list_type(self, item: Any) -> Any:
        """The type of a column of lists. Without arrays, they are JSON."""
        return sa.Text()

    def begin_staging(self, connection: sa.Connection, table: str) -> None:
        """Called before a run that will write to `table` looks at it."""

    def pause(self, connection: sa.Connection) -> None:
        """Called after each block, to give up locks that would be in others' way."""

    def begin_publishing(self, connection: sa.Connection) -> None:
        """From here until the commit, no other run can write to the table."""

    def append(self, connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        """Adds rows to a temporary table."""
        raise NotImplementedError

    def is_among(self, column: sa.Column[Any], values: list[Any]) -> sa.ColumnElement[bool]:
        raise NotImplementedError


class PostgreSQL(WritableBackend):
    longest_name_bytes = 63

    def list_type(self, item: Any) -> Any:
        return postgresql.ARRAY(item)

    def engine(self, address: Address, writes: bool) -> sa.Engine:
        url = self._url(address).set(drivername="postgresql+psycopg")
        url = url.set(
            query={"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8", **url.query}
        )
        # A run that has waited for its turn must see what the run before it wrote.
        return sa.create_engine(url, isolation_level="READ COMMITTED", **_ENGINE_SETTINGS)

    def begin_reading(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")

    def begin_staging(self, connection: sa.Connection, table: str) -> None:
        key = zlib.crc32(f"labelweave {table}".encode())
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(key, sa.BigInteger))))

    def append(self, connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        name = connection.dialect.identifier_preparer.format_table(table)
        driver: Any = connection.connection.driver_connection
        with driver.cursor() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def is_among(self, column: sa.Column[Any], values: list[Any]) -> sa.ColumnElement[bool]:
        return column == sa.any_(sa.literal(values, postgresql.ARRAY(column.type)))


class SQLite(WritableBackend):
    def engine(self, address: Address, writes: bool) -> sa.Engine:
        assert address.file is not None
        # Mode "ro" could not open a file that a killed writer has left with its journal.
        uri = f"{address.file.absolute().as_uri()}?mode={'rwc' if writes else 'rw'}"

        def connect() -> sqlite3.Connection:
            return sqlite3.connect(uri, _BUSY_SECONDS, uri=True, check_same_thread=False)

        return sa.create_engine("sqlite://", creator=connect, **_ENGINE_SETTINGS)

    def begin_reading(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("PRAGMA query_only = ON")
        # Inside a transaction, SQLite also refuses VACUUM INTO and a change of the journal's mode.
        connection.exec_driver_sql("BEGIN")

    def pause(self, connection: sa.Connection) -> None:
        connection.commit()

    def begin_publishing(self, connection: sa.Connection) -> None:
        connection.commit()
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def append(self, connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
        plain = [
            tuple(json.dumps(cell, ensure_ascii=False) if type(cell) is list else cell for cell in row)
            for row in rows
        ]
        if plain:
            connection.exec_driver_sql(str(table.insert().compile(connection)), plain)

    def is_among(self, column: sa.Column[Any], values: list[Any]) -> sa.ColumnElement[bool]:
        return column.in_(sa.select(sa.func.json_each(json.dumps(values)).table_valued("value")))


def backend_of(address: Address) -> Backend:
    return {"postgresql": PostgreSQL, "sqlite": SQLite}.get(address.dialect, Backend)()
