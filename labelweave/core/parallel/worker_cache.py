"""A place where a process keeps one value that it made for itself."""

import operator
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any


class Shelf:
    """Travels empty, so each process that is sent one fills its own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._lock = Lock()
        self._held: tuple[Sequence[Any], Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self.function,)

    def value(self, arguments: Sequence[Any]) -> Any:
        with self._lock:
            # A runner that does equal work once may hand out this shelf again, for other arguments.
            held = self._held
            if (
                held is None
                or len(held[0]) != len(arguments)
                or any(map(operator.is_not, held[0], arguments))
            ):
                self._held = held = arguments, self.function(*arguments)
            return held[1]
