"""Where the rows of a partition are read from."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from labelweave.data.io.files import Location, filesystem
from labelweave.data.io.formats import read_tables
from labelweave.data.io.formats.frame import from_arrow
from labelweave.data.io.formats.parquet import ParquetFile
from labelweave.data.io.table import Request, Table


@dataclass(frozen=True)
class FileVersion:
    """A file as it was when the job began. Another file at the same path has another size or time."""

    system: Any
    path: str
    size: int
    changed: str
    # Where a store keeps no time, this differs in each job, so that no checkpoint is taken for current.
    nonce: str = ""

    @classmethod
    def of(cls, location: Location) -> "FileVersion":
        return cls.at(*filesystem(location))

    @classmethod
    def at(cls, system: Any, path: str) -> "FileVersion":
        system.invalidate_cache(path)
        facts = system.info(path)
        marks = (facts.get(name) for name in ("ETag", "etag", "mtime", "LastModified", "created"))
        changed = str(next(filter(None, marks), ""))
        return cls(system, path, facts["size"], changed, "" if changed else uuid4().hex)

    def is_here(self) -> bool:
        """Whether this process can open the file, and finds it unchanged."""
        try:
            now = self.at(self.system, self.path)
            with self.system.open(self.path, "rb"):
                return (now.size, now.changed) == (self.size, self.changed)
        except Exception:  # Each store has its own errors.
            return False


class Origin(ABC):
    """Rows that can be read without those before them."""

    name: str
    version: FileVersion | None

    @abstractmethod
    def tables(self, request: Request) -> Iterator[Table]: ...


@dataclass(frozen=True)
class RowGroup(Origin):
    """A row group of a Parquet file, which has `start` rows before it."""

    name: str
    version: FileVersion
    file: ParquetFile
    number: int
    start: int

    def tables(self, request: Request) -> Iterator[Table]:
        start = self.start
        for rows in self.file.batches(request.rows, [self.number]):
            table = from_arrow(rows, self.name, start)
            table.style["format"] = "parquet"
            yield table
            start += len(rows)


@dataclass(frozen=True)
class WholeFile(Origin):
    name: str
    version: FileVersion
    location: str

    def tables(self, request: Request) -> Iterator[Table]:
        return read_tables(self.location, request)


@dataclass(frozen=True)
class SpooledBlock(Origin):
    """A block that the job has read, and put in a temporary folder that only its user can write to."""

    name: str
    version: FileVersion

    def tables(self, request: Request) -> Iterator[Table]:
        yield pickle.loads(Path(self.version.path).read_bytes())


@dataclass(frozen=True)
class FramePart(Origin):
    """A partition of a Dask data frame, by its number in the `Source`. Dask computes it."""

    name: str
    number: int
    version: None = None

    def tables(self, request: Request) -> Iterator[Table]:
        raise TypeError("A part of a Dask data frame is computed by the runner.")
