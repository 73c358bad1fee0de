"""A source in partitions, and how a task gets at their rows: by reading them, or by being sent them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.runner import Gathered, Handle, Ready, Runner
from labelweave.data.io.formats import read_tables
from labelweave.data.io.table import Request, Table, concatenate
from labelweave.data.partitions.origins import FileVersion, FramePart, Origin

_TRIED_FILES = 8


@dataclass(frozen=True)
class Piece:
    """Some of the rows of an origin: those in `rows`, less the `dropped` ones.

    `start` is the number of the source's rows before the origin, and `export` says from which of the
    user's files, folders or frames it is.
    """

    origin: Origin
    rows: range
    row_bytes: float = 0.0
    start: int = 0
    export: int = 0
    dropped: Array | None = None

    @property
    def size(self) -> float:
        return len(self.rows) * self.row_bytes

    def every(self, step: int, offset: int = 0) -> "Piece":
        return replace(self, rows=self.rows[offset::step])

    def kept_rows(self) -> Array:
        rows = np.arange(self.rows.start, self.rows.stop, self.rows.step)
        return rows if self.dropped is None else rows[~np.isin(rows, self.dropped)]

    def read(self, request: Request, frame: Any = None) -> Table:
        wanted, parts, first = self.kept_rows(), [], 0
        for table in origin_tables(self.origin, request, frame):
            low, high = np.searchsorted(wanted, [first, first + len(table)])
            parts.append(table.take(wanted[low:high] - first))
            first += len(table)
            if not self.rows or first > self.rows[-1]:
                return concatenate(parts)
        raise UserError(f"{self.origin.name} has fewer rows than when the job began. Run the job again.")


Partition = Sequence[Piece]


def origin_tables(origin: Origin, request: Request, frame: Any = None) -> Iterator[Table]:
    if frame is not None:
        return (replace(table, source=origin.name) for table in read_tables(frame, request))
    if origin.version and not origin.version.is_here():
        raise UserError(
            f"{origin.name} has changed since the job began, or a worker that has joined cannot read it. "
            "Run the job again."
        )
    return origin.tables(request)


@dataclass(frozen=True)
class Delivery:
    """A partition as a task gets it. Each piece comes with its table, its data frame, or nothing."""

    pieces: Partition
    contents: Sequence[Any]

    def tables(self, request: Request) -> Iterator[Table]:
        for piece, content in zip(self.pieces, self.contents, strict=True):
            yield content if isinstance(content, Table) else piece.read(request, content)

    def positions(self) -> Array:
        """Each row's position in the whole source."""
        return np.concatenate([piece.start + piece.kept_rows() for piece in self.pieces])


def _delivery(values: list[Any]) -> Delivery:
    return Delivery(values[0], values[1:])


@dataclass(frozen=True, eq=False)
class Source:
    """Partitions, and what the job's process must keep so that they can be read."""

    name: str
    request: Request
    partitions: list[Partition] = field(default_factory=list)
    # Whether the job reads the files, because some worker cannot.
    is_sent: bool = False
    # Dask's `Delayed` for each `FramePart`, and the temporary folder of any `SpooledBlock`.
    frames: Sequence[Any] = ()
    spool: Any = None

    @property
    def pieces(self) -> list[Piece]:
        return [piece for partition in self.partitions for piece in partition]

    @property
    def rows(self) -> int:
        return sum(len(piece.rows) for piece in self.pieces)

    @property
    def size(self) -> float:
        return sum(piece.size for piece in self.pieces)

    def deliver(self, partition: Partition, runner: Runner) -> Handle[Delivery]:
        """The partition as an argument for one task."""
        contents = [self._content(piece, runner) for piece in partition]
        return Gathered([Ready(list(partition)), *contents], _delivery)

    def _content(self, piece: Piece, runner: Runner) -> Handle[Any]:
        if not isinstance(piece.origin, FramePart):
            return Ready(piece.read(self.request) if self.is_sent else None)
        frame = runner.compute(self.frames[piece.origin.number])
        return frame if runner.remote else Ready(piece.read(self.request, frame.result()))


def workers_reach(versions: Sequence[FileVersion | None], runner: Runner) -> bool:
    files = list({version.path: version for version in versions if version}.values())
    # A store that serves some of its files serves all, and each request takes a while.
    stored = [file for file in files if not getattr(file.system, "local_file", False)]
    files = [file for file in files if getattr(file.system, "local_file", False)] + spread(
        stored, _TRIED_FILES
    )
    return not (files and runner.remote) or runner.holds_everywhere(partial(_are_here, files))


def _are_here(versions: list[FileVersion]) -> bool:
    return all(version.is_here() for version in versions)


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most `most` items, from the first to the last at even steps."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
