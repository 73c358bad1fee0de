"""Runs whose process was killed, which Prefect would show as running for ever."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from uuid import UUID

from filelock import FileLock, Timeout
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId, TaskRunFilter
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

from labelweave.tasks.errors import RESUME
from labelweave.tasks.processes.home import private_folder


@contextmanager
def sign_of_life() -> Iterator[None]:
    """A file named for the current flow run, under a lock that goes with this process."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    sign = private_folder("runs") / f"{context.flow_run.id}.run"
    with FileLock(sign.with_suffix(".lock")):
        sign.touch()
        try:
            yield
        finally:
            sign.unlink(missing_ok=True)
    sign.with_suffix(".lock").unlink(missing_ok=True)


def crash_abandoned_runs() -> None:
    for sign in private_folder("runs").glob("*.run"):
        with suppress(Timeout):
            with FileLock(sign.with_suffix(".lock"), timeout=0), suppress(ObjectNotFound):
                if sign.exists():
                    _crash(UUID(sign.stem))
            sign.unlink(missing_ok=True)
            sign.with_suffix(".lock").unlink(missing_ok=True)


def _crash(run_id: UUID) -> None:
    unfinished = TaskRunFilter.model_validate({"state": {"type": {"any_": ["PENDING", "RUNNING"]}}})
    with get_client(sync_client=True) as client:
        state = client.read_flow_run(run_id).state
        if state is not None and not state.is_final():
            client.set_flow_run_state(
                run_id, Crashed(message=f"Its process was killed. {RESUME}"), force=True
            )
        of_run = FlowRunFilter(id=FlowRunFilterId(any_=[run_id]))
        for task_run in client.read_task_runs(flow_run_filter=of_run, task_run_filter=unfinished):
            client.set_task_run_state(
                task_run.id, Crashed(message="The run's process was killed."), force=True
            )
