"""The runner that computes tasks on Dask.

A task goes to the scheduler at once. When a worker starts it, a thread records it in Prefect and saves its
checkpoint, so that bookkeeping never delays work.
"""

import logging
import operator
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Lock
from typing import Any, Literal
from uuid import UUID, uuid4

import cloudpickle
import dask
from distributed import Future, KilledWorker
from distributed.client import ClosedClientError

from labelweave.core.runner import Handle, Task, without_checkpoint
from labelweave.tasks.dask.broadcast import Broadcast, BroadcastCache
from labelweave.tasks.dask.connection import POLL_SECONDS, Connection
from labelweave.tasks.dask.payloads import as_payload, pack, packed_size
from labelweave.tasks.dask.versions import blame_worker, worker_entry
from labelweave.tasks.dask.worker import TOPIC, TaskRequest
from labelweave.tasks.errors import EngineError
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.base import JobRunner, KeyedHandle
from labelweave.tasks.runners.checkpoints import MISSING, Checkpoints

# Anything smaller travels with each task that uses it.
LEAST_BROADCAST_BYTES = 20_000
# How much of the arguments no longer in use stays on the cluster for later stages. Jobs without
# checkpoints read their data as a stream, and keep only the latest.
RECENT_BYTES = 500e6
MOST_RECORDING_THREADS = 1024

log = logging.getLogger("labelweave")


@dataclass(frozen=True)
class FinalState:
    state: Literal["completed", "cached", "failed", "cancelled"]
    message: str = ""
    error: BaseException | None = None


@dataclass(eq=False)
class DaskHandle(KeyedHandle):
    """The handle of a task. Workers free its result when the handle is dropped."""

    runner: "DaskRunner"
    key: str
    stage: str
    name: str
    number: int
    inputs: list[UUID]
    id: UUID = field(default_factory=uuid4)
    future: Future | None = None
    broadcasts: list[Broadcast] = field(default_factory=list)
    input_keys: list[str] = field(default_factory=list)
    # What the worker has reported: its name, and later the task's seconds, size and failure.
    report: dict[str, Any] = field(default_factory=dict)
    value: Any = MISSING
    may_be_saved: bool = True
    # False for a part of the user's own Dask collection, which Prefect does not show.
    is_task: bool = True
    done: Event = field(default_factory=Event)
    _fetching: Lock = field(default_factory=Lock)

    def result(self) -> Any:
        value = self.fetched()
        self.runner.wait_while_paused()
        return value

    def wait(self) -> None:
        self.runner.wait_until_done(self)

    def fetched(self) -> Any:
        with self._fetching:
            if self.value is MISSING:
                self.value = self.runner.fetch(self)
        return self.value


# Records one task. It must call its second argument, which waits for the task to end.
Recorder = Callable[[DaskHandle, Callable[[], FinalState]], None]


@without_checkpoint
def _passes(test: Callable[[], bool]) -> bool:
    return test()


class DaskRunner(JobRunner):
    # A task costs the scheduler and Prefect some tens of milliseconds.
    grain = 0.5

    def __init__(
        self,
        connection: Connection,
        checkpoints: Checkpoints | None,
        progress: TaskProgress,
        record: Recorder,
    ) -> None:
        super().__init__(checkpoints, progress)
        self._connection = connection
        self.remote = not connection.embedded
        self._record = record
        self._entry = worker_entry()
        self._broadcasts = BroadcastCache(
            partial(self._submit, "data", "load_argument"), RECENT_BYTES if checkpoints else 0
        )
        self._context = copy_context()
        self._recording_threads = ThreadPoolExecutor(
            MOST_RECORDING_THREADS, thread_name_prefix="labelweave-task"
        )
        self._event_thread = ThreadPoolExecutor(1, thread_name_prefix="labelweave-events")
        self._lock = Lock()
        # Unfinished tasks by their key in Dask, and those among them with no recording thread yet.
        self._open: dict[Any, DaskHandle] = {}
        self._unrecorded: set[DaskHandle] = set()
        self._names: dict[Any, str] = {}
        self._sent_by_value: set[str] = set()
        self._logged: set[str] = set()
        connection.client.subscribe_topic(TOPIC, self._on_event)

    @property
    def slots(self) -> int:  # type: ignore[override]
        # An adaptive cluster starts empty, and grows with the work that it is shown.
        return self._connection.threads or 8

    def start(self, task: Task) -> Handle[Any]:
        self.wait_while_paused()
        self._connection.check()
        argument_keys = self.argument_keys(task)
        key = self.key_of(task, argument_keys)
        inputs = [a for a in task.arguments if isinstance(a, DaskHandle)]
        handle = DaskHandle(
            self,
            key,
            task.stage,
            task.name,
            0,
            [a.id for a in inputs if a.is_task],
            input_keys=[a.key for a in inputs],
        )
        handle.may_be_saved = task.may_be_saved
        handle.value = self.checkpoints.load(key) if self.checkpoints else MISSING
        if handle.value is not MISSING:
            handle.number = self.progress.plan(task)
            handle.done.set()
            self._recording_threads.submit(self._context.copy().run, self._record_and_count, handle)
            return handle

        request, futures = self._request(task, argument_keys, handle)
        with self._lock:  # The task's events must find it registered.
            self._connection.check()
            handle.future = future = self._submit(task.stage, "execute", pack(request), *futures)
            handle.number = self.progress.plan(task)
            self._open[future.key], self._names[future.key] = handle, task.name
            self._unrecorded.add(handle)
        future.add_done_callback(self._on_done)
        return handle

    def fetch(self, handle: DaskHandle) -> Any:
        assert handle.future is not None
        try:
            return self._connection.fetch(handle.future).value
        except Exception as error:
            explained = self._explain(error)
            if explained is error:
                raise
            raise explained from None

    def wait_until_done(self, handle: DaskHandle) -> None:
        while not handle.done.wait(POLL_SECONDS):
            self._connection.check()
        if handle.future is not None and handle.future.status in ("error", "cancelled"):
            handle.result()

    def holds_everywhere(self, test: Callable[[], bool]) -> bool:
        if not self.remote:
            return test()
        # An adaptive cluster starts a worker only for a task.
        if not self.submit("reach the data", _passes, test).result():
            return False
        run = partial(self._connection.client.run, test, on_error="return")
        return all(answer is True for answer in self._connection.ask(run).values())

    def compute(self, delayed: Any) -> Handle[Any]:
        if not self.remote:
            return super().compute(delayed)
        future = self._connection.client.compute(dask.delayed(as_payload)(delayed))
        # Dask's own key stays the same when the database or the file behind a collection changes.
        return DaskHandle(self, uuid4().hex, "data", "data", 0, [], future=future, is_task=False)

    def wait_while_paused(self) -> None:
        while self.progress.paused:
            self._connection.check()
            time.sleep(POLL_SECONDS)

    def close(self) -> None:
        self._connection.end()
        self._event_thread.shutdown()
        with self._lock:
            waiting, self._unrecorded = self._unrecorded, set()
        for handle in waiting:
            handle.done.set()  # It will never run.
            self._recording_threads.submit(self._context.copy().run, self._record_and_count, handle)
        self._recording_threads.shutdown()
        self._broadcasts.clear()
        for package in self._sent_by_value:
            with suppress(ValueError):
                cloudpickle.unregister_pickle_by_value(sys.modules[package])

    def finish(self) -> None:
        """Wait for the tasks whose results the job did not ask for, and for the last checkpoints."""
        while not self.progress.wait(POLL_SECONDS):
            self._connection.check()
        self.wait_while_paused()

    def _request(
        self, task: Task, argument_keys: list[str], handle: DaskHandle
    ) -> tuple[TaskRequest, list[Future]]:
        if self.remote:
            self._send_own_code_by_value()
        arguments, futures = [], {}
        for position, (argument, key) in enumerate(zip(task.arguments, argument_keys, strict=True)):
            value = None
            if isinstance(argument, DaskHandle) and argument.future is not None:
                futures[position] = argument.future
            else:
                value = argument.result() if isinstance(argument, Handle) else argument
                if broadcast := self._broadcast(key, value):
                    handle.broadcasts.append(broadcast)
                    value, futures[position] = None, broadcast.future
            arguments.append(value)
        return TaskRequest(task.name, task.call, arguments, list(futures)), list(futures.values())

    def _broadcast(self, key: str, value: Any) -> Broadcast | None:
        if broadcast := self._broadcasts.find(key):
            return broadcast
        packed = pack(value)
        return self._broadcasts.send(key, packed) if packed_size(packed) >= LEAST_BROADCAST_BYTES else None

    def _send_own_code_by_value(self) -> None:
        """Workers have no copy of the module that holds a user's own estimator."""
        for package in self._keys.own_packages - cloudpickle.list_registry_pickle_by_value():
            if package in sys.modules:
                cloudpickle.register_pickle_by_value(sys.modules[package])
                self._sent_by_value.add(package)

    def _submit(self, stage: str, function: str, *arguments: Any) -> Future:
        # Dask groups tasks by what comes before the hash, on its dashboard and to estimate their time.
        key = f"{re.sub(r'[^a-zA-Z]+', '-', stage)}-{uuid4().hex}"
        try:
            return self._connection.client.submit(operator.call, self._entry, function, *arguments, key=key)
        except ClosedClientError:
            raise self._connection.error or self._connection.lost() from None

    def _on_event(self, event: tuple[float, dict[str, Any]]) -> None:
        # This runs on the client's event loop, which must not wait for the lock.
        with suppress(RuntimeError):  # The job is over.
            self._event_thread.submit(self._context.copy().run, self._read_event, event[1])

    def _on_done(self, future: Future) -> None:
        with suppress(RuntimeError):
            self._event_thread.submit(self._read_done, future.key)

    def _read_event(self, fields: dict[str, Any]) -> None:
        with self._lock:
            handle = self._open.get(fields["key"])
        if handle is None:  # The event is another job's.
            return
        if "message" not in fields:
            handle.report.update(fields)
            self._start_recording(handle)
        elif fields["message"] not in self._logged:
            self._logged.add(fields["message"])
            log.log(fields["level"], "%s", fields["message"])

    def _read_done(self, key: Any) -> None:
        with self._lock:
            handle = self._open.pop(key)
        # Tasks arrive here in order of completion, so failed inputs are already known.
        if handle.report.get("failure") or not self.failed.isdisjoint(handle.input_keys):
            self.failed.add(handle.key)
        handle.done.set()
        self._start_recording(handle)

    def _start_recording(self, handle: DaskHandle) -> None:
        with self._lock:
            if handle in self._unrecorded:
                self._unrecorded.remove(handle)
                self._recording_threads.submit(self._context.copy().run, self._record_and_count, handle)

    def _record_and_count(self, handle: DaskHandle) -> None:
        try:
            self._record(handle, partial(self._wait_for, handle))
        finally:
            self.progress.finish(handle.number, reused=handle.future is None)

    def _wait_for(self, handle: DaskHandle) -> FinalState:
        if handle.future is None:
            return FinalState("cached", "Taken from a checkpoint.")
        while self._connection.error is None and not handle.done.wait(POLL_SECONDS):
            pass
        if handle.future.status == "error":
            return self._failure(handle)
        if handle.future.status not in ("finished", "lost"):
            return FinalState("cancelled", "The run ended first.")
        if failure := handle.report.get("failure"):
            return FinalState("failed", failure)
        seconds, size = handle.report.get("seconds", 0.0), handle.report.get("size", 0)
        if (
            self.checkpoints
            and handle.may_be_saved
            and handle.key not in self.failed
            and self.checkpoints.worth_keeping(seconds, size)
        ):
            with suppress(Exception):  # The error is raised again where the result is used.
                self.checkpoints.save(handle.key, handle.fetched(), seconds)
        return FinalState("completed", f"{seconds:.2f} s on worker {handle.report.get('worker_name')}.")

    def _failure(self, handle: DaskHandle) -> FinalState:
        assert handle.future is not None
        error = handle.future.exception()
        if not handle.report and handle.inputs and not isinstance(error, KilledWorker):
            return FinalState("cancelled", "A task that it needs failed.")
        return FinalState("failed", error=self._explain(error))

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, KilledWorker):
            name = self._names.get(error.task, "that loads the data")
            return EngineError(
                f"The task {name} killed its worker {error.allowed_failures + 1} times, most likely by "
                "running out of memory. Give the workers more memory, or use a lighter method."
            )
        from_task = any(note.startswith("In the task") for note in getattr(error, "__notes__", ()))
        if from_task or isinstance(error, EngineError):
            return error
        if isinstance(error, (ImportError, AttributeError)):
            return blame_worker(self._connection, error)
        if isinstance(error, (CancelledError, OSError)) or self._connection.client.status != "running":
            return self._connection.error or self._connection.lost()
        return error
