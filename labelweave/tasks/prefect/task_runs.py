"""Each piece of work as a Prefect task, which stands in for it while Dask computes it."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from threading import Event, Lock
from typing import Any

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun, TaskRunResult
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.states import Cancelled, Completed, Failed, Pending, Running, State
from prefect.task_engine import SyncTaskRunEngine

from labelweave.core.errors import UserError, explain
from labelweave.tasks.errors import RunCancelled
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.redaction import log_line, redact, without_data
from labelweave.tasks.runners.dask import Ending, Piece

SECONDS_BEFORE_RUNNING = 0.5

# The wait for the end of the piece that this thread records. A parameter would be walked.
_followed: ContextVar[Callable[[], Ending]] = ContextVar("followed")


class TaskRuns:
    """A `Recorder` with one Prefect task for each stage, and one run of it for each piece."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task[..., Any]] = {}
        self._lock = Lock()

    def __call__(self, piece: Piece, wait: Callable[[], Ending]) -> None:
        with self._lock:
            if piece.stage not in self._tasks:
                self._tasks[piece.stage] = _stage_task(piece.stage)
        token = _followed.set(wait)
        try:
            task = self._tasks[piece.stage]
            _Engine(task, _run_of(task, piece), piece.done).run()
        finally:
            _followed.reset(token)


class _Engine(SyncTaskRunEngine[..., Any]):
    """Reports only the last state of a short task, since each report costs more than Dask's whole part."""

    def __init__(self, task: Task[..., Any], run: TaskRun, done: Event) -> None:
        super().__init__(task, task_run=run)
        self._run, self._done = run, done

    def run(self) -> None:
        with self.start(), self.run_context(), self.transaction_context() as transaction:
            self.call_task_fn(transaction)

    def begin_run(self) -> None:
        running: State[Any] = Running()
        self._run.start_time = running.timestamp  # type: ignore[assignment]
        if self._done.wait(SECONDS_BEFORE_RUNNING):
            self._run.state, self._run.run_count = running, 1
        else:
            self.set_state(running)


def _is_news(record: logging.LogRecord) -> bool:
    """A line about the ending of every task would bury the job's own messages, and the state has it."""
    routine = str(record.msg).startswith(("Finished in state", "Task run failed with"))
    ours = _followed.get(None) is not None
    return not (routine and ours)


logging.getLogger("prefect.task_runs").addFilter(_is_news)


def _stage_task(stage: str) -> Task[..., Any]:
    task = Task(_on_dask, name=stage, cache_policy=NO_CACHE, persist_result=False, retries=0)
    task.task_key = f"labelweave.{stage}"
    return task


def _run_of(task: Task[..., Any], piece: Piece) -> TaskRun:
    """A run that Prefect made itself would report Pending as well, which would always be out of date."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    pending: State[Any] = Pending()
    return TaskRun(
        id=piece.id,
        name=redact(piece.name),
        flow_run_id=context.flow_run.id,
        task_key=task.task_key,
        dynamic_key=str(piece.id),
        task_inputs={"inputs": [TaskRunResult(id=id_) for id_ in dict.fromkeys(piece.inputs)]},
        state=pending,
        expected_start_time=pending.timestamp,  # type: ignore[arg-type]
    )


def _on_dask() -> State[Any]:
    ending = _followed.get()()
    if ending.error is not None:
        return state_of(ending.error)
    if ending.state == "failed":
        return Failed(message=without_data(ending.message))
    if ending.state == "cancelled":
        return Cancelled(message=ending.message)
    return Completed(name=ending.state.capitalize(), message=ending.message)


def state_of(error: BaseException) -> State[Any]:
    """The state of a run that `error` ended. The error itself may hold data, so Prefect never gets it."""
    if isinstance(error, RunCancelled):
        return Cancelled(message=str(error))
    places = [note for note in getattr(error, "__notes__", ()) if note.startswith("In the task")]
    message = " ".join(map(without_data, [explain(error), *places]))
    frames = [] if isinstance(error, UserError) else traceback.format_tb(error.__traceback__)
    get_run_logger().error("%s", "\n".join([message, redact("".join(frames))]).strip())
    return Failed(message=message)


def copy_to_run_log(record: logging.LogRecord) -> bool:
    """A filter for labelweave's logger. A handler would keep Python from showing warnings by default."""
    if artifacts.active():
        with suppress(MissingContextError):
            get_run_logger().log(record.levelno, "%s", log_line(record))
    return True
