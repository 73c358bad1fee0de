"""Decides who may talk to the server."""

import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from labelweave.service.protocol import Refusal

# A probe has no token, and a person needs the page to enter one. Neither tells anything about the model.
OPEN_PATHS = ("/health", "/")


class Guard:
    """ASGI middleware that refuses other sites' pages, a foreign `Host` on loopback, and a wrong token."""

    def __init__(self, app: Callable[..., Awaitable[None]], token: str | None, on_loopback: bool) -> None:
        self._app, self._on_loopback = app, on_loopback
        self._token = token.encode() if token else None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        refusal = self._refusal(scope["path"], dict(scope["headers"])) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> Refusal | None:
        host = headers.get(b"host", b"")
        # A site can point its own name at 127.0.0.1, and its pages then count as the same origin.
        if self._on_loopback and not _names_this_machine(host.decode("latin-1")):
            return Refusal(403, "This server answers only to localhost and to loopback addresses.")
        if headers.get(b"origin") not in (None, b"http://" + host, b"https://" + host):
            return Refusal(403, "Pages from other origins may not call this server.")
        if self._token and path not in OPEN_PATHS:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self._token):
                message = "Send the server's token in the header 'Authorization: Bearer TOKEN'."
                return Refusal(401, message, {"WWW-Authenticate": "Bearer"})
        return None


def _names_this_machine(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    return False
