"""Every use of Prefect's internals. Check these before raising Prefect's version cap."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from queue import Empty
from threading import Event, Thread
from typing import Any

from prefect import Flow, Task, flow_engine
from prefect.client.schemas.objects import FlowRun, TaskRun
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Running, State
from prefect.task_engine import SyncTaskRunEngine

SECONDS_BEFORE_RUNNING = 0.5
SECONDS_TO_FLUSH = 30
# How the lines begin that Prefect logs at the end of every task run.
ROUTINE_LOG_LINES = ("Finished in state", "Task run failed with")


class JsonParametersFlow(Flow[..., Any]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Returns them as they are: they are JSON already, and Prefect would import FastAPI to check."""
        return parameters


class BriefTaskEngine(SyncTaskRunEngine[..., Any]):
    """Reports only the final state of a short task, since one report costs more than Dask's overhead."""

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


def execute_run(flow: Flow[..., Any], run: FlowRun) -> None:
    """Does a flow run that already exists on the server, in this process."""
    flow_engine.run_flow_sync(flow, run, run.parameters, return_type="state")


def ignore_suspension(context: FlowRunContext) -> None:
    """Keeps Prefect from raising `Pause` in a run that is suspended, for a run that pauses by itself."""
    context.flow_run_suspension_request.mark_requested = lambda state: None  # type: ignore[method-assign]


def renew_leases_with(renewing: Callable[..., AbstractContextManager[None]]) -> None:
    """Replaces the engine's renewal of a deployment's lease, which has no setting to survive a failure."""
    flow_engine.maintain_concurrency_lease = renewing  # type: ignore[attr-defined,assignment]


def due_times(timetable: Any, count: int) -> list[datetime]:
    """The next times of a timetable, worked out by the code that the server's scheduler uses."""
    from prefect.server.schemas.schedules import SCHEDULE_TYPES
    from pydantic import TypeAdapter

    rule: Any = TypeAdapter(SCHEDULE_TYPES).validate_python(timetable.model_dump())
    return list(asyncio.run(rule.get_dates(n=count)))


def silence_console_log() -> None:
    for name in ("prefect", "prefect._internal"):
        logging.getLogger(name).handlers[:] = [logging.NullHandler()]
        logging.getLogger(name).propagate = False


def flush_senders() -> None:
    """Sends queued logs and events and stops their senders, which would keep this server for the next job."""
    # On a thread, since under a notebook's event loop `drain_all` would only return a coroutine.
    thread = Thread(target=_drain, daemon=True)
    thread.start()
    thread.join()


def _drain() -> None:
    senders = list(EventsWorker._instances.values())  # type: ignore[misc]
    APILogWorker.drain_all(timeout=SECONDS_TO_FLUSH)
    EventsWorker.drain_all(timeout=SECONDS_TO_FLUSH)
    # If the server is gone, Prefect would retry each event in turn, and keep Python from exiting.
    for sender in senders:
        if isinstance(sender, (APILogWorker, EventsWorker)):
            with suppress(Empty):
                while True:
                    sender._queue.get_nowait()
            sender._queue.put_nowait(None)  # This tells the sender to stop.
