"""A job's own account of the work ahead, from which its share done is shown. It never changes a result.

The job is a `Part`, which code that knows what comes next may `divide`. Each task counts towards the part
that is current where it is submitted. Outside a job that keeps an outline, nothing here has any effect.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
# A part that is still running is taken to have at least this share of its work to come.
RESERVE = 0.05

_current: ContextVar["Part | None"] = ContextVar("part", default=None)


@dataclass(eq=False)
class Part:
    """Some work, with the estimated seconds of its tasks: as foreseen, as submitted, and as finished."""

    expected: float = 0.0
    planned: float = 0.0
    done: float = 0.0
    ended: bool = False
    # The share done, where the work tells it, as a stream does by its place in a file.
    reached: float | None = None
    parts: list["Part"] = field(default_factory=list)

    @property
    def size(self) -> float:
        return max(self.expected, self.planned)

    def share_done(self) -> float | None:
        """None if nothing is known of the work ahead."""
        if self.ended:
            return 1.0
        if total := sum(part.size for part in self.parts):
            return sum(part.size * (part.share_done() or 0.0) for part in self.parts) / total
        if self.reached is not None or not self.expected:
            return self.reached
        return self.done / max(self.expected, self.planned / (1 - RESERVE))

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work` as the whole of this part."""
        try:
            with inside(self):
                return work(*arguments)
        finally:
            self.ended = True


def current_part() -> Part | None:
    return _current.get()


@contextmanager
def inside(part: Part | None) -> Iterator[None]:
    token = _current.set(part)
    try:
        yield
    finally:
        _current.reset(token)


def divide(seconds: Sequence[float], rest: float = 0.0) -> list[Part]:
    """Parts of the current part, expected to take `seconds`. What follows them is expected to take `rest`."""
    parts = [Part(float(each)) for each in seconds]
    if (whole := _current.get()) is not None and not whole.parts:
        whole.parts = [*parts, Part(rest)]
        _current.set(whole.parts[-1])
    return parts


def reach(share: float | None) -> None:
    """Tells how much of the current part is done."""
    if (part := _current.get()) is not None:
        part.reached = share
