"""Opening a database, finding a table in it, and turning its errors into messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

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
        _fail(f"Cannot connect to {address.name}", error)
    try:
        with connection:
            if not writes:
                backend.begin_reading(connection)
            yield connection
    except (sa.exc.SQLAlchemyError, connection.dialect.loaded_dbapi.Error) as error:
        _fail(f"Cannot {'write' if writes else 'read'} {address.name}", error)


def _fail(problem: str, error: Exception) -> NoReturn:
    words = str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")
    # The database's words may quote a cell or a user's name. As the cause, they are kept out of Prefect.
    raise UserError(f"{problem}: {words}.") from RuntimeError(words)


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
