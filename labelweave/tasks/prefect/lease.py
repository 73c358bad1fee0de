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
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import PrefectException
from prefect.states import State

LEASE_SECONDS = 300
SECONDS_BETWEEN_RENEWALS = 30.0

_lease_of_run: dict[UUID, UUID] = {}


def take_over_lease(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """An `on_running` hook, which hides the lease from Prefect's engine. The server still releases it."""
    if lease := state.state_details.deployment_concurrency_lease_id:
        _lease_of_run[flow_run.id] = lease
        state.state_details.deployment_concurrency_lease_id = None


@contextmanager
def renewing_lease(run_id: UUID) -> Iterator[None]:
    stop = Event()
    if lease := _lease_of_run.pop(run_id, None):
        Thread(
            target=copy_context().run, args=[_renew, lease, stop], daemon=True, name="labelweave-lease"
        ).start()
    try:
        yield
    finally:
        stop.set()


def _renew(lease: UUID, stop: Event) -> None:
    while not stop.is_set():
        with (
            suppress(httpx.HTTPError, PrefectException, RuntimeError),
            get_client(sync_client=True) as client,
        ):
            client.renew_concurrency_lease(lease, LEASE_SECONDS)
        stop.wait(SECONDS_BETWEEN_RENEWALS)
