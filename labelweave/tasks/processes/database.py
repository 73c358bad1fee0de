"""The database of labelweave's Prefect server: its URL, and how SQLite takes its write lock."""

import inspect
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

from labelweave.core.errors import UserError

_SCHEMES = {
    "postgres": "postgresql+asyncpg",
    "postgresql": "postgresql+asyncpg",
    "sqlite": "sqlite+aiosqlite",
}
# Parameters of a PostgreSQL URL that Prefect's driver takes only from the environment.
_FILES = {"sslrootcert": "PGSSLROOTCERT", "sslcert": "PGSSLCERT", "sslkey": "PGSSLKEY", "sslcrl": "PGSSLCRL"}
_WORDS = {
    "sslmode": "PGSSLMODE",
    "connect_timeout": "PREFECT_SERVER_DATABASE_CONNECTION_TIMEOUT",
    "application_name": "PREFECT_SERVER_DATABASE_SQLALCHEMY_CONNECT_ARGS_APPLICATION_NAME",
}
_READ_BEFORE_THE_DRIVER = ("prepared_statement_cache_size", "default_transaction_isolation")


def database_environment(url: str) -> dict[str, str]:
    """The environment variables that point a Prefect server at `url`, written as psql would take it."""
    scheme, _, rest = url.partition("://")
    scheme = _SCHEMES.get(scheme, scheme)
    if scheme not in _SCHEMES.values():
        raise UserError("LABELWEAVE_DATABASE_URL must start with postgresql:// or sqlite:///.")
    environment = {}
    if scheme == _SCHEMES["postgresql"]:
        login, at, location = rest.partition("@") if "@" in rest else ("", "", rest)
        location, _, query = location.partition("?")
        kept = []
        for name, value in parse_qsl(query):
            if name in _FILES:
                environment[_FILES[name]] = str(Path(value).expanduser().absolute())
            elif name in _WORDS:
                environment[_WORDS[name]] = value
            else:
                _check_known(name)
                kept.append((name, value))
        rest = f"{login}{at}{location}?{urlencode(kept, safe='/')}".removesuffix("?")
    return {**environment, "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"{scheme}://{rest}"}


def _check_known(parameter: str) -> None:
    import asyncpg

    if parameter not in (*inspect.signature(asyncpg.connect).parameters, *_READ_BEFORE_THE_DRIVER):
        raise UserError(
            f"Prefect's PostgreSQL driver has no {parameter}. Take it out of LABELWEAVE_DATABASE_URL."
        )


def lock_sqlite_before_reading() -> None:
    """Makes each of this process's SQLite transactions wait its turn for the write lock as it begins.

    Prefect's transactions read first and ask for the lock later. If another has written in between, SQLite
    refuses at once, whatever its timeout, and the request fails with 503. Plain reads take no lock.
    """
    from sqlalchemy import Engine, event

    @event.listens_for(Engine, "before_cursor_execute", retval=True)
    def begin_immediately(_: Any, __: Any, statement: str, parameters: Any, *___: Any) -> tuple[str, Any]:
        return "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" else statement, parameters
