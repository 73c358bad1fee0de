"""Telling a folder that is one table from a folder of separate files."""

from pathlib import PurePosixPath
from typing import Any

from labelweave.data.io.files import Location, filesystem, is_folder

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq", "")
_JOB_MARKERS = {"_SUCCESS", "_metadata", "_common_metadata", "_spark_metadata"}


def is_table_folder(location: Location) -> bool:
    """Whether a folder is a Delta, Iceberg or Hudi table, is partitioned, or has one job's Parquet parts."""
    if not is_folder(location):
        return False
    system, root = filesystem(location)
    listed = [entry for entry in system.ls(root, detail=True) if entry["name"].rstrip("/") != root]
    entries = {PurePosixPath(entry["name"]): entry["type"] for entry in listed}
    if any("=" in path.name and kind == "directory" for path, kind in entries.items()):
        return True
    shown = [path for path in entries if not path.name.startswith((".", "_"))]
    has_parts = any(path.suffix.lower() in PARQUET_SUFFIXES for path in shown)
    is_one_job = has_parts and any(path.name in _JOB_MARKERS for path in entries)
    return is_one_job or table_format(system, root) is not None


def is_folder_marker(system: Any, path: str) -> bool:
    """Whether an object only stands for a folder, as consoles and Hadoop leave them in object stores."""
    if path.endswith(("/", "_$folder$")):
        return True
    return not PurePosixPath(path).suffix and not system.size(path)


def table_format(system: Any, folder: str) -> str | None:
    """The format's name, if the folder has a log that says which of its files hold the current rows."""
    if system.exists(f"{folder}/_delta_log"):
        return "Delta"
    if system.exists(f"{folder}/.hoodie"):
        return "Hudi"
    metadata = system.ls(f"{folder}/metadata", detail=False) if system.isdir(f"{folder}/metadata") else []
    return "Iceberg" if any(".metadata.json" in PurePosixPath(path).name for path in metadata) else None
