"""A thread that publishes the progress of a flow run, and polls Prefect for its cancellation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Event, Thread
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext
from prefect.exceptions import PrefectException

from labelweave.tasks.dask.connection import Connection
from labelweave.tasks.errors import RunCancelled
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.redaction import redact

SECONDS_BETWEEN_POLLS = 2.0
SECONDS_BETWEEN_UPDATES = 5.0


class _RunWatcher:
    def __init__(self, connection: Connection, progress: TaskProgress) -> None:
        context = FlowRunContext.get()
        assert context is not None and context.flow_run is not None
        assert isinstance(context.client, SyncPrefectClient)
        self._client, self._run_id = context.client, context.flow_run.id
        self._connection, self._progress = connection, progress
        self._artifact_id: UUID | None = None
        self._shown, self._due = "", 0.0
        self.stop = Event()

    def loop(self) -> None:
        # The work goes on while the server is away.
        while True:
            with suppress(httpx.HTTPError, PrefectException):
                self._show_progress()
                if self.stop.is_set():
                    return
                state = self._client.read_flow_run(self._run_id).state
                if state is not None and (state.is_cancelling() or state.is_cancelled()):
                    self._connection.end(RunCancelled("The run was cancelled in Prefect."))
            if self.stop.is_set():
                return
            self.stop.wait(SECONDS_BETWEEN_POLLS)

    def _show_progress(self) -> None:
        text = redact(str(self._progress))
        if text == self._shown or (time.monotonic() < self._due and not self.stop.is_set()):
            return
        percent = 100 * self._progress.finished / max(self._progress.planned, 1)
        if self._artifact_id is None:
            first = ArtifactCreate(
                key="progress", type="progress", data=percent, description=text, flow_run_id=self._run_id
            )
            self._artifact_id = self._client.create_artifact(first).id
        else:
            self._client.update_artifact(self._artifact_id, ArtifactUpdate(data=percent, description=text))
        self._shown, self._due = text, time.monotonic() + SECONDS_BETWEEN_UPDATES


@contextmanager
def watching(connection: Connection, progress: TaskProgress) -> Iterator[None]:
    watch = _RunWatcher(connection, progress)
    thread = Thread(target=copy_context().run, args=[watch.loop], daemon=True, name="labelweave-run-watch")
    thread.start()
    try:
        yield
    finally:
        watch.stop.set()
        thread.join(5)
