"""The process that starts the runs of labelweave's deployments, each in a process of its own."""

import asyncio
from contextlib import suppress

import psutil

from labelweave.tasks.processes.children import (
    Child,
    attach_to_parent,
    exit_with_descendants,
    prefect_variables,
)
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.service import password

POOL = "labelweave"
SECONDS_TO_END_RUNS = 10


def start_worker(api: str) -> Child:
    settings = {
        "HOME": str(private_folder("prefect-server")),
        "API_URL": api,
        "API_AUTH_STRING": password(),
        "WORKER_QUERY_SECONDS": "2",
    }
    return Child("The Prefect worker", __spec__.name, [], prefect_variables(settings))


def _end_runs() -> None:
    """Terminates the running flows, gives them time to record their end, and exits."""
    runs = psutil.Process().children()
    for run in runs:
        with suppress(psutil.NoSuchProcess):
            run.terminate()
    psutil.wait_procs(runs, SECONDS_TO_END_RUNS)
    exit_with_descendants(0)


if __name__ == "__main__":
    ready = attach_to_parent(_end_runs)
    from prefect.workers.process import ProcessWorker

    # A run that is fetched early holds its schedule's one slot while it waits.
    worker = ProcessWorker(POOL, name="labelweave up", prefetch_seconds=1)
    try:
        asyncio.run(worker.start(printer=ready))
    finally:
        _end_runs()
