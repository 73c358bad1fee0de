"""Finding the Prefect API for a job, or starting one."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any
from uuid import UUID

from labelweave.tasks.errors import EngineError
from labelweave.tasks.imports import collector_paused
from labelweave.tasks.processes import embedded_server
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.service import password, running_service
from labelweave.tasks.redaction import redact

_lock = Lock()
_users = 0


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
    """Points Prefect at a server: `PREFECT_API_URL`, `labelweave up`, the profile's, or an embedded one.

    `modules` are imported while an embedded server starts.
    """
    global _users
    with _lock:
        api = _load(modules, api) or Api(embedded_server.embedded_url(), ours=True, embedded=True)
        _users += 1
    from prefect import settings

    from labelweave.tasks.prefect.compat import flush_senders

    own: dict[Any, Any] = {
        settings.PREFECT_API_URL: api.url,
        settings.PREFECT_API_AUTH_STRING: password(),
        settings.PREFECT_API_KEY: None,
        settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
    } if api.ours else {}  # fmt: skip
    try:
        with settings.temporary_settings(own):
            if not api.embedded:
                _check_reachable(api)
            yield api
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                flush_senders()


def waits_for_server(*modules: str) -> bool:
    """Imports Prefect and `modules`, and tells whether `prefect_api` would wait for an embedded server."""
    with _lock:
        return _load(modules) is None and not embedded_server.is_ready()


def _load(modules: tuple[str, ...], api: Api | None = None) -> Api | None:
    """Imports Prefect and `modules`. Returns the server to use, or None for the embedded one, now started."""
    private_folder()  # With no home, say so before Prefect fails in its own way.
    if api is None and "prefect.main" not in sys.modules:
        embedded_server.start_ahead()
    with _loading_prefect():
        if api := api or _find_api():
            embedded_server.stop_if_unused()
        else:
            embedded_server.start()
        for module in ("prefect.main", *modules):
            import_module(module)
    return api


def _find_api() -> Api | None:
    from prefect.context import FlowRunContext
    from prefect.settings import get_current_settings

    configured = get_current_settings().api.url
    service = running_service()
    if (outer := FlowRunContext.get()) and not (service and configured == service.api):
        return Api(str(outer.client.api_url), ours=False)
    if service and (not os.environ.get("PREFECT_API_URL") or configured == service.api):
        return Api(service.api, ours=True)
    return Api(configured, ours=False) if configured else None


@contextmanager
def _loading_prefect() -> Iterator[None]:
    """Prefect is imported in here without telemetry and, unless already loaded, without its console log."""
    _prepare_environment()
    first = "prefect.main" not in sys.modules
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        with collector_paused():
            yield
    finally:
        if first:
            from labelweave.tasks.prefect.compat import silence_console_log

            silence_console_log()
            root.handlers[:], root.level = handlers, level


@cache
def _prepare_environment() -> None:
    os.environ.setdefault("DO_NOT_TRACK", "1")
    # The password of a server on this machine must not go to a web proxy.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if direct != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [direct, "127.0.0.1"]))


def _check_reachable(api: Api) -> None:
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
