"""`labelweave up`: a Prefect server, a Dask cluster and a worker for the deployments, until told to stop."""

import gc
import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from labelweave.core.errors import UserError
from labelweave.tasks.errors import EngineError
from labelweave.tasks.prefect.api import Api, prefect_api
from labelweave.tasks.processes.children import Child
from labelweave.tasks.processes.home import private_folder
from labelweave.tasks.processes.prefect_server import start_server
from labelweave.tasks.processes.prefect_worker import start_worker
from labelweave.tasks.processes.service import Service, announcing, sole_service
from labelweave.tasks.settings import EngineSettings

USUAL_PORT = 4200
SECONDS_BETWEEN_CHECKS = 1.0
CHECKS_BETWEEN_DELETIONS = 60

log = logging.getLogger("labelweave")


class _Supervised:
    """A child whose log is kept short, and which is started again when it dies."""

    def __init__(self, start: Callable[[], Child]) -> None:
        self._start = start
        self.child = start()

    def look_after(self) -> None:
        self.child.rotate_log()
        if not self.child.alive:
            log.warning(
                "%s stopped, and is being restarted. Its log is %s.", self.child.title, self.child.log
            )
            self.stop()
            self.child = self._start()
            try:
                self.child.wait_until_ready()
            except EngineError as error:
                log.warning("%s", error)

    def stop(self) -> None:
        self.child.stop()


def serve(
    port: int | None,
    settings: EngineSettings,
    memory_limit: str | None,
    with_dashboard: bool,
    when_ready: Callable[[Service], None],
) -> None:
    """Returns after Ctrl-C or SIGTERM, once all that it started has stopped."""
    signals: list[int] = []
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        _on_stop_signals(partial(_interrupt, signals))
        stack.enter_context(sole_service())
        server = _Supervised(partial(start_server, _free_port(port)))
        stack.callback(server.stop)
        scheduler, tls, dashboard = _cluster(stack, settings, memory_limit, with_dashboard)
        service = Service(server.child.wait_until_ready(), scheduler, tls, dashboard, os.getpid())
        stack.enter_context(
            prefect_api("labelweave.flows.scheduling.deployments", api=Api(service.api, ours=True))
        )
        import httpx
        from prefect import get_client

        from labelweave.flows.scheduling.deployments import deploy_every_flow
        from labelweave.tasks.prefect.abandoned import crash_abandoned_runs
        from labelweave.tasks.prefect.history import delete_old_runs

        delete_old_runs()
        crash_abandoned_runs()
        with get_client(sync_client=True) as client:
            deploy_every_flow(client)
        stack.enter_context(announcing(service))
        worker = _Supervised(partial(start_worker, service.api))
        stack.callback(worker.stop)
        worker.child.wait_until_ready()
        gc.freeze()  # The scheduler runs here, and would stall for each sweep through the libraries.
        when_ready(service)
        # Python drops an exception that is raised inside a callback of the garbage collector.
        for check in takewhile(lambda _: not signals, count(1)):
            time.sleep(SECONDS_BETWEEN_CHECKS)
            server.look_after()
            worker.look_after()
            with suppress(httpx.HTTPError):
                crash_abandoned_runs()
                if check % CHECKS_BETWEEN_DELETIONS == 0:
                    delete_old_runs()


def _interrupt(signals: list[int], number: int, _: Any) -> None:
    signals.append(number)
    _on_stop_signals(signal.SIG_IGN)  # A second Ctrl-C must not cut the clearing up short.
    log.info("Stopping.")
    raise KeyboardInterrupt


def _on_stop_signals(handler: Any) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)


def _free_port(wanted: int | None) -> int:
    try:
        with socket.create_server(("127.0.0.1", USUAL_PORT if wanted is None else wanted)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        if wanted is None:
            return _free_port(0)
        raise UserError(
            f"Cannot listen on port {wanted}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None


def _cluster(
    stack: ExitStack, settings: EngineSettings, memory_limit: str | None, with_dashboard: bool
) -> tuple[str, str | None, str | None]:
    """The scheduler's address, the folder of its certificate, and its dashboard."""
    from labelweave.tasks.dask.cluster import connect
    from labelweave.tasks.dask.compat import silence_logging_cmgr
    from labelweave.tasks.dask.local_cluster import process_cluster, write_certificate

    if settings.cluster is not None:
        with connect(settings) as connection:
            tls = str(Path(settings.tls).expanduser().absolute()) if settings.tls else None
            return settings.cluster, tls, connection.dashboard
    folder = private_folder("tls")
    write_certificate(folder)
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
    cluster = stack.enter_context(process_cluster(settings.workers, memory_limit, folder, with_dashboard))
    return cluster.scheduler_address, str(folder), cluster.dashboard_link or None
