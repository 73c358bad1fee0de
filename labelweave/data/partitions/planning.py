"""Deciding whether a source is large, and cutting it into partitions.

Both follow from the data alone, never from the workers or this machine, so a model is the same anywhere.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from labelweave.core.arrays import blocks
from labelweave.core.runner import Runner, without_checkpoint
from labelweave.data.io.databases.address import is_database
from labelweave.data.io.files import absolute, display_name, exists, filesystem, is_folder, is_web, local_path
from labelweave.data.io.formats import format_of, is_location, read_tables
from labelweave.data.io.formats.folders import table_format
from labelweave.data.io.formats.frame import is_dask_frame
from labelweave.data.io.formats.parquet import ParquetFile, files_of
from labelweave.data.io.patterns import as_list, expand
from labelweave.data.io.table import Request
from labelweave.data.partitions.origins import (
    FileVersion,
    FramePart,
    Origin,
    RowGroup,
    SpooledBlock,
    WholeFile,
)
from labelweave.data.partitions.source import Partition, Piece, Source, origin_tables, workers_reach

# A source is large past either of these. A single file goes by its bytes alone.
MOST_ROWS_READ_WHOLE, MOST_BYTES_READ_WHOLE = 250_000, 256e6
PARTITION_ROWS, PARTITION_BYTES = 100_000, 16e6
# Files that take less than this together are not worth counting.
_SURELY_SMALL_BYTES = 2e6
# Each piece of a text file is reached by reading all before it, so a larger file is spooled.
_MOST_BYTES_READ_AGAIN = 64e6
_REQUESTS_AT_ONCE = 16
T = TypeVar("T")


@dataclass(frozen=True)
class _Export:
    """One file, folder, frame or table that the user named, and the files that are known to hold it."""

    data: Any
    kind: str  # "parquet", "file", "dask", or "stream" for what can be read only from its start
    files: list[ParquetFile]
    versions: list[FileVersion]
    is_folder: bool = False

    @classmethod
    def of(cls, data: Any, request: Request) -> "_Export":
        if not is_location(data) or is_database(data) or is_web(data) or not exists(data):
            return cls(data, "dask" if is_dask_frame(data) else "stream", [], [])
        system, path = filesystem(data)
        if is_folder(data) and table_format(system, path) == "Delta":
            return cls(
                data, "stream", [], _ask_each(partial(FileVersion.at, system), system.find(path)), True
            )
        if is_folder(data):
            files = list(files_of(data))
            return cls(
                data, "parquet", files, _ask_each(lambda file: FileVersion.at(system, file.path), files), True
            )
        version = FileVersion.at(system, path)
        if format_of(data, request) == "parquet":
            return cls(data, "parquet", [ParquetFile(system, path, display_name(data))], [version])
        return cls(data, "file" if version.size <= _MOST_BYTES_READ_AGAIN else "stream", [], [version])


def plan(
    data: Any, request: Request, runner: Runner, partitioned: bool | None = None, most_rows: int | None = None
) -> Source | None:
    """`data` in partitions, or None if it is to be read whole. `partitioned` overrules its size."""
    named = expand(data)
    if partitioned is False or (not partitioned and len(named) == 1 and _is_small_file(named[0])):
        return None
    exports = _ask_each(partial(_Export.of, request=request), named)
    on_disk = sum(version.size for export in exports for version in export.versions)
    has_parts = len(exports) > 1 or any(export.is_folder for export in exports)
    least = _SURELY_SMALL_BYTES if has_parts else MOST_BYTES_READ_WHOLE
    if not (partitioned or on_disk > least or any(export.kind == "dask" for export in exports)):
        return None
    source = _cut(exports, request, runner, most_rows or PARTITION_ROWS)
    is_large = source.rows > MOST_ROWS_READ_WHOLE or max(source.size, on_disk) > MOST_BYTES_READ_WHOLE
    names = [display_name(one) if is_location(one) else "the data frame" for one in as_list(data)]
    name = ", ".join(names[:3]) + ("…" if len(names) > 3 else "")
    return replace(source, name=name) if source.rows and (partitioned or is_large) else None


def _ask_each(question: Callable[[Any], T], files: Sequence[Any]) -> list[T]:
    """Several at a time, since an object store is slow to answer."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(question, files))


def _is_small_file(data: Any) -> bool:
    path = local_path(data) if is_location(data) else None
    return bool(path and path.is_file() and path.stat().st_size <= MOST_BYTES_READ_WHOLE)


def _cut(exports: list[_Export], request: Request, runner: Runner, most_rows: int) -> Source:
    spool, frames = TemporaryDirectory(prefix="labelweave-"), list[Any]()
    found = [
        (number, *origin)
        for number, export in enumerate(exports)
        for origin in _origins(export, request, frames, Path(spool.name) / str(number))
    ]
    is_sent = not workers_reach([origin.version for _, origin, _ in found], runner)

    def start_counting(origin: Origin) -> Any:
        if is_sent and origin.version:
            return runner.submit("count rows", tuple, _measure(origin, request))
        frame = runner.compute(frames[origin.number]) if isinstance(origin, FramePart) else None
        return runner.submit("count rows", _measure, origin, request, frame, detail=origin.name, seconds=0.1)

    counts = runner.paced(start_counting(origin) for _, origin, size in found if size is None)
    pieces, start = [], 0
    for export, origin, known in found:
        rows, size = known or next(counts).result()
        most = min(most_rows, int(PARTITION_BYTES * rows / max(size, 1)))
        runs = blocks(rows, most) if rows else []
        pieces += [Piece(origin, range(run.start, run.stop), size / rows, start, export) for run in runs]
        start += rows
    return Source("", request, list(_grouped(pieces, most_rows)), is_sent, frames, spool)


def _origins(
    export: _Export, request: Request, frames: list[Any], spool: Path
) -> Iterator[tuple[Origin, tuple[int, int] | None]]:
    """Each origin, with its rows and bytes if those are known without reading it."""
    if export.kind == "parquet":
        row_groups = _ask_each(ParquetFile.row_groups, export.files)
        for file, version, groups in zip(export.files, export.versions, row_groups, strict=True):
            start = 0
            for number, (rows, size) in enumerate(groups):
                yield RowGroup(file.name, version, file, number, start), (rows, size)
                start += rows
    elif export.kind == "file":
        yield WholeFile(display_name(export.data), export.versions[0], absolute(export.data)), None
    elif export.kind == "dask":
        for number, part in enumerate(export.data.to_delayed()):
            frames.append(part)
            yield FramePart(f"partition {number} of the data frame", len(frames) - 1), None
    else:
        for number, table in enumerate(read_tables(export.data, request)):
            path = spool.with_suffix(f".{number}")
            path.write_bytes(pickle.dumps(table.take(np.arange(len(table)))))
            yield SpooledBlock(table.source, FileVersion.of(path)), (len(table), table.size_in_bytes())


@without_checkpoint
def _measure(origin: Origin, request: Request, frame: Any = None) -> tuple[int, int]:
    sizes = [(len(table), table.size_in_bytes()) for table in origin_tables(origin, request, frame)]
    return sum(rows for rows, _ in sizes), sum(size for _, size in sizes)


def _grouped(pieces: list[Piece], most_rows: int) -> Iterator[Partition]:
    """Neighbouring pieces, as many as a partition holds."""
    partition: list[Piece] = []
    rows = size = 0.0
    for piece in pieces:
        rows, size = rows + len(piece.rows), size + piece.size
        if partition and (rows > most_rows or size > PARTITION_BYTES):
            yield partition
            partition, rows, size = [], len(piece.rows), piece.size
        partition.append(piece)
    if partition:
        yield partition
