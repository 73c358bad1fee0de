"""Beginning a job's work while its embedded Prefect server starts.

The work keeps the calling thread, so that Ctrl-C reaches it. The flow run is on another thread, where it
first records what has happened so far.
"""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context, copy_context
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from threading import Event, Thread, current_thread, main_thread
from typing import Any, Generic, NoReturn, TypeVar

from prefect.exceptions import TerminationSignal

from labelweave.core.errors import UserError
from labelweave.tasks.dask.cluster import connect
from labelweave.tasks.dask.connection import POLL_SECONDS, Connection
from labelweave.tasks.errors import EngineError
from labelweave.tasks.prefect.abandoned import holding_run_lock
from labelweave.tasks.prefect.api import prefect_api
from labelweave.tasks.prefect.flow_run import DaskWork, FlowRun, run_as_flow
from labelweave.tasks.prefect.history import history_period
from labelweave.tasks.prefect.run_watch import watching
from labelweave.tasks.prefect.task_runs import TaskRuns, copying_log
from labelweave.tasks.processes.embedded_server import embedded_url
from labelweave.tasks.runners.dask import DaskHandle, FinalState

T = TypeVar("T")


def run_before_server(run: FlowRun, work: DaskWork[T]) -> T:
    """Does `work` at once, and returns when the server has recorded it as `run`."""
    history_period()  # A mistaken setting is refused before any work.
    record = _LateRecord(run, work)
    thread = Thread(target=copy_context().run, args=[record.keep], daemon=True, name="labelweave-flow-run")
    with _raising_on_sigterm():
        thread.start()
        try:
            with copying_log(record.calls.put), connect(work.settings) as connection:
                record.connected.set_result(connection)
                record.outcome.set_result(work.on(connection, record.add_task))
        except BaseException as error:
            if not record.outcome.done():
                record.outcome.set_exception(error)
            if not record.connected.done():
                record.connected.set_exception(error)
            raise
        finally:
            record.calls.put(None)
            thread.join()
    if isinstance(record.error, UserError):
        raise EngineError(f"The job's work is done, but was not recorded. {record.error}")
    if record.error:
        raise record.error
    return record.outcome.result()


class _LateRecord(Generic[T]):
    """The flow run of work that goes on elsewhere, and may have begun before it."""

    def __init__(self, run: FlowRun, work: DaskWork[T]) -> None:
        self._run, self._progress = run, work.progress
        self._task_runs = TaskRuns()
        self._context: Context | None = None
        self._started_or_failed = Event()
        self.connected: Future[Connection] = Future()
        self.outcome: Future[T] = Future()
        # What is to be done inside the flow run, in order. None ends it.
        self.calls: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.error: Exception | None = None

    def keep(self) -> None:
        try:
            embedded_url()
            with prefect_api() as api:
                run_as_flow(self._run, self._follow, api, self._progress)
        except Exception as error:
            self.error = error
            if self.connected.exception() is None:
                self.connected.result().end(error)
        except BaseException:  # The work's own interruption, which its thread raises too.
            pass
        finally:
            self._started_or_failed.set()

    def add_task(self, handle: DaskHandle, wait: Callable[[], FinalState]) -> None:
        """A `Recorder`. A task that ends before the flow run starts is queued, without its result."""
        while not self._started_or_failed.is_set() and not handle.done.wait(POLL_SECONDS):
            pass
        if self._context is not None:
            self._context.copy().run(self._task_runs, handle, wait)
        else:
            final, names = wait(), replace(handle, future=None, value=None, broadcasts=[])
            self.calls.put(partial(self._task_runs, names, lambda: final))

    def _follow(self) -> T:
        with holding_run_lock():
            self._context = copy_context()
            self._started_or_failed.set()
            if self.connected.exception() is not None:
                return self._catch_up()
            with watching(self.connected.result(), self._progress):
                return self._catch_up()

    def _catch_up(self) -> T:
        for call in iter(self.calls.get, None):
            call()
        return self.outcome.result()


@contextmanager
def _raising_on_sigterm() -> Iterator[None]:
    """Lets the run be marked as Crashed before SIGTERM takes effect, as Prefect does on the main thread."""
    if current_thread() is not main_thread() or signal.getsignal(signal.SIGTERM) is None:
        yield
        return
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except TerminationSignal:
        signal.signal(signal.SIGTERM, before)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def _terminate(number: int, _: Any) -> NoReturn:
    raise TerminationSignal(signal=number)
