"""What runs on a Dask worker. It needs neither Prefect nor the user's files."""

import logging
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from distributed import Reschedule, Status, Worker, get_worker

from labelweave.core.errors import Cancelled, remember_causes
from labelweave.core.runner import Call
from labelweave.tasks.dask.payloads import Packed, Parcel, open_parcel, size_of, unpack
from labelweave.tasks.runners.threads import no_nested_threads
from labelweave.tasks.runners.timeout import failure_of

TOPIC = "labelweave"
_current: ContextVar["_Running | None"] = ContextVar("running_task", default=None)


@dataclass(frozen=True)
class Order:
    """A task as it travels. The arguments at `gaps` come separately, as parcels that workers hold."""

    name: str
    call: Call
    arguments: list[Any]
    gaps: list[int]


@dataclass(frozen=True)
class _Running:
    worker: Worker
    key: Any
    relays_messages: bool

    def is_set(self) -> bool:
        """Whether nobody wants the result any more. Dask notices that even if the flow was killed."""
        task = self.worker.state.tasks.get(self.key)
        return (
            task is None or task.state == "cancelled" or self.worker.status in (Status.closing, Status.closed)
        )

    def report(self, **news: Any) -> None:
        self.worker.log_event(TOPIC, {"key": self.key, **news})


def hold(packed: Packed) -> Parcel:
    return open_parcel(packed)


def execute(packed_order: Packed, *parcels: Parcel) -> Parcel:
    order: Order = unpack(packed_order)
    arguments = list(order.arguments)
    for gap, parcel in zip(order.gaps, parcels, strict=True):
        arguments[gap] = parcel.value

    worker = get_worker()
    remote = not worker.address.startswith("inproc")
    running = _Running(worker, worker.get_current_task(), relays_messages=remote)
    if remote:
        _log.setLevel(logging.INFO)
        _log.addHandler(_relay)
    running.report(worker_name=str(worker.name))
    token, start = _current.set(running), time.perf_counter()
    try:
        with no_nested_threads():
            value = order.call(*arguments, cancelled=running)
    except Cancelled:
        # Dask drops the task, unless it has come to be wanted again in the meantime.
        raise Reschedule from None
    except Exception as error:
        remember_causes(error)
        error.add_note(f"In the task {order.name}, on worker {worker.name}.")
        raise
    finally:
        _current.reset(token)
    seconds, size = time.perf_counter() - start, size_of(value)
    running.report(seconds=seconds, size=size, failure=failure_of(value))
    return Parcel(value, size)


class _Relay(logging.Handler):
    """Passes a task's messages to the flow that it belongs to."""

    def emit(self, record: logging.LogRecord) -> None:
        running = _current.get()
        if running is not None and running.relays_messages:
            running.report(level=record.levelno, message=record.getMessage())


_log, _relay = logging.getLogger("labelweave"), _Relay()
