"""A job's Dask client, wrapped so that waits end with an error when the cluster is lost."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import wait
from threading import Event, Thread
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future

from labelweave.core.errors import Cancelled
from labelweave.tasks.dask.compat import event_loop
from labelweave.tasks.errors import RESUME, EngineError
from labelweave.tasks.redaction import redact

POLL_SECONDS = 0.2
SECONDS_BETWEEN_PINGS = 1.0

log = logging.getLogger("labelweave")


def connect_timeout() -> float:
    """The seconds that a scheduler may take to answer, from Dask's configuration."""
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


class Connection:
    def __init__(self, client: Client, dashboard: str | None = None) -> None:
        self.client = client
        self.address = redact(client.scheduler.address)
        self.embedded = self.address.startswith("inproc")
        self.dashboard = dashboard
        self.error: Exception | None = None
        self._ended = Event()
        self.threads = self._count_threads()
        self._worker_wait = float(os.environ.get("LABELWEAVE_WORKER_WAIT_SECONDS") or 600)
        if not self.embedded:
            Thread(target=self._watch, daemon=True, name="labelweave-cluster-watch").start()

    def end(self, error: Exception | None = None) -> None:
        """Make every wait, now and later, raise `error`."""
        self.error = self.error or error or Cancelled()
        self._ended.set()

    def check(self) -> None:
        if self.error is not None:
            raise self.error

    def lost(self) -> EngineError:
        return EngineError(f"Lost the Dask scheduler at {self.address}. Check that it is running. {RESUME}")

    def fetch(self, future: Future) -> Any:
        return self.ask(lambda: self.client.gather(future, asynchronous=True))

    def ask(self, call: Callable[[], Any], timeout: float = float("inf")) -> Any:
        """The answer to a request of the client's, which `call` makes on the client's event loop."""

        async def run() -> Any:
            return await call()

        self.check()
        answer = asyncio.run_coroutine_threadsafe(run(), event_loop(self.client))
        deadline = time.monotonic() + timeout
        while not wait([answer], POLL_SECONDS).done:
            self.check()
            if time.monotonic() > deadline:
                raise TimeoutError
        return answer.result()

    def _count_threads(self) -> int:
        # A scheduler that is taking in a large argument is slow to answer.
        timeout = float("inf") if self.embedded else 2 * connect_timeout()
        try:
            return sum(self.ask(lambda: self.client.nthreads(asynchronous=True), timeout).values())
        except Exception:
            raise self.lost() from None

    def _watch(self) -> None:
        """Polls for a silent scheduler or a cluster without workers, which Dask does not notice."""
        had_workers_at, told = time.monotonic(), False
        while not self._ended.wait(SECONDS_BETWEEN_PINGS):
            try:
                self.threads = self._count_threads()
            except EngineError as error:
                self.end(error)
                return
            if self.threads:
                had_workers_at, told = time.monotonic(), False
            elif time.monotonic() - had_workers_at > self._worker_wait:
                self.end(
                    EngineError(
                        f"The Dask scheduler at {self.address} has had no workers for "
                        f"{self._worker_wait:g} s. Start some, or raise LABELWEAVE_WORKER_WAIT_SECONDS."
                    )
                )
            elif not told:
                told = True
                log.warning("Waiting for workers to join the Dask scheduler at %s.", self.address)
