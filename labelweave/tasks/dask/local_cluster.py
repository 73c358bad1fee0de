"""Dask clusters on this machine: inside the job's process, or as the processes of `labelweave up`."""

import logging
import signal
from pathlib import Path
from typing import Any

import dask
from distributed import Nanny, Scheduler, Security, SpecCluster, Worker
from distributed.comm.inproc import global_manager
from distributed.deploy.utils import nprocesses_nthreads
from distributed.system import MEMORY_LIMIT

from labelweave.tasks.processes.home import private_file, private_folder

LOOPBACK = "127.0.0.1"
_OWN_NAMES = (LOOPBACK, "localhost")
TLS_FILES = ("ca.pem", "cert.pem", "key.pem")
# Dask would keep the last thousand messages of each connection, with the data in them.
FORGETFUL = {"distributed.admin.low-level-log-length": 0}
_SETTINGS = {
    **FORGETFUL,
    "distributed.scheduler.worker-saturation": 1.0,
    # It would drop a worker's copy of the data between two stages.
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    # A local worker's death shows at once. Silence only means that a task holds the GIL.
    "distributed.scheduler.worker-ttl": None,
    # By default a worker that takes over 15 s to restart is given up for good.
    "distributed.deploy.lost-worker-timeout": "3650d",
    # Dask's value hands each freed array back to the system, and the next one pays for new pages.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.tick.interval": "500ms",
}


class _QueueingScheduler(Scheduler):
    """Gives each task to the first free thread: on one machine, an idle core costs more than a copy."""

    def is_rootish(self, ts: Any) -> bool:
        return not ts.worker_restrictions


class _NoWebServer:
    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Dask opens a port for metrics and logs even without a dashboard."""


class _QuietScheduler(_NoWebServer, _QueueingScheduler):
    pass


class _DashboardScheduler(_QueueingScheduler):
    """Its pages answer to this machine's own names only, and not to scripts from other sites."""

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


class _EmbeddedWorker(_NoWebServer, Worker):
    async def close(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        # An interrupted job should not wait for a compiled kernel to return.
        return await super().close(*arguments, **{**options, "executor_wait": False})


class _ProcessWorker(_NoWebServer, Worker):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        # A terminal sends Ctrl-C to every process. The parent stops its workers in good order.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().__init__(*arguments, **options)


def embedded_cluster(workers: int) -> SpecCluster:
    """Workers on threads of this process. They share its memory, and no port is open."""
    # Dask would find this name by routing a socket towards a public DNS server.
    global_manager._ip = global_manager._ip or LOOPBACK
    options = {"protocol": "inproc", "nthreads": 1, "memory_limit": 0, "local_directory": _scratch()}
    with dask.config.set(
        {**_SETTINGS, "distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    ):
        return SpecCluster(
            scheduler={"cls": _QuietScheduler, "options": {"protocol": "inproc", "dashboard": False}},
            workers={str(n + 1): {"cls": _EmbeddedWorker, "options": options} for n in range(workers)},
        )


def process_cluster(
    workers: int | None, memory_limit: str | None, tls: Path, dashboard: bool = False
) -> SpecCluster:
    """Worker processes on loopback, which admit only holders of the certificate in `tls`."""
    processes, threads = (workers, 1) if workers else nprocesses_nthreads()
    security = read_security(tls)
    shared = {"protocol": "tls", "host": LOOPBACK, "security": security, "dashboard_address": f"{LOOPBACK}:0"}
    worker = {
        **shared,
        "worker_class": _ProcessWorker,
        "nthreads": threads,
        # One large task may use what the others leave.
        "memory_limit": memory_limit or int(0.9 * MEMORY_LIMIT),
        "local_directory": _scratch(),
        "preload": ["labelweave.tasks.preload"],
        "silence_logs": logging.CRITICAL,
    }
    routes = [r for r in dask.config.get("distributed.scheduler.http.routes") if not r.endswith(".proxy")]
    dask.config.set({**_SETTINGS, "distributed.scheduler.http.routes": routes})
    return SpecCluster(
        scheduler={
            "cls": _DashboardScheduler if dashboard else _QuietScheduler,
            "options": {**shared, "port": 0, "dashboard": dashboard},
        },
        workers={str(n + 1): {"cls": Nanny, "options": worker} for n in range(processes)},
        security=security,
        silence_logs=logging.CRITICAL,
    )


def write_certificate(folder: Path) -> None:
    """A new self-signed certificate, which is its own authority."""
    made = Security.temporary()
    for name, text in zip(
        TLS_FILES, (made.tls_ca_file, made.tls_client_cert, made.tls_client_key), strict=True
    ):
        with private_file(folder / name) as file:
            file.write(text.encode())


def read_security(folder: Path) -> Security:
    authority, certificate, key = (str(folder / name) for name in TLS_FILES)
    roles = ("client", "scheduler", "worker")
    files = {
        f"tls_{role}_{part}": path for role in roles for part, path in (("cert", certificate), ("key", key))
    }
    return Security(require_encryption=True, tls_ca_file=authority, **files)


def _scratch() -> str:
    return str(private_folder("dask"))
