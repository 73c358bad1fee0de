"""Finding the Prefect API for a job, or starting one."""

import atexit
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from queue import Empty, Queue
from threading import Lock, Thread
from typing import Any
from uuid import UUID

from labelweave.tasks.errors import EngineError
from labelweave.tasks.imports import collector_paused
from labelweave.tasks.processes.children import Child
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.prefect_server import start_server
from labelweave.tasks.processes.service import password, running_service
from labelweave.tasks.redaction import redact

SECONDS_TO_DELIVER = 30

log = logging.getLogger("labelweave")
_lock = Lock()
_users = 0
# An embedded server stays for the next job of this process.
_embedded: dict[Path, tuple[Child, str]] = {}


@dataclass(frozen=True)
class Api:
    url: str
    # Whether it is labelweave's own server, and whether that ends with this process.
    ours: bool
    embedded: bool = False

    def page_of(self, run_id: UUID) -> str:
        """A flow run's page in the UI, or its id where the UI's address is not known."""
        return f"{self.url.removesuffix('/api')}/v2/runs/flow-run/{run_id}" if self.ours else f"run {run_id}"


@contextmanager
def prefect_api(*modules: str, api: Api | None = None) -> Iterator[Api]:
    """Points Prefect at `PREFECT_API_URL`, `labelweave up`, the Prefect profile's server or an embedded one.

    `modules` are imported while an embedded server starts.
    """
    global _users
    private_folder()  # With no home, say so before Prefect fails in its own way.
    with _lock:
        with _loading_prefect():
            api = api or _find_api(modules)
            _import(modules)
        _users += 1
    from prefect import settings

    own: dict[Any, Any] = {
        settings.PREFECT_API_URL: api.url,
        settings.PREFECT_API_AUTH_STRING: password(),
        settings.PREFECT_API_KEY: None,
        settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
    } if api.ours else {}  # fmt: skip
    try:
        with settings.temporary_settings(own):
            if not api.embedded:
                _greet(api)
            yield api
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _deliver()


def _find_api(modules: tuple[str, ...]) -> Api:
    from prefect.context import FlowRunContext
    from prefect.settings import get_current_settings

    configured = get_current_settings().api.url
    service = running_service()
    if (outer := FlowRunContext.get()) and not (service and configured == service.api):
        return Api(str(outer.client.api_url), ours=False)
    if service and (not os.environ.get("PREFECT_API_URL") or configured == service.api):
        return Api(service.api, ours=True)
    if configured:
        return Api(configured, ours=False)
    return Api(_embedded_url(modules), ours=True, embedded=True)


def _embedded_url(modules: tuple[str, ...]) -> str:
    home = private_folder()
    if home not in _embedded or not _embedded[home][0].alive:
        if not (home / "prefect-server" / "prefect.db").exists():
            log.info("Setting up Prefect's database. This happens once.")
        server = start_server(embedded=True)
        atexit.register(server.stop)
        _import(modules)
        _embedded[home] = server, server.wait_until_ready()
    return _embedded[home][1]


def stop_embedded() -> None:
    with _lock:
        while _embedded:
            _embedded.popitem()[1][0].stop()


def _import(modules: tuple[str, ...]) -> None:
    for module in ("prefect.main", *modules):
        import_module(module)


@contextmanager
def _loading_prefect() -> Iterator[None]:
    """Without telemetry, and without its console log unless the program uses Prefect for itself."""
    _prepare_environment()
    first = "prefect.main" not in sys.modules
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        with collector_paused():
            yield
    finally:
        if first:
            root.handlers[:], root.level = handlers, level
            for name in ("prefect", "prefect._internal"):
                logging.getLogger(name).handlers[:] = [logging.NullHandler()]
                logging.getLogger(name).propagate = False


@cache
def _prepare_environment() -> None:
    os.environ.setdefault("DO_NOT_TRACK", "1")
    # The password of a server on this machine must not go to a web proxy.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if direct != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [direct, "127.0.0.1"]))


def _greet(api: Api) -> None:
    import httpx
    from prefect.client.orchestration import get_client

    where = f"the Prefect server at {redact(api.url)}"
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        advice = "PREFECT_API_AUTH_STRING or PREFECT_API_KEY" if status in (401, 403) else "PREFECT_API_URL"
        raise EngineError(f"Refused by {where} (HTTP {status}). Check {advice}.") from None
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError):
        advice = "Restart `labelweave up`" if api.ours else "Start it, unset PREFECT_API_URL"
        raise EngineError(f"Cannot reach {where}. {advice}, or use --direct.") from None


def _deliver() -> None:
    """Send what is queued. Prefect's senders keep their first server, and the next job may have another."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    def drain() -> None:
        senders = list(EventsWorker._instances.values())  # type: ignore[misc]
        APILogWorker.drain_all(timeout=SECONDS_TO_DELIVER)
        EventsWorker.drain_all(timeout=SECONDS_TO_DELIVER)
        # If the server is gone, Prefect would retry each event in turn, and keep Python from exiting.
        for sender in senders:
            if isinstance(sender, (APILogWorker, EventsWorker)):
                _drop_unsent(sender._queue)

    # On a thread, since under a notebook's event loop these calls would only return coroutines.
    thread = Thread(target=drain, daemon=True)
    thread.start()
    thread.join()


def _drop_unsent(items: Queue[Any]) -> None:
    with suppress(Empty):
        while True:
            items.get_nowait()
    items.put_nowait(None)  # The sign for the sender to stop.
