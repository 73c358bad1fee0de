"""The token states of training texts, kept on this machine for other folds and later runs.

Texts could be guessed from their states, so only the owner can read the folder. The cache changes no result:
if it is off, full, damaged or read-only, texts are encoded again.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from labelweave.core.errors import UserError

_SIZE_VARIABLE, _DEFAULT_MEGABYTES = "LABELWEAVE_ENCODER_CACHE_MB", "2000"
_SETUP = """
    PRAGMA page_size = 8192;
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS states (key BLOB UNIQUE, record BLOB);
"""
_FIND = "SELECT record FROM states WHERE key = ?"
_SIZE = """
    SELECT page_size * (page_count - freelist_count)
    FROM pragma_page_size, pragma_page_count, pragma_freelist_count
"""
_DROP_OLDEST = "DELETE FROM states WHERE rowid IN (SELECT rowid FROM states ORDER BY rowid LIMIT 16)"


class StateCache:
    """The records of one encoder, by text. Without a `database` it holds nothing."""

    def __init__(self, database: sqlite3.Connection | None, checksum: str, most_bytes: float) -> None:
        self._database, self._checksum, self._most_bytes = database, checksum, most_bytes

    def find(self, texts: Iterable[str]) -> dict[str, bytes]:
        found = {}
        if self._database:
            with suppress(sqlite3.Error):
                for text in texts:
                    if row := self._database.execute(_FIND, [self._key(text)]).fetchone():
                        found[text] = row[0]
        return found

    def keep(self, records: dict[str, bytes]) -> None:
        """Adds the records, and drops the oldest ones if the cache has grown past its bound."""
        if self._database:
            rows = [(self._key(text), record) for text, record in records.items()]
            with suppress(sqlite3.Error), self._database as database:
                database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", rows)
                while database.execute(_SIZE).fetchone()[0] > self._most_bytes:
                    if not database.execute(_DROP_OLDEST).rowcount:
                        break

    def _key(self, text: str) -> bytes:
        return hashlib.sha256((self._checksum + text).encode()).digest()[:20]


@contextmanager
def open_cache(checksum: str, create: bool) -> Iterator[StateCache]:
    """The cache for the encoder with this checksum. Without `create`, no file is made."""
    most_bytes, database = _most_bytes(), None
    with suppress(OSError, RuntimeError, sqlite3.Error):
        database = _connect(create) if most_bytes > 0 else None
    if database is None:
        yield StateCache(None, checksum, 0)
        return
    with closing(database):
        yield StateCache(database, checksum, most_bytes)


def _most_bytes() -> float:
    setting = os.environ.get(_SIZE_VARIABLE) or _DEFAULT_MEGABYTES
    try:
        return 1e6 * float(setting)
    except ValueError:
        raise UserError(f"{_SIZE_VARIABLE} must be a number of megabytes, not {setting!r}.") from None


def _connect(create: bool) -> sqlite3.Connection | None:
    home = Path(os.environ.get("LABELWEAVE_HOME") or user_state_path("labelweave")).expanduser()
    file = home / "encodings" / "states.sqlite"
    if create:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        file.parent.chmod(0o700)  # This also fails if someone else made the folder.
    elif not file.exists():
        return None
    database = sqlite3.connect(file, timeout=10)
    if create:
        database.executescript(_SETUP)
        file.chmod(0o600)
    return database
