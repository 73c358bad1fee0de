"""What a folder holds to be predicted: separate files, or one table that is spread over subfolders."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from labelweave.data.io.files import absolute, filesystem, open_binary
from labelweave.data.io.formats.folders import PARQUET_SUFFIXES, is_table_folder
from labelweave.flows.batch.locks import identity
from labelweave.flows.inputs.reading import paths_among
from labelweave.report.files import inside

_UNFINISHED_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", "~")
_HIDDEN_PREFIXES = (".", "_", "~$")


@dataclass(frozen=True)
class InboxFile:
    name: str
    url: str

    def state(self) -> str | None:
        """Size and time of change, or the store's version tag: cheap, and different after any write.

        A file that is empty or gone has none.
        """
        files, path = filesystem(self.url)
        files.invalidate_cache()
        try:
            return self._state(files, path)
        except FileNotFoundError:
            return None

    def size(self) -> int:
        """In bytes, or 0 if it is gone."""
        files, path = filesystem(self.url)
        try:
            return int(files.du(path))
        except FileNotFoundError:
            return 0

    def _state(self, files: Any, path: str) -> str | None:
        return str(files.ukey(path)) if files.size(path) else None

    @cached_property
    def digest(self) -> str:
        with open_binary(self.url) as content:
            return hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]


class InboxTable(InboxFile):
    """A partitioned or Delta folder. It is new whenever any file in it is."""

    def _state(self, files: Any, path: str) -> str:
        versions = [str(files.ukey(part)) for part in sorted(files.find(path))]
        return hashlib.sha256(" ".join(versions).encode()).hexdigest()

    @cached_property
    def digest(self) -> str:
        return str(self.state())


def is_one_table(folder: Any) -> bool:
    """Parquet parts that lie side by side can be predicted one by one, so they do not count."""
    return is_table_folder(folder) and any(name != "_temporary" for name in _names(folder, folders=True))


def files_in(folder: str, model: Any) -> list[InboxFile]:
    """What is to be predicted, which leaves out hidden and unfinished files and those of the `model`."""
    model_files = {
        identity(f"{path}{ending}")
        for path in paths_among(model)
        for ending in ("", ".previous", ".retrain.json")
    }
    files = [InboxFile(name, inside(absolute(folder), name)) for name in _names(folder) if _counts(name)]
    files = [file for file in files if identity(file.url) not in model_files]
    if not is_one_table(folder):
        return files
    beside = [file for file in files if PurePosixPath(file.name).suffix.lower() not in PARQUET_SUFFIXES]
    return [InboxTable(PurePosixPath(identity(folder)).name, absolute(folder)), *beside]


def subfolders_with_files(folder: str, out: str) -> list[str]:
    files, path = filesystem(folder)
    names = filter(_counts, _names(folder, folders=True))
    others = [name for name in names if identity(inside(folder, name)) != identity(out)]
    return [name for name in others if any(found for _, _, found in files.walk(inside(path, name)))]


def _names(folder: Any, folders: bool = False) -> list[str]:
    files, path = filesystem(folder)
    is_wanted = files.isdir if folders else files.isfile
    listed = [found for found in sorted(files.ls(path, detail=False)) if found.rstrip("/") != path]
    return [PurePosixPath(found).name for found in listed if is_wanted(found)]


def _counts(name: str) -> bool:
    return not name.startswith(_HIDDEN_PREFIXES) and not name.lower().endswith(_UNFINISHED_SUFFIXES)
