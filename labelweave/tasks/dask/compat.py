"""Every use of Dask's internals. Check these before raising Dask's version cap."""

import asyncio
import signal
from contextlib import suppress
from typing import Any

import dask
from distributed import Client, Scheduler, Status, Worker
from distributed.comm.addressing import parse_address, parse_host_port
from distributed.comm.inproc import global_manager
from distributed.deploy.utils import nprocesses_nthreads
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

__all__ = ["MEMORY_LIMIT", "nprocesses_nthreads", "parse_address", "parse_host_port", "silence_logging_cmgr"]

LOOPBACK = "127.0.0.1"
_OWN_NAMES = (LOOPBACK, "localhost")
_SECONDS_TO_CLOSE = 5


class TimeLimitedClient(Client):
    """Also limits the wait for the scheduler's first answer. Dask only limits the wait for a connection."""

    def start(self, **options: Any) -> None:
        try:
            super().start(callback_timeout=options["timeout"] + 1, **options)
        except TimeoutError:
            close_quietly(self)
            raise


def close_quietly(client: Client) -> None:
    with suppress(OSError, TimeoutError):
        client.close(timeout=_SECONDS_TO_CLOSE)


def event_loop(client: Any) -> asyncio.AbstractEventLoop:
    return client.loop.asyncio_loop


def is_abandoned(worker: Worker, key: Any) -> bool:
    """Whether no client wants a running task's result any more, or its worker is closing."""
    task = worker.state.tasks.get(key)
    return task is None or task.state == "cancelled" or worker.status in (Status.closing, Status.closed)


def use_loopback_in_process() -> None:
    """Sets the host of `inproc` addresses, which Dask would find by routing towards a public DNS server."""
    global_manager._ip = global_manager._ip or LOOPBACK


class _QueueingScheduler(Scheduler):
    """Gives each task to the first free thread: on one machine, an idle core costs more than a copy."""

    def is_rootish(self, ts: Any) -> bool:
        return not ts.worker_restrictions


class _NoWebServer:
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Does nothing. Dask would open a port for metrics and logs even without a dashboard."""


class QuietScheduler(_NoWebServer, _QueueingScheduler):
    pass


class DashboardScheduler(_QueueingScheduler):
    """Serves the dashboard only under a loopback host name, and not to other sites' scripts."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        from distributed.dashboard.scheduler import applications
        from tornado.web import ErrorHandler

        super().start_http_server(*arguments, **options)
        # Merely opening this page makes each worker write hundreds of megabytes.
        applications.pop("/hardware", None)
        origins = [f"{name}:{self.http_server.port}" for name in _OWN_NAMES]
        dask.config.set({"distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin": origins})
        site, route = self.http_application, self.http_application.find_handler

        def find_handler(request: Any, **details: Any) -> Any:
            if request.host_name in _OWN_NAMES:
                return route(request, **details)
            return site.get_handler_delegate(request, ErrorHandler, {"status_code": 403})

        site.find_handler = find_handler  # type: ignore[method-assign]


class EmbeddedWorker(_NoWebServer, Worker):
    async def close(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        # An interrupted job should not wait for a compiled kernel to return.
        return await super().close(*arguments, **{**options, "executor_wait": False})


class ProcessWorker(_NoWebServer, Worker):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # A terminal sends Ctrl-C to every process. The parent stops its workers in good order.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().__init__(*arguments, **options)
