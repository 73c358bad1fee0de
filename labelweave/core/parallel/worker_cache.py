"""A value that each worker process computes once and keeps, for `Runner.on_each_worker`."""

import operator
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any


class WorkerCache:
    """Holds the last result of `function`. It is pickled empty, so each process fills its own copy."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._lock = Lock()
        self._held: tuple[Sequence[Any], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerCache, (self.function,)

    def value(self, arguments: Sequence[Any]) -> Any:
        with self._lock:
            # A runner that reuses the results of equal tasks may return this cache for other arguments.
            held = self._held
            if (
                held is None
                or len(held[0]) != len(arguments)
                or any(map(operator.is_not, held[0], arguments))
            ):
                self._held = held = arguments, self.function(*arguments)
            return held[1]
