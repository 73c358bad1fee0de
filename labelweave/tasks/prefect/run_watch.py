"""A thread that publishes the progress of a flow run, and obeys Cancel, Pause and Delete in the UI."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from datetime import UTC, datetime
from threading import Event, Thread
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound, PrefectException
from prefect.states import Paused, Running, State

from labelweave.tasks.dask.connection import Connection
from labelweave.tasks.errors import RunCancelled
from labelweave.tasks.prefect.compat import ignore_suspension
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.redaction import redact

SECONDS_BETWEEN_POLLS = 2.0
# The server stores an event for each update.
SECONDS_BETWEEN_UPDATES = 5.0
# The bar keeps its value through a gap between forecasts of this long, or as long as the job before it.
SECONDS_TO_TRUST_A_FORECAST = 20.0

log = logging.getLogger("labelweave")


class _ProgressBar:
    """The run's `progress` artifact."""

    def __init__(self, client: SyncPrefectClient, run_id: UUID, progress: TaskProgress) -> None:
        self._client, self._run_id, self._progress = client, run_id, progress
        self._artifact_id: UUID | None = None
        self._percent, self._shown = 0, (-1, "")
        self._started = self._forecast_at = self._due = time.monotonic()

    def update(self) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + SECONDS_BETWEEN_UPDATES
        if forecast := self._progress.forecast():
            self._percent, self._forecast_at = int(100 * forecast.share), now
        elif self._progress.paused:
            self._forecast_at = now
        elif now - self._forecast_at > max(SECONDS_TO_TRUST_A_FORECAST, self._forecast_at - self._started):
            self._percent = 0
        self._show(self._percent, redact(str(self._progress)))

    def end(self, completed: bool) -> None:
        if completed:
            self._show(100, f"{self._progress.finished} of {self._progress.planned} tasks done")
        else:
            self._show(self._percent, "Stopped before the end")

    def _show(self, percent: int, text: str) -> None:
        if self._artifact_id is None:
            first = ArtifactCreate(
                key="progress", type="progress", data=percent, description=text, flow_run_id=self._run_id
            )
            self._artifact_id = self._client.create_artifact(first).id
        elif (percent, text) != self._shown:
            self._client.update_artifact(self._artifact_id, ArtifactUpdate(data=percent, description=text))
        self._shown = percent, text


class _RunWatcher:
    def __init__(self, connection: Connection, progress: TaskProgress) -> None:
        context = FlowRunContext.get()
        assert context is not None and context.flow_run is not None
        assert isinstance(context.client, SyncPrefectClient)
        ignore_suspension(context)
        self._client, self._run_id = context.client, context.flow_run.id
        self._connection, self._progress = connection, progress
        self._bar = _ProgressBar(self._client, self._run_id, progress)
        self._resume_at: datetime | None = None
        self.completed = False
        self.stop = Event()

    def loop(self) -> None:
        while True:
            # The work goes on while the server is away.
            with suppress(httpx.HTTPError, PrefectException):
                self._obey()
                if self._connection.error is None:
                    self._bar.update()
            if self.stop.wait(SECONDS_BETWEEN_POLLS):
                break
        with suppress(httpx.HTTPError, PrefectException):
            self._bar.end(self.completed)

    def _obey(self) -> None:
        if self._resume_at and self._resume_at <= datetime.now(UTC):
            self._set_paused(False)  # Also if the server is away.
        try:
            state = self._client.read_flow_run(self._run_id).state
        except ObjectNotFound:
            self._connection.end(RunCancelled("The run was deleted in Prefect."))
            return
        if state is None:  # The run is being deleted, which the next poll will show.
            return
        if state.is_cancelling() or state.is_cancelled():
            self._connection.end(RunCancelled("The run was cancelled in Prefect."))
        elif state.is_paused():
            self._follow_pause(state)
        else:
            self._resume_at = None
            self._set_paused(False)

    def _follow_pause(self, state: State[Any]) -> None:
        if state.state_details.pause_reschedule:
            # The UI's Pause asks the process to exit, and Resume would start another. This one waits instead.
            self._resume_at = state.state_details.pause_timeout
            until = f" until {self._resume_at:%Y-%m-%d %H:%M:%S} UTC" if self._resume_at else ""
            self._client.set_flow_run_state(self._run_id, Paused(message=f"Paused{until}."), force=True)
        elif self._resume_at and self._resume_at <= datetime.now(UTC):
            self._client.set_flow_run_state(self._run_id, Running(), force=True)
            return
        self._set_paused(True)

    def _set_paused(self, paused: bool) -> None:
        if paused != self._progress.paused:
            self._progress.paused = paused
            log.info("The run was paused in Prefect." if paused else "The run goes on.")


@contextmanager
def watching(connection: Connection, progress: TaskProgress) -> Iterator[None]:
    watch = _RunWatcher(connection, progress)
    thread = Thread(target=copy_context().run, args=[watch.loop], daemon=True, name="labelweave-run-watch")
    thread.start()
    try:
        yield
        watch.completed = True
    finally:
        watch.stop.set()
        thread.join(5)
