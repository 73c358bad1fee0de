"""The runner behind `--direct`: threads, with a job's checkpoints and progress."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from threading import Event
from typing import Any

from labelweave.core.runner import Handle, Task
from labelweave.tasks.progress import Tally
from labelweave.tasks.runners.base import JobRunner, Keyed
from labelweave.tasks.runners.checkpoints import MISSING, Checkpoints
from labelweave.tasks.runners.threads import no_nested_threads
from labelweave.tasks.runners.timeout import failure_of


@dataclass(frozen=True, eq=False)
class _Local(Keyed):
    key: str
    future: Future[Any]

    def result(self) -> Any:
        return self.future.result()


class DirectRunner(JobRunner):
    # Twice the least work that gets a checkpoint.
    grain = 0.1

    def __init__(self, threads: int, checkpoints: Checkpoints | None, tally: Tally) -> None:
        super().__init__(checkpoints, tally)
        self.slots = threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="labelweave")
        self._closed = Event()

    def start(self, task: Task) -> Handle[Any]:
        key = self.key_of(task, self.argument_keys(task)) if self.checkpoints else ""
        # Tasks start in order, so whatever one waits for is already running or done.
        return _Local(key, self._pool.submit(copy_context().run, self._run, task, key, self.tally.plan(task)))

    def _run(self, task: Task, key: str, number: int) -> Any:
        kept = self.checkpoints.load(key) if self.checkpoints else MISSING
        try:
            return self._compute(task, key) if kept is MISSING else kept
        finally:
            self.tally.finish(number, reused=kept is not MISSING)

    def _compute(self, task: Task, key: str) -> Any:
        values = [a.result() if isinstance(a, Handle) else a for a in task.arguments]
        start = time.perf_counter()
        with no_nested_threads():
            value = task.call(*values, cancelled=self._closed)
        # What follows from a failure would be stale once a rerun has mended it.
        if failure_of(value) or self.follows_failure(task):
            self.failed.add(key)
        elif self.checkpoints:
            self.checkpoints.save(key, value, time.perf_counter() - start)
        return value

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
