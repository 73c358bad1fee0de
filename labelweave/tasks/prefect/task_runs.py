"""Recording each Dask task as a Prefect task run, whose body only waits for Dask."""

import logging
import operator
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from threading import Lock
from typing import Any

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRun, TaskRunResult
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.states import Cancelled, Completed, Failed, Pending, State

from labelweave.core.errors import UserError, explain
from labelweave.tasks.errors import RunCancelled
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.prefect.compat import ROUTINE_LOG_LINES, BriefTaskEngine
from labelweave.tasks.redaction import log_line, redact, without_data
from labelweave.tasks.runners.dask import DaskHandle, FinalState

# Waits for the task that this thread records. Not a parameter, because Prefect inspects those.
_wait_for_task: ContextVar[Callable[[], FinalState]] = ContextVar("followed")
# Rewrites the run's messages for whoever started it, such as with a form's fields in place of flags.
reword: ContextVar[Callable[[str], str]] = ContextVar("reword", default=str)


class TaskRuns:
    """A `Recorder` with one Prefect task for each stage, and one run of it for each Dask task."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task[..., Any]] = {}
        self._lock = Lock()

    def __call__(self, handle: DaskHandle, wait: Callable[[], FinalState]) -> None:
        with self._lock:
            if handle.stage not in self._tasks:
                self._tasks[handle.stage] = _stage_task(handle.stage)
        token = _wait_for_task.set(wait)
        try:
            task = self._tasks[handle.stage]
            BriefTaskEngine(task, _run_of(task, handle), handle.done).run()
        finally:
            _wait_for_task.reset(token)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drops Prefect's line about the end of each task, which would bury the job's own messages."""
    routine = str(record.msg).startswith(ROUTINE_LOG_LINES)
    ours = _wait_for_task.get(None) is not None
    return not (routine and ours)


logging.getLogger("prefect.task_runs").addFilter(_is_worth_logging)


def _stage_task(stage: str) -> Task[..., Any]:
    task = Task(_on_dask, name=stage, cache_policy=NO_CACHE, persist_result=False, retries=0)
    task.task_key = f"labelweave.{stage}"
    return task


def _run_of(task: Task[..., Any], handle: DaskHandle) -> TaskRun:
    """Builds the task run. Prefect's own would report a Pending state that is already out of date."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    pending: State[Any] = Pending()
    return TaskRun(
        id=handle.id,
        name=redact(handle.name),
        flow_run_id=context.flow_run.id,
        task_key=task.task_key,
        dynamic_key=str(handle.id),
        task_inputs={"inputs": [TaskRunResult(id=id_) for id_ in dict.fromkeys(handle.inputs)]},
        state=pending,
        expected_start_time=pending.timestamp,  # type: ignore[arg-type]
    )


def _on_dask() -> State[Any]:
    final = _wait_for_task.get()()
    if final.error is not None:
        return state_of(final.error)
    if final.state == "failed":
        return Failed(message=without_data(final.message))
    if final.state == "cancelled":
        return Cancelled(message=final.message)
    return Completed(name=final.state.capitalize(), message=final.message)


def state_of(error: BaseException) -> State[Any]:
    """The state of a run that `error` ended. The error itself may hold data, so Prefect never gets it."""
    if isinstance(error, RunCancelled):
        return Cancelled(message=str(error))
    places = [note for note in getattr(error, "__notes__", ()) if note.startswith("In the task")]
    message = reword.get()(" ".join(map(without_data, [explain(error), *places])))
    frames = [] if isinstance(error, UserError) else traceback.format_tb(error.__traceback__)
    get_run_logger().error("%s", "\n".join([message, redact("".join(frames))]).strip())
    return Failed(message=message)


@contextmanager
def copying_log(deliver: artifacts.Deliver = operator.call) -> Iterator[None]:
    """Sends the job's messages and artifacts to its flow run, through `deliver`."""
    log = logging.getLogger("labelweave")
    log.addFilter(_copy_to_run_log)
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)
    with artifacts.publishing(deliver):
        yield


def _copy_to_run_log(record: logging.LogRecord) -> bool:
    """A filter, since a handler would turn off default warnings."""
    if artifacts.active():
        artifacts.in_run(partial(_log_in_run, record.levelno, reword.get()(log_line(record))))
    return True


def _log_in_run(level: int, line: str) -> None:
    with suppress(MissingContextError):
        get_run_logger().log(level, "%s", line)
