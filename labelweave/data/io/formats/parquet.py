"""Parquet: one file, or a folder of them, whose `name=value` subfolders become columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from labelweave.core.errors import UserError
from labelweave.data.io import limits
from labelweave.data.io.files import Location, display_name, filesystem, is_folder, open_binary
from labelweave.data.io.formats import delta
from labelweave.data.io.formats.folders import PARQUET_SUFFIXES, is_folder_marker, table_format
from labelweave.data.io.formats.frame import from_arrow
from labelweave.data.io.table import BLOCK_CHARACTERS, Request, Table
from labelweave.data.schema.names import listing, natural_order


@dataclass(frozen=True)
class ParquetFile:
    """A file at `path` in an fsspec file system, and the `columns` that its `name=value` folders give it."""

    system: Any
    path: str
    name: str
    columns: dict[str, str | None] = field(default_factory=dict)

    def batches(self, most_rows: int, groups: Sequence[int] | None = None) -> Iterator[pa.Table]:
        for rows in _batches(self._open, self.name, most_rows, groups):
            for name, value in self.columns.items():
                if name not in rows.column_names:
                    rows = rows.append_column(name, pa.repeat(value or "", len(rows)))
            yield rows

    def row_groups(self) -> list[tuple[int, int]]:
        """The rows and the uncompressed bytes of each row group."""
        with _opened(self._open, self.name) as file:
            return _row_groups(file)

    def _open(self) -> Any:
        return self.system.open(self.path, "rb")


def read(location: Location, request: Request) -> Iterator[Table]:
    if not is_folder(location):
        batches = _batches(partial(open_binary, location), display_name(location), request.rows)
    elif table_format(*filesystem(location)) == "Delta":
        batches = delta.current_rows(location, request.rows)
    else:
        batches = _folder_batches(location, request.rows)
    start = 0
    for rows in batches:
        yield from_arrow(rows, display_name(location), start)
        start += len(rows)


def _folder_batches(location: Location, most_rows: int) -> Iterator[pa.Table]:
    names: list[str] = []
    for file in files_of(location):
        for rows in file.batches(most_rows):
            names = names or rows.column_names
            if differing := set(names) ^ set(rows.column_names):
                raise UserError(f"{file.name} differs from the files before it in {listing(differing)}.")
            yield rows if rows.column_names == names else rows.select(names)


def files_of(location: Location) -> Iterator[ParquetFile]:
    """The files of a folder, in natural order."""
    from pyarrow import dataset

    system, root = filesystem(location)
    # With a schema given, Arrow opens no file while it lists them.
    discover = partial(dataset.dataset, schema=pa.schema([]), filesystem=system, format="parquet")
    listed = [path for path in discover(root).files if not is_folder_marker(system, path)]
    found = (PurePosixPath(path).relative_to(root) for path in sorted(listed, key=natural_order))
    files = [file for file in found if file.suffix.lower() in PARQUET_SUFFIXES]
    _refuse_logged_tables(display_name(location), system, PurePosixPath(root), files)
    if not files:
        raise UserError(f"{display_name(location)} is a folder with no Parquet files. Name a file in it.")
    keys = [unquote(name.partition("=")[0]) for file in files for name in file.parent.parts if "=" in name]
    # As text, so that the code 007 keeps its zeros.
    schema = pa.schema(dict.fromkeys(keys, pa.string()))
    paths, hive = [str(root / file) for file in files], dataset.HivePartitioning(schema)
    parts = discover(paths, schema=schema, partitioning=hive, partition_base_dir=root)
    for file, fragment in zip(files, parts.get_fragments(), strict=True):
        values = dataset.get_partition_keys(fragment.partition_expression)
        source = f"{display_name(location).rstrip('/')}/{file}"
        columns = {key: values[key] for key in schema.names if key in values}
        yield ParquetFile(system, str(root / file), source, columns)


def _refuse_logged_tables(source: str, system: Any, root: PurePosixPath, files: list[PurePosixPath]) -> None:
    """Refuses a folder that is, holds, or is a part of a table whose log says which files count."""
    folders = {root, *(root / above for file in files for above in file.parents if "=" not in above.name)}
    while "=" in root.name or root.name == "data":
        root = root.parent
        folders.add(root)
    for folder in sorted(folders):
        if kind := table_format(system, str(folder)):
            remedy = (
                "Name that table's own folder" if kind == "Delta" else "Export its current rows as Parquet"
            )
            raise UserError(
                f"{source} has files of the {kind} table {folder.name!r}, "
                f"which also hold deleted and outdated rows. {remedy}."
            )


def _batches(
    open_file: Callable[[], Any], source: str, most_rows: int, groups: Sequence[int] | None = None
) -> Iterator[pa.Table]:
    """The rows of one file. Arrow's scanner would read a whole row group ahead of its caller."""
    with _opened(open_file, source) as file:
        row_bytes = max((size / max(1, rows) for rows, size in _row_groups(file)), default=1)
        rows = max(1, min(most_rows, int(4 * BLOCK_CHARACTERS / max(1, row_bytes))))
        if not file.metadata.num_rows:
            yield file.schema_arrow.empty_table()
            return
        for batch in file.iter_batches(rows, groups, use_threads=False):
            batch.validate(full=True)
            yield pa.table(batch)


@contextmanager
def _opened(open_file: Callable[[], Any], source: str) -> Iterator[parquet.ParquetFile]:
    try:
        with open_file() as stream:
            # With a buffer, a large row group is read piece by piece.
            yield parquet.ParquetFile(stream, buffer_size=limits.MEGABYTE // 4, pre_buffer=False)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(f"{source} is cut short, damaged, or not Parquet: {error}") from error


def _row_groups(file: parquet.ParquetFile) -> list[tuple[int, int]]:
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    return [(group.num_rows, group.total_byte_size) for group in groups]
