"""The runner that computes tasks on Dask.

A task goes to the scheduler at once. Its record in Prefect follows on a thread of its own, from the
moment that a worker takes it up, so bookkeeping never delays work.
"""

import logging
import operator
import re
import sys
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
from distributed import Future, KilledWorker
from distributed.client import ClosedClientError

from labelweave.core.runner import Handle, Task
from labelweave.tasks.dask.broadcast import Shipment, Shipments
from labelweave.tasks.dask.connection import POLL_SECONDS, Connection
from labelweave.tasks.dask.payloads import pack, packed_size
from labelweave.tasks.dask.versions import MISMATCH, worker_entry
from labelweave.tasks.dask.worker import TOPIC, Order
from labelweave.tasks.errors import EngineError
from labelweave.tasks.progress import Tally
from labelweave.tasks.runners.base import JobRunner, Keyed
from labelweave.tasks.runners.checkpoints import MISSING, Checkpoints

# Anything smaller travels with each task that uses it.
LEAST_SHIPPED_BYTES = 20_000
# Arguments that no handle needs, kept for later stages. A job without checkpoints streams, and keeps few.
RECENT_BYTES = 500e6
MOST_FOLLOWED_TASKS = 1024

log = logging.getLogger("labelweave")


@dataclass(frozen=True)
class Ending:
    state: Literal["completed", "cached", "failed", "cancelled"]
    message: str = ""
    error: BaseException | None = None


@dataclass(eq=False)
class Piece(Keyed):
    """The handle of a task. Workers free its result when the handle is dropped."""

    runner: "DaskRunner"
    key: str
    stage: str
    name: str
    number: int
    inputs: list[UUID]
    id: UUID = field(default_factory=uuid4)
    future: Future | None = None
    shipments: list[Shipment] = field(default_factory=list)
    input_keys: list[str] = field(default_factory=list)
    # What the worker has reported: its name, and later the task's seconds, size and failure.
    news: dict[str, Any] = field(default_factory=dict)
    value: Any = MISSING
    done: Event = field(default_factory=Event)
    _fetching: Lock = field(default_factory=Lock)

    def result(self) -> Any:
        with self._fetching:
            if self.value is MISSING:
                self.value = self.runner.fetch(self)
        return self.value


# Records a piece while it calls the second argument, which waits for the piece to end.
Recorder = Callable[[Piece, Callable[[], Ending]], None]


class DaskRunner(JobRunner):
    # A task costs the scheduler and Prefect some tens of milliseconds.
    grain = 0.5

    def __init__(
        self, connection: Connection, checkpoints: Checkpoints | None, tally: Tally, record: Recorder
    ) -> None:
        super().__init__(checkpoints, tally)
        self._connection = connection
        self.remote = not connection.embedded
        self._record = record
        self._entry = worker_entry()
        self._shipments = Shipments(partial(self._submit, "data", "hold"), RECENT_BYTES if checkpoints else 0)
        self._context = copy_context()
        self._followers = ThreadPoolExecutor(MOST_FOLLOWED_TASKS, thread_name_prefix="labelweave-task")
        self._inbox = ThreadPoolExecutor(1, thread_name_prefix="labelweave-news")
        self._lock = Lock()
        # Unfinished pieces by their key in Dask, and those among them that have no follower yet.
        self._open: dict[Any, Piece] = {}
        self._unfollowed: set[Piece] = set()
        self._names: dict[Any, str] = {}
        self._sent_by_value: set[str] = set()
        self._told: set[str] = set()
        connection.client.subscribe_topic(TOPIC, self._on_news)

    @property
    def slots(self) -> int:  # type: ignore[override]
        # An adaptive cluster starts empty, and grows with the work that it is shown.
        return self._connection.threads or 8

    def start(self, task: Task) -> Handle[Any]:
        self._connection.check()
        argument_keys = self.argument_keys(task)
        key = self.key_of(task, argument_keys)
        inputs = [a for a in task.arguments if isinstance(a, Piece)]
        piece = Piece(
            self, key, task.stage, task.name, 0, [a.id for a in inputs], input_keys=[a.key for a in inputs]
        )
        piece.value = self.checkpoints.load(key) if self.checkpoints else MISSING
        if piece.value is not MISSING:
            piece.number = self.tally.plan(task)
            piece.done.set()
            self._followers.submit(self._context.copy().run, self._follow, piece)
            return piece

        order, futures = self._order(task, argument_keys, piece)
        with self._lock:  # News of the task must find it registered.
            self._connection.check()
            piece.future = future = self._submit(task.stage, "execute", pack(order), *futures)
            piece.number = self.tally.plan(task)
            self._open[future.key], self._names[future.key] = piece, task.name
            self._unfollowed.add(piece)
        future.add_done_callback(self._on_done)
        return piece

    def fetch(self, piece: Piece) -> Any:
        assert piece.future is not None
        try:
            return self._connection.fetch(piece.future).value
        except Exception as error:
            explained = self._explain(error)
            if explained is error:
                raise
            raise explained from None

    def close(self) -> None:
        self._connection.end()
        self._inbox.shutdown()
        with self._lock:
            waiting, self._unfollowed = self._unfollowed, set()
        for piece in waiting:
            piece.done.set()  # It will never run.
            self._followers.submit(self._context.copy().run, self._follow, piece)
        self._followers.shutdown()
        self._shipments.clear()
        for package in self._sent_by_value:
            with suppress(ValueError):
                cloudpickle.unregister_pickle_by_value(sys.modules[package])

    def finish(self) -> None:
        """Wait for the tasks whose results the job did not ask for, and for the last checkpoints."""
        while not self.tally.wait(POLL_SECONDS):
            self._connection.check()

    def _order(self, task: Task, argument_keys: list[str], piece: Piece) -> tuple[Order, list[Future]]:
        if self.remote:
            self._send_own_code_by_value()
        arguments, futures = [], {}
        for position, (argument, key) in enumerate(zip(task.arguments, argument_keys, strict=True)):
            value = None
            if isinstance(argument, Piece) and argument.future is not None:
                futures[position] = argument.future
            else:
                value = argument.result() if isinstance(argument, Handle) else argument
                if shipment := self._shipment(key, value):
                    piece.shipments.append(shipment)
                    value, futures[position] = None, shipment.future
            arguments.append(value)
        return Order(task.name, task.call, arguments, list(futures)), list(futures.values())

    def _shipment(self, key: str, value: Any) -> Shipment | None:
        if shipment := self._shipments.find(key):
            return shipment
        packed = pack(value)
        return self._shipments.send(key, packed) if packed_size(packed) >= LEAST_SHIPPED_BYTES else None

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

    def _on_news(self, event: tuple[float, dict[str, Any]]) -> None:
        # This runs on the client's event loop, which must not wait for the lock.
        with suppress(RuntimeError):  # The job is over.
            self._inbox.submit(self._context.copy().run, self._read_news, event[1])

    def _on_done(self, future: Future) -> None:
        with suppress(RuntimeError):
            self._inbox.submit(self._read_done, future.key)

    def _read_news(self, news: dict[str, Any]) -> None:
        with self._lock:
            piece = self._open.get(news["key"])
        if piece is None:  # Another job's.
            return
        if "message" not in news:
            piece.news.update(news)
            self._start_following(piece)
        elif news["message"] not in self._told:
            self._told.add(news["message"])
            log.log(news["level"], "%s", news["message"])

    def _read_done(self, key: Any) -> None:
        with self._lock:
            piece = self._open.pop(key)
        # In order of completion, so the inputs of a piece are judged before it is.
        if piece.news.get("failure") or not self.failed.isdisjoint(piece.input_keys):
            self.failed.add(piece.key)
        piece.done.set()
        self._start_following(piece)

    def _start_following(self, piece: Piece) -> None:
        with self._lock:
            if piece in self._unfollowed:
                self._unfollowed.remove(piece)
                self._followers.submit(self._context.copy().run, self._follow, piece)

    def _follow(self, piece: Piece) -> None:
        try:
            self._record(piece, partial(self._wait_for, piece))
        finally:
            self.tally.finish(piece.number, reused=piece.future is None)

    def _wait_for(self, piece: Piece) -> Ending:
        if piece.future is None:
            return Ending("cached", "Taken from a checkpoint.")
        while self._connection.error is None and not piece.done.wait(POLL_SECONDS):
            pass
        if piece.future.status == "error":
            return self._failure(piece)
        if piece.future.status not in ("finished", "lost"):
            return Ending("cancelled", "The run ended first.")
        if failure := piece.news.get("failure"):
            return Ending("failed", failure)
        seconds, size = piece.news.get("seconds", 0.0), piece.news.get("size", 0)
        if (
            self.checkpoints
            and piece.key not in self.failed
            and self.checkpoints.worth_keeping(seconds, size)
        ):
            with suppress(Exception):  # Whoever needs the result will hear what is wrong.
                self.checkpoints.save(piece.key, piece.result(), seconds)
        return Ending("completed", f"{seconds:.2f} s on worker {piece.news.get('worker_name')}.")

    def _failure(self, piece: Piece) -> Ending:
        assert piece.future is not None
        error = piece.future.exception()
        if not piece.news and piece.inputs and not isinstance(error, KilledWorker):
            return Ending("cancelled", "A task that it needs failed.")
        return Ending("failed", error=self._explain(error))

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, KilledWorker):
            name = self._names.get(error.task, "that loads the data")
            return EngineError(
                f"The task {name} killed its worker {error.allowed_failures + 1} times, most likely by "
                "running out of memory. Give the workers more memory, or use a lighter method."
            )
        if isinstance(error, RuntimeError) and str(error).startswith(MISMATCH):
            return EngineError(str(error).removeprefix(MISMATCH))
        from_task = any(note.startswith("In the task") for note in getattr(error, "__notes__", ()))
        if from_task or isinstance(error, EngineError):
            return error
        if isinstance(error, (CancelledError, OSError)) or self._connection.client.status != "running":
            return self._connection.error or self._connection.lost()
        return error
