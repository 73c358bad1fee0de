"""A stopwatch that stands still while numba compiles, which a machine does only once."""

import time
from collections.abc import Callable
from threading import get_ident
from typing import Any, Self

from numba.core import event

_COMPILING = "numba:compiler_lock"


class WorkClock(event.Listener):
    """Times the calling thread. Calls `report` with the seconds so far on resuming, and None on pausing."""

    def __init__(self, report: Callable[[float | None], None]) -> None:
        self._report = report
        self._thread = get_ident()
        self._depth = 0
        self._seconds_before_pause = 0.0
        self._since = time.perf_counter()

    def __enter__(self) -> Self:
        event.register(_COMPILING, self)
        self._start()
        return self

    def __exit__(self, *_: Any) -> None:
        event.unregister(_COMPILING, self)
        self._report(None)

    @property
    def seconds(self) -> float:
        return self._seconds_before_pause + time.perf_counter() - self._since

    def on_start(self, _: Any) -> None:
        if get_ident() == self._thread:
            self._depth += 1
            if self._depth == 1:
                self._seconds_before_pause = self.seconds
                self._report(None)

    def on_end(self, _: Any) -> None:
        if get_ident() == self._thread:
            self._depth -= 1
            if self._depth == 0:
                self._start()

    def _start(self) -> None:
        self._since = time.perf_counter()
        self._report(self._seconds_before_pause)
