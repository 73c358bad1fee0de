"""Finding the Dask cluster for a job, and connecting to it."""

import logging
import os
import ssl
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Security

from labelweave.core.errors import UserError
from labelweave.tasks.dask import compat
from labelweave.tasks.dask.connection import Connection, connect_timeout
from labelweave.tasks.dask.local_cluster import NO_MESSAGE_LOG, TLS_FILES, embedded_cluster, read_security
from labelweave.tasks.dask.versions import check_workers
from labelweave.tasks.errors import EngineError
from labelweave.tasks.processes.service import running_service
from labelweave.tasks.redaction import redact
from labelweave.tasks.settings import EngineSettings


@contextmanager
def connect(settings: EngineSettings) -> Iterator[Connection]:
    """The cluster in `settings`, in `LABELWEAVE_CLUSTER`, of `labelweave up`, or else an embedded one."""
    cluster, tls = _choose(settings)
    # Large arguments go through the scheduler on purpose: there they outlive any worker.
    warnings.filterwarnings("ignore", "Sending large graph", UserWarning, "distributed")
    with ExitStack() as stack:
        stack.enter_context(compat.silence_logging_cmgr(logging.CRITICAL))
        embedded = cluster is None
        if embedded:
            cluster = stack.enter_context(embedded_cluster(settings.threads))
        with dask.config.set(NO_MESSAGE_LOG):
            client = open_client(cluster, tls)
        stack.callback(compat.close_quietly, client)
        connection = Connection(client, None if embedded else _dashboard(client))
        stack.callback(connection.end)
        if not embedded:
            check_workers(connection)
        yield connection


def _choose(settings: EngineSettings) -> tuple[Any, Any]:
    if settings.cluster is not None or settings.workers is not None:
        return settings.cluster, settings.tls
    if address := os.environ.get("LABELWEAVE_CLUSTER"):
        return address, os.environ.get("LABELWEAVE_TLS")
    service = running_service()
    return (service.scheduler, service.tls) if service else (None, None)


def open_client(cluster: Any, tls: Any = None) -> Client:
    """A client of the job's own, even if the user gave one: closing it cancels this job's tasks alone."""
    security = None
    if isinstance(cluster, Client):
        cluster, security = cluster.scheduler.address, cluster.security
    elif isinstance(cluster, str):
        cluster, security = _address(cluster, tls), tls and _security(Path(tls).expanduser())
    elif not hasattr(cluster, "scheduler_address"):
        raise UserError(
            f"cluster must be an address, a Dask client or a Dask cluster, not {type(cluster).__name__}."
        )
    try:
        return compat.TimeLimitedClient(
            cluster, security=security, set_as_default=False, timeout=connect_timeout(), name="labelweave"
        )
    except (OSError, TimeoutError) as error:
        address = redact(getattr(cluster, "scheduler_address", cluster))
        advice = "that --tls holds a certificate that it accepts" if security else "whether it needs --tls"
        raise EngineError(
            f"Cannot reach a Dask scheduler at {address}. Check that it is running, and {advice}."
        ) from error


def _address(typed: str, tls: Any) -> str:
    shown = redact(typed)
    try:
        scheme, place = compat.parse_address(
            typed.strip().rstrip("/") if "://" in typed else f"{'tls' if tls else 'tcp'}://{typed.strip()}"
        )
        if scheme in ("tcp", "tls"):
            compat.parse_host_port(place)
    except ValueError:
        raise UserError(f"{shown} is not a scheduler's address. Write it as tls://HOST:PORT.") from None
    if scheme in ("http", "https"):
        raise UserError(f"{shown} looks like a dashboard. Give the scheduler's address, as tls://HOST:PORT.")
    if tls and scheme == "tcp":
        raise UserError(
            f"{shown} is not encrypted, but --tls is given. Write it as tls://{redact(typed)[6:]}."
        )
    if scheme == "tls" and not tls and not dask.config.get("distributed.comm.tls.ca-file"):
        raise UserError(f"{shown} needs a certificate. Add --tls FOLDER, with {', '.join(TLS_FILES)} in it.")
    return f"{scheme}://{place}"


def _security(folder: Path) -> Security:
    security = read_security(folder)
    try:
        security.get_connection_args("client")
    except (OSError, ssl.SSLError) as error:
        raise UserError(f"{folder} must hold a matching {', '.join(TLS_FILES)}: {error}") from None
    return security


def _dashboard(client: Client) -> str | None:
    with suppress(KeyError):
        return client.dashboard_link
    return None
