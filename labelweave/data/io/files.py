"""Paths and URLs: finding them, and writing to them without ever leaving half a file."""

import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias
from uuid import uuid4

from labelweave.core.errors import UserError
from labelweave.data.io.databases.address import Address, is_database
from labelweave.data.io.partial_files import ABANDONED_SECONDS, replacing
from labelweave.data.io.urls import without_secrets

Location: TypeAlias = str | os.PathLike[str]

# A download may take any time, as long as it never stands still for this long.
STALLED_SECONDS = 300


class MissingFile(UserError):
    """An input file does not exist."""


@dataclass(frozen=True)
class _Download:
    """A URL with a local copy. Messages show the URL, and reading uses the copy."""

    url: str
    copy: Path

    def __fspath__(self) -> str:
        return self.url


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def local_path(location: Location) -> Path | None:
    """The path on this machine, or None for a remote URL."""
    text = os.fspath(location).removeprefix("file://")
    return None if is_url(text) else Path(text).expanduser()


def absolute(location: Location) -> str:
    path = local_path(location)
    return os.fspath(location) if path is None else str(path.absolute())


def display_name(location: Location) -> str:
    """The location without a URL's password or query, which may hold a token."""
    return without_secrets(os.fspath(location))


def filesystem(location: Location) -> tuple[Any, str]:
    """The fsspec file system of a location, and its path there."""
    import fsspec

    if is_database(location):
        raise UserError(
            f"{display_name(location)} is a database, which can hold only data and predictions. Name a file."
        )
    try:
        return fsspec.core.url_to_fs(absolute(location), **(_web_settings() if is_web(location) else {}))
    except (ImportError, ValueError) as error:
        raise UserError(f"Cannot reach {display_name(location)}: {error}") from error


def _web_settings() -> dict[str, Any]:
    """By default, aiohttp ignores the proxy variables and allows five minutes for a whole download."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(total=None, sock_connect=30, sock_read=STALLED_SECONDS)
    return {"client_kwargs": {"trust_env": True, "timeout": timeout}}


def require_database(url: str) -> None:
    """Refuses a database's URL that is malformed, or whose SQLite file is missing."""
    if (file := Address.of(url).file) and not file.is_file():
        raise MissingFile(f"There is no database file {file.absolute()}. Check its name and folder.")


def exists(location: Location) -> bool:
    if path := local_path(location):
        return path.exists()
    system, inner = filesystem(location)
    return bool(system.exists(inner))


def is_folder(location: Location) -> bool:
    if path := local_path(location):
        return path.is_dir()
    if is_database(location):
        return False
    system, inner = filesystem(location)
    # Over HTTP, fsspec calls anything that answers a folder.
    return not is_web(location) and bool(system.isdir(inner))


@contextmanager
def downloaded(location: Location) -> Iterator[Location]:
    """Downloads a web URL to a temporary file, as readers seek and reread. Other locations pass through."""
    if not is_web(location):
        yield location
        return
    system, url = filesystem(location)
    with tempfile.TemporaryDirectory(prefix="labelweave-") as folder:
        copy = Path(folder) / "download"
        try:
            system.get_file(url, str(copy))
        except Exception as error:  # The HTTP client's errors share no base with Python's.
            cause = getattr(error, "status", None) or type(error).__name__
            raise UserError(f"Cannot download {display_name(location)} ({cause}).") from error
        yield _Download(url, copy)


def open_binary(location: Location) -> IO[bytes]:
    name = display_name(location)
    try:
        if path := location.copy if isinstance(location, _Download) else local_path(location):
            return path.open("rb")
        system, inner = filesystem(location)
        return system.open(inner, "rb")
    except FileNotFoundError:
        raise MissingFile(f"There is no file {name}.") from None
    except OSError as error:
        raise UserError(f"Cannot read {name}: {_cause(error)}.") from error


def check_output(out: Location, *inputs: Any) -> None:
    """Refuses an output file that would replace an input or a folder, or join a folder of inputs."""
    if is_database(out):
        raise UserError(f"Only `predict` writes to a database such as {display_name(out)}. Name a file.")
    for source in inputs:
        if isinstance(source, (str, os.PathLike)) and _overlaps(out, source):
            raise UserError(
                f"Writing {display_name(out)} would change the input {display_name(source)}. "
                "Choose another --out."
            )
    if is_folder(out):
        raise UserError(f"{display_name(out)} is a folder. Give --out the name of a file.")
    if path := local_path(out):
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise UserError(f"Cannot write {path}: {parent} is not a folder that you may write to.")


@contextmanager
def atomic_path(location: Location, mode_of: Location | None = None) -> Iterator[Path]:
    """A temporary path to write. It takes the place of `location` only if the block succeeds.

    The file gets the permissions of `mode_of`, or else keeps those of the file that it replaces.
    """
    path = local_path(location)
    try:
        with _uploading(location) if path is None else _renaming(path.resolve(), mode_of) as temporary:
            yield temporary
    except OSError as error:
        # A lost connection to the cluster is an OSError too, and no fault of this path.
        if path is not None and (error.errno is None or isinstance(error, (ConnectionError, TimeoutError))):
            raise
        raise UserError(f"Cannot write {display_name(location)}: {_cause(error)}.") from error


@contextmanager
def _renaming(path: Path, mode_of: Location | None) -> Iterator[Path]:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not an ordinary file. Give --out the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        for example in (path, None if mode_of is None else local_path(mode_of)):
            if example and example.exists():
                shutil.copymode(example, temporary)


@contextmanager
def _uploading(url: Location) -> Iterator[Path]:
    system, inner = filesystem(url)
    with tempfile.TemporaryDirectory(prefix="labelweave-") as folder:
        temporary = Path(folder) / f"upload{Path(inner).suffix}"
        yield temporary
        # Not every file system shows an upload only once it is complete.
        partial = f"{inner}.{uuid4().hex[:12]}.partial"
        _clear_abandoned_uploads(system, inner)
        system.put_file(str(temporary), partial)
        _move(system, partial, inner)


def _move(system: Any, source: str, target: str) -> None:
    from fsspec import AbstractFileSystem

    if type(system).mv is not AbstractFileSystem.mv:
        system.mv(source, target)
        return
    # The inherited `mv` takes a name such as `a[1].csv` for a pattern.
    system.cp_file(source, target)
    system.rm_file(source)


def _clear_abandoned_uploads(system: Any, path: str) -> None:
    with suppress(Exception):  # A store may allow neither listing nor removing, and each has its own errors.
        for partial in system.glob(f"{glob.escape(path)}.{'?' * 12}.partial"):
            if system.modified(partial).timestamp() < time.time() - ABANDONED_SECONDS:
                system.rm_file(partial)


def is_web(location: Location) -> bool:
    return os.fspath(location).startswith(("http://", "https://"))


def _overlaps(out: Location, source: Location) -> bool:
    target = local_path(out)
    original = Address.of(str(source)).file if is_database(source) else local_path(source)
    if target and original:
        if target.exists() and original.exists() and target.samefile(original):
            return True
        return target.resolve().is_relative_to(original.resolve())
    return f"{display_name(out)}/".startswith(display_name(source).rstrip("/") + "/")


def _cause(error: OSError) -> str:
    return (error.strerror or type(error).__name__).lower()
