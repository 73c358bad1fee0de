"""Opens the port, and runs the application on uvicorn."""

import gc
import logging
import os
import socket
from collections.abc import Collection
from ipaddress import ip_address
from typing import Any

import uvicorn

from labelweave.core.errors import UserError
from labelweave.data.io.files import Location, display_name
from labelweave.service.app import create_app
from labelweave.service.watcher import ModelWatcher

log = logging.getLogger("labelweave")
_SHUTDOWN_SECONDS = 10


def serve(
    model: Location, host: str, port: int, token: str | None = None, trust: Collection[str] = ()
) -> None:
    """Serves a model file until the process is told to stop. Connections are refused until it is warm."""
    with bind(host, port, has_token=bool(token)) as listener:
        watcher = ModelWatcher(model, trust)
        on_loopback = ip_address(listener.getsockname()[0]).is_loopback
        app = create_app(watcher, token, on_loopback)
        with watcher.watching():
            run(app, listener, display_name(model))


def bind(host: str, port: int, has_token: bool) -> socket.socket:
    """A socket that holds the port but does not listen yet."""
    try:
        # IPv4 sorts first, since that is what most clients mean by localhost.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not has_token and not ip_address(address[0]).is_loopback:
            raise UserError(
                f"Other machines can reach {host}, so the server needs a token. Put a long random one in "
                "the environment variable LABELWEAVE_SERVE_TOKEN, or in a file named by --token-file."
            )
        listener = socket.socket(family, kind, protocol)
        # Lets a restarted server take its port back at once. On Windows it would let two servers share it.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error}. Try another --port or --host."
        ) from None
    return listener


def run(app: Any, listener: socket.socket, name: str) -> None:
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        # A query string could hold a row, so requests are not logged.
        access_log=False,
        log_level="error",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    # Later collections need not sweep through the libraries, which would stall requests.
    gc.freeze()
    listener.listen(config.backlog)
    host, port = listener.getsockname()[:2]
    log.info("Serving %s at http://%s:%d", name, f"[{host}]" if ":" in host else host, port)
    uvicorn.Server(config).run([listener])
