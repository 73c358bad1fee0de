"""What runs on a Dask worker. It needs neither Prefect nor the user's files."""

import logging
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from distributed import Reschedule, Worker, get_worker

from labelweave.core.errors import Cancelled, remember_causes
from labelweave.core.runner import Call
from labelweave.tasks.dask.compat import is_abandoned
from labelweave.tasks.dask.payloads import Packed, Payload, load_payload, size_of, unpack
from labelweave.tasks.runners.threads import no_nested_threads
from labelweave.tasks.runners.timeout import failure_of

TOPIC = "labelweave"
_current: ContextVar["_RunningTask | None"] = ContextVar("running_task", default=None)


@dataclass(frozen=True)
class TaskRequest:
    """What a worker needs to run a task. The arguments at `payload_positions` arrive separately."""

    name: str
    call: Call
    arguments: list[Any]
    payload_positions: list[int]


@dataclass(frozen=True)
class _RunningTask:
    worker: Worker
    key: Any
    relays_messages: bool

    def is_set(self) -> bool:
        """Whether nobody wants the result any more. Dask notices that even if the flow was killed."""
        return is_abandoned(self.worker, self.key)

    def report(self, **fields: Any) -> None:
        self.worker.log_event(TOPIC, {"key": self.key, **fields})


def load_argument(packed: Packed) -> Payload:
    return load_payload(packed)


def execute(packed_request: Packed, *payloads: Payload) -> Payload:
    """Runs one task, and reports its start, log messages and duration as Dask events."""
    request: TaskRequest = unpack(packed_request)
    arguments = list(request.arguments)
    for position, payload in zip(request.payload_positions, payloads, strict=True):
        arguments[position] = payload.value

    worker = get_worker()
    remote = not worker.address.startswith("inproc")
    running = _RunningTask(worker, worker.get_current_task(), relays_messages=remote)
    if remote:
        _log.setLevel(logging.INFO)
        _log.addHandler(_relay)
    running.report(worker_name=str(worker.name))
    token, start = _current.set(running), time.perf_counter()
    try:
        with no_nested_threads():
            value = request.call(*arguments, cancelled=running)
    except Cancelled:
        # Dask drops the task, unless it has come to be wanted again in the meantime.
        raise Reschedule from None
    except Exception as error:
        remember_causes(error)
        error.add_note(f"In the task {request.name}, on worker {worker.name}.")
        raise
    finally:
        _current.reset(token)
    seconds, size = time.perf_counter() - start, size_of(value)
    running.report(seconds=seconds, size=size, failure=failure_of(value))
    return Payload(value, size)


class _Relay(logging.Handler):
    """Passes a task's messages to the flow that it belongs to."""

    def emit(self, record: logging.LogRecord) -> None:
        running = _current.get()
        if running is not None and running.relays_messages:
            running.report(level=record.levelno, message=record.getMessage())


_log, _relay = logging.getLogger("labelweave"), _Relay()
