"""Results of finished tasks on the job's disk, so that a rerun computes only what is missing.

diskcache and `joblib.Memory` keep no checksum: given a damaged file, both return a wrong array.
"""

import logging
import os
import pickle
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from labelweave.core.errors import UserError
from labelweave.tasks.processes.home import NoHome, private_file, private_folder

LEAST_SECONDS = 0.05
# Writing is some fifty times faster than this, so a checkpoint costs a few percent of its work at most.
MOST_BYTES_PER_SECOND = 20e6
KEPT_SECONDS = 14 * 24 * 3600
# Checkpoints must not be what fills the disk that the job's output needs.
LEAST_FREE_BYTES = 500e6
MISSING: Any = object()

log = logging.getLogger("labelweave")


class Checkpoints:
    """A folder of checksummed pickles, limited in size. The least recently used are deleted first.

    Only the user can write to the folder, which is what makes its pickles safe to load.
    """

    def __init__(self, folder: Path, most_bytes: float, reuse: bool = True) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._reuse = reuse
        self._lock = Lock()
        self._warned = False
        self._used = self._prune(most_bytes)

    @classmethod
    def open(cls, reuse: bool = True) -> "Checkpoints | None":
        """The user's checkpoints, or None if they are turned off or have nowhere to go."""
        setting = os.environ.get("LABELWEAVE_CHECKPOINT_GB") or "2"
        try:
            most_bytes = float(setting) * 1e9
        except ValueError:
            raise UserError(f"LABELWEAVE_CHECKPOINT_GB must be a number, not {setting!r}.") from None
        try:
            return cls(private_folder("checkpoints"), most_bytes, reuse) if most_bytes > 0 else None
        except (NoHome, OSError):
            log.info("Running without checkpoints, since labelweave's home cannot be written.")
            return None

    def worth_keeping(self, seconds: float, size: float) -> bool:
        return seconds >= LEAST_SECONDS and size <= min(seconds * MOST_BYTES_PER_SECOND, self._most_bytes / 4)

    def load(self, key: str) -> Any:
        """The result, or `MISSING` if there is none or it is damaged."""
        if not self._reuse:
            return MISSING
        path = self._folder / key
        try:
            content = memoryview(path.read_bytes())
            os.utime(path)
        except OSError:
            return MISSING
        intact = len(content) > 4 and content[:4] == _checksum(content[4:])
        return pickle.loads(content[4:]) if intact else MISSING

    def save(self, key: str, value: Any, seconds: float) -> None:
        """Keeps a result that took `seconds`, if it is worth keeping. A failure to write only warns."""
        if not self.worth_keeping(seconds, 0):
            return
        parts = _BoundedBuffer(min(seconds * MOST_BYTES_PER_SECOND, self._most_bytes / 4))
        try:
            pickle.dump(value, parts, protocol=5)
        except (OverflowError, pickle.PicklingError, TypeError, AttributeError):
            return
        try:
            if shutil.disk_usage(self._folder).free < parts.size + LEAST_FREE_BYTES:
                raise OSError(f"the disk of {self._folder} is nearly full")
            self._make_room(parts.size + 4)
            content = b"".join(parts.parts)
            with private_file(self._folder / key) as file:
                file.write(_checksum(content))
                file.write(content)
        except OSError as error:
            if not self._warned:
                self._warned = True
                log.warning("Could not write a checkpoint: %s", error)

    def _make_room(self, size: int) -> None:
        with self._lock:
            if self._used + size > self._most_bytes:
                self._used = self._prune(0.75 * self._most_bytes)
            self._used += size

    def _prune(self, most_bytes: float) -> int:
        files = []
        for entry in filter(os.DirEntry.is_file, os.scandir(self._folder)):
            with suppress(FileNotFoundError):  # Another run may be pruning too.
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        used = sum(size for _, size, _ in files)
        for last_use, size, path in sorted(files):
            if used <= most_bytes and last_use > time.time() - KEPT_SECONDS:
                break
            Path(path).unlink(missing_ok=True)
            used -= size
        return used


class _BoundedBuffer:
    """Collects a pickle without copying its arrays, and gives up as soon as it is too large."""

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes
        self.parts: list[Any] = []
        self.size = 0

    def write(self, data: Any) -> None:
        part = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        self.size += len(part)
        if self.size > self._most_bytes:
            raise OverflowError
        self.parts.append(part)


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(4)
