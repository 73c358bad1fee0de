"""The number of rows of a source that states it, for showing progress."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from labelweave.data.io.files import local_path
from labelweave.data.io.formats import is_location
from labelweave.data.io.formats.folders import PARQUET_SUFFIXES


def stated_rows(source: Any) -> int | None:
    """For a data frame in memory, and for Parquet on this machine. Remote footers would be slow to fetch."""
    if not is_location(source):
        rows = getattr(source, "shape", (None,))[0]
        return rows if isinstance(rows, int) else None
    path = local_path(source)
    if path is None or (path / "_delta_log").exists():
        return None
    from pyarrow import parquet

    with suppress(pa.ArrowException, OSError):  # The reader says what is wrong.
        return sum(parquet.read_metadata(file).num_rows for file in _parquet_files(path)) or None
    return None


def _parquet_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    named = (file for file in path.rglob("*") if file.suffix.lower() in PARQUET_SUFFIXES and file.is_file())
    return [f for f in named if not any(part.startswith((".", "_")) for part in f.relative_to(path).parts)]
