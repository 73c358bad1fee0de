"""A database's URL, which also names a table or a query, as in `sqlite:///shop.db?table=tickets`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from labelweave.core.errors import UserError
from labelweave.data.io.urls import DATABASE_URL, without_secrets

# SQL with a space in it has not been percent-encoded, so its +, % and & mean what they say.
_TYPED_QUERY = re.compile(r"[?&]query=(?=[^&]*\s)")


def is_database(location: Any) -> bool:
    return isinstance(location, str) and DATABASE_URL.match(location) is not None


@dataclass(frozen=True)
class Address:
    """The parts of a database's URL. `name` is the URL without its secrets, for messages."""

    name: str
    scheme: str
    # The host, port and database, or a slash and the path of SQLite's file.
    place: str
    table: str | None
    query: str | None = field(repr=False)
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)
    driver_options: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, url: str) -> "Address":
        found, name = DATABASE_URL.match(url), without_secrets(url)
        assert found is not None
        rest = url[found.end() :]
        if found["login"] == "***@" or rest.endswith(("?***", "&***")):
            raise UserError(f"The URL of {name} has *** where its secrets were. Type the whole URL again.")
        if re.search(r"\?(table|query)=|table=[^&]*\?", re.sub(r"(?s)(?<=query=).*", "", rest[1:])):
            raise UserError(f"The URL of {name} has a second '?'. Join its options with '&'.")
        encoded, *typed = _TYPED_QUERY.split(rest, maxsplit=1)
        options = {k: v for k, _, v in (pair.partition("=") for pair in encoded[1:].split("&") if pair)}
        table, query = unquote(options.pop("table", "")), unquote_plus(options.pop("query", ""))
        query = typed[0] if typed else query
        if table and query:
            raise UserError(f"The URL of {name} names both a table and a query. Keep one.")
        user, _, password = (found["login"] or "")[:-1].partition(":")
        return cls(
            name=name,
            scheme=re.sub(r"^postgres\b", "postgresql", found["scheme"].lower()),
            place=found["database"],
            table=table or None,
            query=query or None,
            user=unquote(user) or None,
            password=unquote(password) or None,
            driver_options={key: unquote(value) for key, value in options.items()},
        )

    @property
    def dialect(self) -> str:
        return self.scheme.partition("+")[0]

    @property
    def file(self) -> Path | None:
        """Where the database is, if it is SQLite's."""
        if self.dialect != "sqlite":
            return None
        if not self.place.startswith("/") or self.place in ("/", "/:memory:"):
            raise UserError(
                f"{self.name} names no file. Write sqlite:///relative/path.db or sqlite:////absolute/path.db."
            )
        return Path(unquote(self.place[1:])).expanduser()

    @property
    def database_name(self) -> str:
        """The database's own name, which stays the same when its server or folder changes."""
        return Path(unquote(self.place.partition("/")[2])).name
