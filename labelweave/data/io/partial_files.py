"""Files on this machine that appear whole or not at all, and the clearing of what killed runs left.

A file is written inside a hidden folder beside its destination. Only its owner can enter that folder,
and the writer holds a lock there, which the system releases however the process ends.
"""

import os
import re
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

# Where no lock can tell whether the writer lives, a partial file must lie untouched for this long.
ABANDONED_SECONDS = 24 * 3600
# A shared disk need not show one machine's locks to another.
_MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(r"\.[0-9a-f]{12}(-(?P<machine>[0-9a-f]{8}))?\.partial(\.[^.]*)?")
_NO_LOCK = (OSError, NotImplementedError)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file to write, which takes the place of `path` if the block succeeds."""
    clear_abandoned(path.parent)
    folder = path.with_name(f".{uuid4().hex[:12]}-{_MACHINE}.partial")
    folder.mkdir(mode=0o700)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(*_NO_LOCK):
            stack.enter_context(FileLock(folder / "lock", timeout=0))
        temporary = folder / f"content{path.suffix}"
        temporary.touch()
        yield temporary
        temporary.replace(path)


def clear_abandoned(folder: Path) -> None:
    """Removes the partial files in `folder` that nobody is writing any more."""
    with suppress(OSError):
        for found in filter(None, map(_PARTIAL.fullmatch, os.listdir(folder))):  # noqa: PTH208
            with suppress(*_NO_LOCK):
                _clear(folder / found[0], is_from_here=found["machine"] == _MACHINE)


def _clear(partial: Path, is_from_here: bool) -> None:
    if not partial.is_dir():
        if _lies_untouched(partial):
            partial.unlink()
        return
    contents = list(partial.glob("content*"))
    # With no content yet, the writer may be just about to take its lock.
    if not partial.is_symlink() and ((is_from_here and contents) or _lies_untouched(partial, *contents)):
        with FileLock(partial / "lock", timeout=0):
            pass
        shutil.rmtree(partial)


def _lies_untouched(*paths: Path) -> bool:
    return all(path.stat().st_mtime < time.time() - ABANDONED_SECONDS for path in paths)
