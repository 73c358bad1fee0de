"""Dask clusters on this machine: inside the job's process, or as the processes of `labelweave up`."""

import logging
from pathlib import Path

import dask
from distributed import Nanny, Security, SpecCluster

from labelweave.tasks.dask import compat
from labelweave.tasks.processes.home import private_file, private_folder

TLS_FILES = ("ca.pem", "cert.pem", "key.pem")
# Dask would keep the last thousand messages of each connection, with the data in them.
NO_MESSAGE_LOG = {"distributed.admin.low-level-log-length": 0}
_SETTINGS = {
    **NO_MESSAGE_LOG,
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


def embedded_cluster(workers: int) -> SpecCluster:
    """Workers on threads of this process. They share its memory, and no port is open."""
    compat.use_loopback_in_process()
    options = {"protocol": "inproc", "nthreads": 1, "memory_limit": 0, "local_directory": _scratch()}
    with dask.config.set(
        {**_SETTINGS, "distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
    ):
        return SpecCluster(
            scheduler={"cls": compat.QuietScheduler, "options": {"protocol": "inproc", "dashboard": False}},
            workers={str(n + 1): {"cls": compat.EmbeddedWorker, "options": options} for n in range(workers)},
        )


def process_cluster(
    workers: int | None, memory_limit: str | None, tls: Path, dashboard: bool = False
) -> SpecCluster:
    """Worker processes on loopback, which admit only holders of the certificate in `tls`."""
    processes, threads = (workers, 1) if workers else compat.nprocesses_nthreads()
    security = read_security(tls)
    host = compat.LOOPBACK
    shared = {"protocol": "tls", "host": host, "security": security, "dashboard_address": f"{host}:0"}
    worker = {
        **shared,
        "worker_class": compat.ProcessWorker,
        "nthreads": threads,
        # One large task may use what the others leave.
        "memory_limit": memory_limit or int(0.9 * compat.MEMORY_LIMIT),
        "local_directory": _scratch(),
        "preload": ["labelweave.tasks.preload"],
        "silence_logs": logging.CRITICAL,
    }
    routes = [r for r in dask.config.get("distributed.scheduler.http.routes") if not r.endswith(".proxy")]
    dask.config.set({**_SETTINGS, "distributed.scheduler.http.routes": routes})
    return SpecCluster(
        scheduler={
            "cls": compat.DashboardScheduler if dashboard else compat.QuietScheduler,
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
