"""Keeps the model of a file loaded, and switches when the file is replaced by a good one."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from labelweave.core.errors import UserError
from labelweave.data.io.files import Location, display_name, local_path
from labelweave.data.model_file import load_model
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.names import listing, locate
from labelweave.service.served_model import ServedModel

log = logging.getLogger("labelweave")
_POLL_SECONDS = 1.0


class ModelWatcher:
    """`current` is always a warm model. A batch that has begun finishes on the one that it began with.

    Attributes
    ----------
    loaded_at : float
        When `current` was loaded, in seconds since 1970.
    is_stale : bool
        Whether the file now holds something that could not be served.
    """

    def __init__(self, location: Location, trust: Collection[str] = ()) -> None:
        self._location, self._trust = location, trust
        self._seen = self._signature()
        self.current = self._load()
        self.loaded_at, self.is_stale = time.time(), False

    def check(self) -> None:
        """Loads the file if it has changed since the last look."""
        signature = self._signature()
        if signature == self._seen:
            return
        self._seen, name = signature, display_name(self._location)
        try:
            candidate = self._load()
            self._check_columns(candidate)
        except Exception as error:
            self.is_stale = True
            log.warning("Keeping the old model, since %s cannot be served: %s", name, error)
        else:
            self.current, self.loaded_at, self.is_stale = candidate, time.time(), False
            log.info("Switched to the new %s.", name)

    @contextmanager
    def watching(self) -> Iterator[None]:
        stopped = Event()

        def watch() -> None:
            while not stopped.wait(_POLL_SECONDS):
                self.check()

        Thread(target=watch, name="labelweave-watch", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def _load(self) -> ServedModel:
        served = ServedModel(load_model(self._location, self._trust))
        served.warm_up()
        return served

    def _check_columns(self, candidate: ServedModel) -> None:
        old, new = (served.model.layout.named(*FEATURE_KINDS) for served in (self.current, candidate))
        if added := [name for name, position in zip(new, locate(new, old), strict=True) if position is None]:
            raise UserError(
                f"it needs {listing(added)}, which callers may not send yet. Restart the server when they do."
            )

    def _signature(self) -> tuple[int, ...] | None:
        """What changes when the file does. It is None for a missing file, and for a URL."""
        if path := local_path(self._location):
            with suppress(OSError):
                status = path.stat()
                return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None
