"""Marking flow runs whose process was killed as Crashed. Prefect would show them as running for ever."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from uuid import UUID

import httpx
from filelock import FileLock, Timeout
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId, TaskRunFilter
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.states import Crashed

from labelweave.tasks.errors import RESUME
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.service import password


@contextmanager
def holding_run_lock() -> Iterator[None]:
    """Keeps a locked marker file for the current flow run, and clears the runs whose marker has no lock."""
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    marker = _markers() / f"{context.flow_run.id}.run"
    # Crashing a run frees its schedule's one slot, which by now may be this run's. So it waits for its end.
    holds_slot = context.flow_run.deployment_id is not None
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        try:
            if not holds_slot:
                crash_abandoned_runs()
            yield
        finally:
            marker.unlink(missing_ok=True)
            if holds_slot:
                crash_abandoned_runs()
    marker.with_suffix(".lock").unlink(missing_ok=True)


def crash_abandoned_runs() -> None:
    """Clears the current server's runs from this home. If the server is away, they stay for the next call."""
    for marker in _markers().glob("*.run"):
        with suppress(Timeout, httpx.HTTPError):
            with FileLock(marker.with_suffix(".lock"), timeout=0), suppress(ObjectNotFound):
                if marker.exists():
                    _crash(UUID(marker.stem))
            marker.unlink(missing_ok=True)
            marker.with_suffix(".lock").unlink(missing_ok=True)


def _markers() -> Path:
    """A folder for each server. labelweave's own is known by its password, since its port changes."""
    api = get_current_settings().api
    if api.auth_string and api.auth_string.get_secret_value() == password():
        return private_folder("runs")
    return private_folder("runs", sha256(str(api.url).rstrip("/").encode()).hexdigest()[:16])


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


if __name__ == "__main__":  # For a Prefect worker's machine, before the worker starts.
    crash_abandoned_runs()
