"""The files that a list of names and globs stands for."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from labelweave.data.io.databases.address import is_database
from labelweave.data.io.files import MissingFile, display_name, exists, filesystem, is_url, local_path
from labelweave.data.schema.names import natural_order

# Hidden files, and those that a spreadsheet keeps beside an open workbook.
_HIDDEN_PREFIXES = (".", "~$")


def as_list(sources: Any) -> list[Any]:
    return list(sources) if isinstance(sources, (list, tuple)) else [] if sources is None else [sources]


def expand(sources: Any, may_match_nothing: bool = False) -> list[Any]:
    """The sources in order, with each glob replaced by its files, in the order of their names."""
    found: list[Any] = []
    for source in as_list(sources):
        matches = _matches(os.fspath(source)) if is_glob(source) else [source]
        if not matches and not may_match_nothing:
            raise MissingFile(f"There is no file like {display_name(source)}. Check its name and folder.")
        found += matches
    return found


def is_glob(source: Any) -> bool:
    if not isinstance(source, (str, os.PathLike)):
        return False
    text = os.fspath(source)
    if local_path(text) is None:
        has_marks = "*" in text and "?" not in text and not (text.startswith("http") or is_database(text))
    else:
        has_marks = any(mark in text for mark in "*?[")
    return has_marks and not exists(text)


def _matches(pattern: str) -> list[str]:
    system, inner = filesystem(pattern)
    paths = [p for p in system.glob(inner) if not PurePosixPath(p).name.startswith(_HIDDEN_PREFIXES)]
    if is_url(pattern):
        paths = [system.unstrip_protocol(path) for path in paths]
    elif not Path(pattern).expanduser().is_absolute():
        paths = [os.path.relpath(path) for path in paths]
    return sorted(paths, key=natural_order)
