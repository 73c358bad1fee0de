"""A job as a Prefect flow run. Import this inside `prefect_api`."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, Generic, TypeVar
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.schemas import objects
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, ObjectNotFound, PrefectException
from prefect.states import Completed, State

from labelweave import __version__
from labelweave.core.runner import Runner
from labelweave.tasks.dask.cluster import connect
from labelweave.tasks.dask.connection import Connection
from labelweave.tasks.errors import EngineError, RunCancelled
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.prefect.abandoned import holding_run_lock
from labelweave.tasks.prefect.api import Api
from labelweave.tasks.prefect.compat import JsonParametersFlow, execute_run
from labelweave.tasks.prefect.history import delete_old_runs
from labelweave.tasks.prefect.run_watch import watching
from labelweave.tasks.prefect.task_runs import TaskRuns, copying_log, state_of
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.redaction import redact
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.dask import DaskRunner, Recorder
from labelweave.tasks.settings import EngineSettings

T = TypeVar("T")
SECONDS_TO_RECORD = 60
# The name of the deployment that each flow has for its form.
ON_DEMAND = "on-demand"

log = logging.getLogger("labelweave")


@dataclass(frozen=True)
class FlowRun:
    """All that Prefect is told of a job. The real arguments stay in this process."""

    flow: str
    description: str
    name: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class DaskWork(Generic[T]):
    """A job's `body`, with what it needs to run on Dask."""

    body: Callable[[Runner], T]
    settings: EngineSettings
    checkpoints: Checkpoints | None
    progress: TaskProgress

    def in_current_run(self) -> T:
        """Connects to a cluster and does the work, inside the current flow run."""
        with (
            copying_log(),
            holding_run_lock(),
            connect(self.settings) as connection,
            watching(connection, self.progress),
        ):
            return self.on(connection, TaskRuns())

    def on(self, connection: Connection, record: Recorder) -> T:
        with closing(DaskRunner(connection, self.checkpoints, self.progress, record)) as runner:
            if connection.dashboard:
                artifacts.link("Dask dashboard", connection.dashboard)
            result = self.body(runner)
            runner.finish()
            return result


def run_as_flow(run: FlowRun, work: Callable[[], T], api: Api, progress: TaskProgress) -> T:
    """Does `work` as a new flow run. Its result or error reaches the caller, but never Prefect."""
    results: list[T] = []
    errors: list[Exception] = []

    def body(**parameters: Any) -> State[Any]:
        context = FlowRunContext.get()
        assert context is not None and context.flow_run is not None
        if api.ours and not api.embedded:
            log.info("Follow this run at %s", api.page_of(context.flow_run.id))
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)
            return state_of(error)
        finally:
            if api.embedded:
                _wait_until_recorded(context.flow_run.id, progress.finished)
        return Completed(message=f"{progress.planned} tasks, {progress.reused} of them from checkpoints.")

    body.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in run.parameters])  # type: ignore[attr-defined]
    flow = JsonParametersFlow(
        body,
        name=run.flow,
        description=run.description,
        version=__version__,
        flow_run_name=lambda: run.name,
        validate_parameters=False,
        persist_result=False,
        retries=0,
    )
    try:
        if api.embedded:
            delete_old_runs()
        if registered := None if api.embedded else _register_with_deployment(run):
            execute_run(flow, registered)
        else:
            flow(**run.parameters, return_state=True)
    except (httpx.HTTPError, PrefectException, Abort) as error:
        cause = redact(str(error)).partition("\n")[0] or type(error).__name__
        if not results and not errors:
            raise EngineError(
                f"The Prefect server did not start the run: {cause}. --direct needs none."
            ) from error
        if not (errors and isinstance(errors[0], RunCancelled)):
            log.warning("The Prefect server did not record the end of the run: %s", cause)
    if errors:
        raise errors.pop()
    if not results:
        raise EngineError("The Prefect server did not let the run start. Its page in the UI says why.")
    return results.pop()


def _register_with_deployment(run: FlowRun) -> objects.FlowRun | None:
    """A pending run of the flow's own deployment, if it has one: the UI cancels and pauses no other runs."""
    if FlowRunContext.get():
        return None
    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(f"{run.flow}/{ON_DEMAND}")
        except ObjectNotFound:
            return None
        if not str(deployment.entrypoint).startswith("labelweave."):
            return None
        wanted = {
            "name": run.name,
            "parameters": {name: value for name, value in run.parameters.items() if value is not None},
            "enforce_parameter_schema": False,
            "state": {"type": "PENDING"},
            # For Retry, which hands the run to a worker.
            "job_variables": {"working_dir": str(Path.cwd())},
        }
        created = client.request(
            "POST", "/deployments/{id}/create_flow_run", path_params={"id": deployment.id}, json=wanted
        )
    # Without its deployment, the engine does not spend a thread and a socket on watching the run.
    return objects.FlowRun.model_validate(
        created.json() | {"deployment_id": None, "parameters": run.parameters}
    )


def _wait_until_recorded(run_id: UUID, count: int) -> None:
    """The server writes task runs in the background, and an embedded one is about to stop."""
    query = {
        "flow_runs": {"id": {"any_": [str(run_id)]}},
        "task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CANCELLED", "CRASHED"]}}},
    }
    deadline = time.monotonic() + SECONDS_TO_RECORD
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        while count and time.monotonic() < deadline:
            if client.request("POST", "/task_runs/count", json=query).json() >= count:
                return
            time.sleep(0.05)
