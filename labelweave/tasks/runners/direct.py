"""The runner behind `--direct`: threads, with a job's checkpoints and progress."""

import time
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from labelweave.core.runner import Handle, Task, ThreadRunner
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.base import JobRunner, KeyedHandle
from labelweave.tasks.runners.checkpoints import MISSING, Checkpoints
from labelweave.tasks.runners.threads import no_nested_threads
from labelweave.tasks.runners.timeout import failure_of


@dataclass(frozen=True, eq=False)
class _LocalHandle(KeyedHandle):
    key: str
    future: Future[Any]

    def result(self) -> Any:
        return self.future.result()


class DirectRunner(ThreadRunner, JobRunner):
    # Twice the least work that gets a checkpoint.
    grain = 0.1

    def __init__(self, threads: int, checkpoints: Checkpoints | None, progress: TaskProgress) -> None:
        ThreadRunner.__init__(self, threads)
        JobRunner.__init__(self, checkpoints, progress)

    def start(self, task: Task) -> Handle[Any]:
        key = self.key_of(task, self.argument_keys(task)) if self.checkpoints else ""
        return _LocalHandle(
            key, self._enqueue(partial(self._load_or_compute, task, key, self.progress.plan(task)))
        )

    def _load_or_compute(self, task: Task, key: str, number: int) -> Any:
        kept = self.checkpoints.load(key) if self.checkpoints else MISSING
        try:
            return self._compute(task, key) if kept is MISSING else kept
        finally:
            self.progress.finish(number, reused=kept is not MISSING)

    def _compute(self, task: Task, key: str) -> Any:
        values = task.argument_values()
        start = time.perf_counter()
        with no_nested_threads():
            value = self._run(task, values)
        # A result computed from a failure is not kept: a rerun may succeed, and would find it stale.
        if failure_of(value) or any(
            isinstance(a, KeyedHandle) and a.key in self.failed for a in task.arguments
        ):
            self.failed.add(key)
        elif self.checkpoints and task.may_be_saved:
            self.checkpoints.save(key, value, time.perf_counter() - start)
        return value
