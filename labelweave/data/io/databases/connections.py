"""Opening a database, finding a table in it, and turning its errors into messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from labelweave.core.errors import UserError
from labelweave.data.io.databases.address import Address
from labelweave.data.io.databases.backends import backend_of


@contextmanager
def connected(address: Address, writes: bool = False) -> Iterator[sa.Connection]:
    """A connection. Whatever it has not committed when the block ends is rolled back."""
    backend = backend_of(address)
    try:
        connection = backend.engine(address, writes).connect()
    except UserError:
        raise
    except (sa.exc.SQLAlchemyError, ImportError, ValueError, TypeError) as error:
        raise _failure(f"Cannot connect to {address.name}", error) from None
    with connection, reporting(connection, f"Cannot {'write' if writes else 'read'} {address.name}"):
        if not writes:
            backend.begin_reading(connection)
        yield connection


@contextmanager
def reporting(connection: sa.Connection, problem: str) -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, connection.dialect.loaded_dbapi.Error) as error:
        raise _failure(problem, error) from None


def _failure(problem: str, error: Exception) -> UserError:
    words = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
    failure = UserError(f"{problem}: {words}.")
    # The database's words may quote a cell or a user's name. This keeps them out of Prefect.
    vars(failure)["foreign_words"] = [words] if words else []
    return failure


def table_names(connection: sa.Connection, schema: str | None = None) -> list[str]:
    inspector = sa.inspect(connection)
    return sorted([*inspector.get_table_names(schema), *inspector.get_view_names(schema)])


def locate_table(connection: sa.Connection, written: str) -> tuple[Any, Any]:
    """The name and schema of a table, which need not exist. SQLAlchemy will always quote both."""
    inspector = sa.inspect(connection)
    schema, _, name = written.partition(".")
    if name and not inspector.has_table(written) and schema in inspector.get_schema_names():
        return sa.quoted_name(name, True), sa.quoted_name(schema, True)
    return sa.quoted_name(written, True), None
