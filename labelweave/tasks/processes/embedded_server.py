"""The Prefect server that a job starts when it finds none. It stays for the next job of this process.

It takes longer to start than all the job's imports. So a job that will probably need it starts it first.
"""

import atexit
import logging
import os
from contextlib import suppress
from pathlib import Path
from threading import Lock

from labelweave.core.errors import UserError
from labelweave.tasks.processes.children import Child
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.prefect_server import start_server
from labelweave.tasks.processes.service import running_service

log = logging.getLogger("labelweave")
# By home: the server, and its URL once a job has waited for it.
_servers: dict[Path, Child] = {}
_urls: dict[Path, str] = {}
_waiting = Lock()


def start_ahead() -> None:
    """Starts the server without waiting, if the last job used it and no other is in sight.

    Only Prefect can tell whether a profile names a server, and it takes a second to import.
    """
    with suppress(UserError):  # The job meets the same error when it asks for the server.
        if not os.environ.get("PREFECT_API_URL") and _used_last().exists() and not running_service():
            start()


def stop_if_unused() -> None:
    """For a job that has found another server: takes back `start_ahead`, for later jobs too."""
    home = private_folder()
    if home in _servers and home not in _urls:
        _used_last().unlink(missing_ok=True)
        _servers.pop(home).stop()


def embedded_url() -> str:
    """The URL of the server's API, once it answers."""
    with _waiting:
        home, server = private_folder(), start()
        if home not in _urls:
            _urls[home] = server.wait_until_ready()
            _used_last().touch()
        return _urls[home]


def is_ready() -> bool:
    return private_folder() in _urls


def start() -> Child:
    """Starts the server, unless it is running, and does not wait for it."""
    home = private_folder()
    if home not in _servers or not _servers[home].alive:
        if (
            not os.environ.get("LABELWEAVE_DATABASE_URL")
            and not (home / "prefect-server/prefect.db").exists()
        ):
            log.info("Setting up Prefect's database. This happens once.")
        _urls.pop(home, None)
        _servers[home] = start_server(embedded=True)
        atexit.register(_servers[home].stop)
    return _servers[home]


def _used_last() -> Path:
    return private_folder("prefect-server") / "embedded-last-time"
