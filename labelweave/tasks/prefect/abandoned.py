"""Marking flow runs whose process was killed as Crashed. Prefect would show them as running for ever."""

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
def holding_run_lock() -> Iterator[None]:
    """Keeps a locked marker file for the current flow run. An unlocked one means that its process died."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    marker = private_folder("runs") / f"{context.flow_run.id}.run"
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)


def crash_abandoned_runs() -> None:
    for marker in private_folder("runs").glob("*.run"):
        with suppress(Timeout):
            with FileLock(marker.with_suffix(".lock"), timeout=0), suppress(ObjectNotFound):
                if marker.exists():
                    _crash(UUID(marker.stem))
            marker.unlink(missing_ok=True)
            marker.with_suffix(".lock").unlink(missing_ok=True)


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
