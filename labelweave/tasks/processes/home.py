"""Where labelweave keeps its state, in files that only their owner can read."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_state_path

from labelweave.data.io.partial_files import replacing
from labelweave.tasks.errors import EngineError


class NoHome(EngineError):
    """labelweave has no folder that it may write its state to."""


def private_folder(*parts: str) -> Path:
    """A folder under `LABELWEAVE_HOME`, made if it is missing."""
    home = os.environ.get("LABELWEAVE_HOME") or user_state_path("labelweave")
    try:
        return _make_private(Path(home).expanduser().absolute(), *parts)
    except (OSError, RuntimeError) as error:  # The latter is for a user who has no home at all.
        raise NoHome(
            f"Cannot write to {home}, where labelweave keeps its state. Set LABELWEAVE_HOME to a folder "
            "of your own, or run the job with --direct, which needs none."
        ) from error


def lock_folder() -> Path:
    """In the home or, if that cannot be written, among this user's temporary files."""
    try:
        return private_folder("locks")
    except NoHome:
        user = os.getuid() if hasattr(os, "getuid") else "locks"
        folder = Path(tempfile.gettempdir()) / f"labelweave-{user}"
        if folder.is_symlink():
            raise PermissionError(errno.EACCES, "It is a link", str(folder)) from None
        return _make_private(folder.parent, folder.name)


def _make_private(folder: Path, *parts: str) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for part in parts:
        folder /= part
        folder.mkdir(mode=0o700, exist_ok=True)
        folder.chmod(0o700)  # This also fails if someone else made the folder.
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    return folder


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which appears at `path` whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        temporary.chmod(0o600)
        yield file
