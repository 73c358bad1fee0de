"""Parquet: one file, or a folder of them, whose `name=value` subfolders become columns."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from labelweave.core.errors import UserError
from labelweave.data import limits
from labelweave.data.files import Location, display_name, filesystem, is_folder, open_binary
from labelweave.data.formats.frame import from_arrow
from labelweave.data.names import listing, natural_order
from labelweave.data.table import BLOCK_CHARACTERS, Request, Table

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read(location: Location, request: Request) -> Iterator[Table]:
    source = display_name(location)
    names: list[str] = []
    start = 0
    for part, partition in _parts(location):
        for rows in _batches(part, request.rows):
            for name, value in partition.items():
                if name not in rows.column_names:
                    rows = rows.append_column(
                        name, pa.repeat("" if value == _NO_PARTITION else value, len(rows))
                    )
            names = names or rows.column_names
            if differing := set(names) ^ set(rows.column_names):
                raise UserError(
                    f"{display_name(part)} differs from the files before it in {listing(differing)}."
                )
            yield from_arrow(rows if rows.column_names == names else rows.select(names), source, start)
            start += len(rows)


def _parts(location: Location) -> list[tuple[Location, dict[str, str]]]:
    if not is_folder(location):
        return [(location, {})]
    system, root = filesystem(location)
    parts: list[tuple[Location, dict[str, str]]] = []
    for path in sorted(system.find(root), key=natural_order):
        inner = PurePosixPath(path).relative_to(root)
        is_hidden = any(name.startswith((".", "_")) for name in inner.parts)
        if not is_hidden and inner.suffix.lower() in (".parquet", ".pq", ".parq", ""):
            pairs = (unquote(folder).partition("=") for folder in inner.parent.parts if "=" in folder)
            parts.append((f"{str(location).rstrip('/')}/{inner}", {name: value for name, _, value in pairs}))
    if not parts:
        raise UserError(f"{display_name(location)} is a folder with no Parquet files. Name a file in it.")
    return parts


def _batches(location: Location, most_rows: int) -> Iterator[pa.Table]:
    with open_binary(location) as stream:
        try:
            # With a buffer, a large row group is read piece by piece.
            file = parquet.ParquetFile(stream, buffer_size=limits.MEGABYTE // 4, pre_buffer=False)
            groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
            row_bytes = max((group.total_byte_size / max(1, group.num_rows) for group in groups), default=1)
            rows = max(1, min(most_rows, int(4 * BLOCK_CHARACTERS / max(1, row_bytes))))
            if not file.metadata.num_rows:
                yield file.schema_arrow.empty_table()
                return
            for batch in file.iter_batches(rows, use_threads=False):
                batch.validate(full=True)
                yield pa.table(batch)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise UserError(
                f"{display_name(location)} is cut short, damaged, or not Parquet: {error}"
            ) from error
