"""Keeps two runs on one machine from updating the same model or folder at once."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from labelweave.data.io.files import display_name, local_path
from labelweave.flows.inputs.reading import log
from labelweave.tasks.processes.home import lock_folder


def identity(location: str | Path) -> str:
    """The same for every way of writing one path or URL."""
    path = local_path(location)
    return display_name(location).rstrip("/") if path is None else str(path.resolve())


@contextmanager
def exclusively(target: str | Path) -> Iterator[None]:
    name = hashlib.sha256(identity(target).encode()).hexdigest()[:32]
    with ExitStack() as stack:
        try:
            lock = FileLock(lock_folder() / f"{name}.lock")
            stack.enter_context(_acquired(lock, target))
        except OSError:
            log.warning("There is no folder for locks. Let no other run update %s now.", display_name(target))
        yield


def _acquired(lock: FileLock, target: str | Path) -> AbstractContextManager[Any]:
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another run that is updating %s.", display_name(target))
        return lock.acquire()
