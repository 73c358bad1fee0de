"""The mark by which a table of predictions is known again, and which says where its rows came from.

It is the name of a constraint, so it follows the table through a dump or a renaming, and goes with it.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from labelweave.data.io.databases.address import Address, is_database

_PREFIX = "labelweave_from_"
_FILE, _QUERY = "file", "query"


@dataclass(frozen=True)
class Origin:
    """Short hashes of the names of the input's database and table. Any file or data frame is one origin."""

    database: str = _FILE
    table: str = ""

    @classmethod
    def of(cls, source: Any) -> "Origin":
        if not is_database(source):
            return cls()
        address = Address.of(source)
        table = address.table and address.table.removeprefix("public.")
        return cls(_hashed(address.database_name), _hashed(table) if table else _QUERY)

    @classmethod
    def among(cls, constraints: list[Any]) -> "Origin | None":
        """The origin that a table's constraints record, or None if the table holds no predictions."""
        marks = [name.removeprefix(_PREFIX) for name in map(str, constraints) if name.startswith(_PREFIX)]
        return cls(*marks[0].split("_", 1)) if marks else None

    @property
    def mark(self) -> str:
        return f"{_PREFIX}{self.database}_{self.table}".rstrip("_")

    @property
    def is_database(self) -> bool:
        return self.database != _FILE

    def continues(self, earlier: "Origin") -> bool:
        """Whether an id may be taken to mean the same row in both. A query may be edited between runs."""
        is_same_table = self.table == earlier.table or _QUERY in (self.table, earlier.table)
        return self.database == earlier.database and is_same_table


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]
