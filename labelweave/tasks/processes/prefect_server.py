"""The process of labelweave's Prefect server: on loopback, behind a password, without telemetry."""

import asyncio
import gc
import os
import socket
import sys

from filelock import FileLock

from labelweave.tasks.processes.children import (
    Child,
    attach_to_parent,
    exit_with_descendants,
    prefect_variables,
)
from labelweave.tasks.processes.database import database_environment, lock_sqlite_before_reading
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.service import password

_SETTINGS = {
    "SERVER_ANALYTICS_ENABLED": "false",
    "SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "SERVER_API_CORS_ALLOWED_ORIGINS": "",
    "SERVER_UI_API_URL": "/api",
    # One write for many task runs, where the default is one for each change of state.
    "SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
    "SERVER_SERVICES_EVENT_PERSISTER_READ_BATCH_SIZE": "100",
    "SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
    "SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "20",
    # By default these wake every 5 s, on cores that the workers need.
    "SERVER_SERVICES_LATE_RUNS_LOOP_SECONDS": "30",
    "SERVER_SERVICES_PAUSE_EXPIRATIONS_LOOP_SECONDS": "60",
    "SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT30S",
    # A schedule's claim to be the only run must survive a restart of the server.
    "SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
}


def start_server(port: int = 0, embedded: bool = False) -> Child:
    """Starts the server, whose ready line is its API's URL. An embedded one has no UI or scheduler."""
    home = private_folder("prefect-server")
    settings = {
        **_SETTINGS,
        "HOME": str(home),
        "SERVER_API_AUTH_STRING": password(),
        "SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "SERVER_REGISTER_BLOCKS_ON_START": str(not embedded),
        "SERVER_UI_ENABLED": str(not embedded),
    }
    variables = prefect_variables(settings)
    if database := os.environ.get("LABELWEAVE_DATABASE_URL"):
        variables |= database_environment(database)
    return Child("The Prefect server", __spec__.name, [str(port), "embedded" * embedded], variables)


async def _serve(port: int, embedded: bool) -> None:
    server = None

    def stop() -> None:
        if server is None:
            exit_with_descendants(0)
        else:
            server.should_exit = True

    ready = attach_to_parent(stop)
    listener = socket.create_server(("127.0.0.1", port))
    # asyncio leaves this to the owner of such a socket. Without it, most answers are held back for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gc.disable()  # Start-up makes millions of objects and no garbage.
    import uvicorn
    from prefect.server.api.server import create_app

    lock_sqlite_before_reading()
    app = create_app(ephemeral=embedded)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2, timeout_keep_alive=60)
    # Two servers that start at once would both set up the database.
    with FileLock(private_folder("prefect-server") / "start.lock"):
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started and not serving.done():
            await asyncio.sleep(0.02)
    gc.freeze()
    gc.enable()
    if server.started:
        ready(f"http://127.0.0.1:{listener.getsockname()[1]}/api")
    await serving
    exit_with_descendants(0)


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[2]), bool(sys.argv[3])))
