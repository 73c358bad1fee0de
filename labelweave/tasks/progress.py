"""Counting a job's tasks, and showing the count on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from threading import Condition, Event, Thread

from labelweave.core.runner import Task

SECONDS_BETWEEN_LINES = 15


class TaskProgress:
    """Counts of a job's planned, finished and reused tasks. The total grows as the job runs."""

    def __init__(self) -> None:
        self.planned = 0
        self.finished = 0
        self.reused = 0
        self._open: dict[int, str] = {}
        self._lock = Condition()

    def plan(self, task: Task) -> int:
        with self._lock:
            self.planned += 1
            self._open[self.planned] = task.name
            return self.planned

    def finish(self, number: int, reused: bool = False) -> None:
        with self._lock:
            self.finished += 1
            self.reused += reused
            del self._open[number]
            self._lock.notify_all()

    def wait(self, seconds: float) -> bool:
        """Whether all tasks have finished, after waiting up to `seconds` for that."""
        with self._lock:
            return self._lock.wait_for(lambda: not self._open, seconds)

    def __str__(self) -> str:
        with self._lock:
            oldest = next(iter(self._open.values()), None)
            count = f"{self.finished} of {self.planned} tasks done" if self.planned else "working"
        return f"{count} · {oldest}" if oldest else count


def show_progress(title: str, progress: TaskProgress) -> AbstractContextManager[None]:
    """A live line on a terminal. In a log, a plain line now and then."""
    return (_live_line if sys.stderr.isatty() else _plain_lines)(title, progress)


@contextmanager
def _live_line(title: str, progress: TaskProgress) -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description} · {task.fields[progress]}", markup=False),
    )
    console = Console(file=sys.stderr)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=5
    ) as line:
        line.add_task(title, total=None, progress=progress)
        yield


@contextmanager
def _plain_lines(title: str, progress: TaskProgress) -> Iterator[None]:
    stop = Event()

    def report() -> None:
        while not stop.wait(SECONDS_BETWEEN_LINES):
            print(f"{title} · {progress}", file=sys.stderr)

    Thread(target=report, daemon=True, name="labelweave-progress").start()
    try:
        yield
    finally:
        stop.set()


class StderrHandler(logging.Handler):
    """Looks up standard error for each message, since the live line replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)
