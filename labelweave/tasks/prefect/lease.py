"""Renewing a scheduled run's claim to be its schedule's only run.

Prefect's own renewal ends the run when it fails, as it does whenever the server is away for a few seconds.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Event, Thread
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.exceptions import PrefectException

SECONDS_BETWEEN_RENEWALS = 30.0


@contextmanager
def renewing_lease(lease: UUID, seconds: float, **_: Any) -> Iterator[None]:
    """Renews the lease for `seconds` again and again, and after a failure tries at the next turn."""
    stop = Event()

    def renew() -> None:
        while not stop.is_set():
            with (
                suppress(httpx.HTTPError, PrefectException, RuntimeError),
                get_client(sync_client=True) as client,
            ):
                client.renew_concurrency_lease(lease, seconds)
            stop.wait(SECONDS_BETWEEN_RENEWALS)

    Thread(target=copy_context().run, args=[renew], daemon=True, name="labelweave-lease").start()
    try:
        yield
    finally:
        stop.set()
