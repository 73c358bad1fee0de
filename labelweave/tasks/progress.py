"""Counting a job's tasks, and showing its progress on standard error."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from threading import Condition, Event, Thread
from typing import NamedTuple, TypeVar

from labelweave.core.parallel.outline import Part, current_part
from labelweave.core.runner import Task
from labelweave.tasks.forecast import Batch, Branches, Forecast, Step

T = TypeVar("T")
SECONDS_BETWEEN_LINES = 15
# What a task counts for if it has no estimate of its own.
_LEAST_SECONDS = 0.05

_branching = ContextVar("branching", default=False)
_branch: ContextVar[Part | None] = ContextVar("branch", default=None)


class _OpenTask(NamedTuple):
    name: str
    # The seconds that it counts for in its branch or batch, and in its part of the outline.
    seconds: dict[Part, float]


class TaskProgress:
    """Counts of a job's planned, finished and reused tasks, and a forecast of its end."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.planned = 0
        self.finished = 0
        self.reused = 0
        self.paused = False
        self.outline = Part()
        self._open: dict[int, _OpenTask] = {}
        self._lock = Condition()
        self._clock = clock
        self._started: float | None = None
        self._batch = Batch()
        self._outline_step: Step | None = None
        self._batch_step: Step | None = None
        self._branch_step: Step | None = None

    def plan(self, task: Task) -> int:
        with self._lock:
            self._outline_step = self._outline_step or self._new_step(self.outline)
            counted = {_branch.get() or self._join_batch(): max(task.seconds, _LEAST_SECONDS)}
            if part := current_part():
                # A small step with no estimate would give a first forecast that means nothing.
                counted[part] = task.seconds
            for work, seconds in counted.items():
                work.planned += seconds
            self.planned += 1
            self._open[self.planned] = _OpenTask(task.name, counted)
            return self.planned

    def finish(self, number: int, reused: bool = False) -> None:
        with self._lock:
            self.finished += 1
            self.reused += reused
            task = self._open.pop(number)
            for work, seconds in task.seconds.items():
                work.done += seconds
            self._batch.open -= self._batch.work in task.seconds
            if reused and (step := self._step()):
                step.restart_clock(self._clock())
            self._lock.notify_all()

    @contextmanager
    def branching(
        self, branches: Mapping[str, Callable[[], T]], alike: bool
    ) -> Iterator[Mapping[str, Callable[[], T]]]:
        """Gives `branches` that count their work, if they are `alike` and not inside other branches."""
        token = _branching.set(True)
        outermost = alike and len(branches) > 1 and token.old_value is not True
        try:
            if outermost:
                works = {name: Part() for name in branches}
                with self._lock:
                    self._branch_step = self._new_step(Branches(list(works.values())))
                branches = {name: partial(_counted, branches[name], works[name]) for name in branches}
            yield branches
        finally:
            _branching.reset(token)
            if outermost:
                self._branch_step = None

    def forecast(self) -> Forecast | None:
        """None while the job has declared no work, or has finished none of it."""
        with self._lock:
            step = self._step()
            if step is None or self._started is None:
                return None
            return step.forecast(self._started, self._clock())

    def wait(self, seconds: float) -> bool:
        """Whether all tasks have finished, after waiting up to `seconds` for that."""
        with self._lock:
            return self._lock.wait_for(lambda: not self._open, seconds)

    def __str__(self) -> str:
        with self._lock:
            oldest = next((task.name for task in self._open.values()), None)
            count = f"{self.finished} task{'s' * (self.finished != 1)} done" if self.planned else "working"
            parts = ["paused", count] if self.paused else [self.forecast(), count, oldest]
        return " · ".join(str(part) for part in parts if part)

    def _step(self) -> Step | None:
        """The widest work that is declared."""
        if self.outline.share_done() is not None:
            return self._outline_step
        return self._branch_step or self._batch_step

    def _join_batch(self) -> Part:
        if not self._batch.open:
            self._batch = Batch()
            self._batch_step = self._new_step(self._batch)
        batch = self._batch
        batch.tasks += 1
        batch.open += 1
        batch.most_open = max(batch.most_open, batch.open)
        return batch.work

    def _new_step(self, parts: Part | Branches | Batch) -> Step:
        now = self._clock()
        self._started = now if self._started is None else self._started
        return Step(parts, now)


def _counted(branch: Callable[[], T], work: Part) -> T:
    token = _branch.set(work)
    try:
        return branch()
    finally:
        work.ended = True
        _branch.reset(token)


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
