"""Calls that may fail or run out of time without ending the job.

No engine can stop a thread, so a call with a time limit runs in a child process. Children are reused, and
end with their parent. Of the libraries, loky cannot stop a single running call, and pebble leaves the
call's own subprocesses running and cannot pause its clock while numba compiles.
"""

import math
import os
import pickle
import queue
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Thread
from typing import IO, Any

import cloudpickle
import psutil

from labelweave.core.errors import Cancelled, explain
from labelweave.core.runner import Call, check_cancelled
from labelweave.tasks.processes.children import detach_standard_streams
from labelweave.tasks.runners.threads import no_nested_threads

_POLL_SECONDS = 0.1
_ENDED, _LATE = object(), object()
# Interrupts are the parent's to handle. The search path comes first, so that the child finds what it does.
_CHILD = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:];"
    f"from {__name__} import serve; serve()"
)


@dataclass(frozen=True)
class Outcome:
    """A call's `value` or `error`, and the `seconds` that it took, not counting compilation."""

    value: Any = None
    error: str | None = None
    timed_out: bool = False
    seconds: float = 0.0


def attempt(
    timeout: float | None, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
) -> Outcome:
    """Calls `function`, and returns any error as a value. It is killed after `timeout` seconds, if given."""
    call = partial(function, *arguments, **keywords)
    if timeout is None:
        return _outcome(call)
    child = _take_child()
    try:
        outcome = child.run(timeout, call)
    except BaseException:
        child.kill()
        raise
    if child.alive:
        _idle.put(child)
    return outcome


# A call that finished is the same under any time limit, so its checkpoint is too. See `JobRunner.key_of`.
attempt.arguments_not_in_key = 1  # type: ignore[attr-defined]


def failure_of(result: Any) -> str | None:
    """The error in a task's result, if that is a failed `Outcome` or a list with one."""
    parts = result if isinstance(result, list) else [result]
    return next((part.error for part in parts if isinstance(part, Outcome) and part.error), None)


def _outcome(call: Callable[[], Any], report: Callable[[float | None], None] = lambda _: None) -> Outcome:
    # Imported here because it loads numba, which would slow the start of every job.
    from labelweave.tasks.runners.work_clock import WorkClock

    with WorkClock(report) as clock:
        try:
            return Outcome(call(), seconds=clock.seconds)
        except Cancelled:
            raise
        except Exception as error:
            return Outcome(error=explain(error), seconds=clock.seconds)


class _Child:
    def __init__(self) -> None:
        command = [sys.executable, "-c", _CHILD, *sys.path]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._replies = _listen(self._process.stdout, lambda: None)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, timeout: float, call: Callable[[], Any]) -> Outcome:
        with suppress(BrokenPipeError):
            _write(self._process.stdin, cloudpickle.dumps(call))
        # The child says how long it has worked whenever its clock starts, and None when that stops.
        reply, worked, since = self._reply(math.inf), 0.0, time.perf_counter()
        while reply is None or isinstance(reply, float):
            worked, since = reply or worked, time.perf_counter()
            reply = self._reply(math.inf if reply is None else since + timeout - worked)
        seconds = worked + time.perf_counter() - since
        if isinstance(reply, bytes):
            return pickle.loads(reply)
        self.kill()
        if reply is _LATE:
            return Outcome(
                error=f"Stopped at the time limit of {timeout:g} s.", timed_out=True, seconds=seconds
            )
        code = self._process.returncode
        return Outcome(
            error=f"Its process died (exit status {code}), perhaps out of memory.", seconds=seconds
        )

    def _reply(self, deadline: float) -> Any:
        while (left := deadline - time.perf_counter()) > 0:
            check_cancelled()
            with suppress(queue.Empty):
                return self._replies.get(timeout=min(left, _POLL_SECONDS))
        return _LATE

    def kill(self) -> None:
        if self.alive:
            with suppress(psutil.NoSuchProcess):
                for descendant in psutil.Process(self._process.pid).children(recursive=True):
                    descendant.kill()
            self._process.kill()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._process.stdin.close()  # type: ignore[union-attr]


_idle: queue.SimpleQueue[_Child] = queue.SimpleQueue()


def _take_child() -> _Child:
    with suppress(queue.Empty):
        while not (child := _idle.get_nowait()).alive:
            child.kill()
        return child
    return _Child()


def end_idle_children() -> None:
    with suppress(queue.Empty):
        while True:
            _idle.get_nowait().kill()


def serve() -> None:
    """The child's main loop: it reads a call, runs it and writes the outcome."""
    from_parent, to_parent = detach_standard_streams()
    replies = os.fdopen(to_parent, "wb")
    requests = _listen(os.fdopen(from_parent, "rb"), lambda: os._exit(0))
    timed = partial(_outcome, report=partial(_write, replies))
    while True:
        outcome = _outcome(partial(pickle.loads, requests.get()))  # Imports do not count as work.
        if outcome.error is None:
            with no_nested_threads():
                outcome = Call(timed, (None,), mapped=False)(outcome.value)
        _write(replies, cloudpickle.dumps(outcome))


def _write(stream: Any, message: Any) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _listen(stream: IO[bytes] | None, at_end: Callable[[], None]) -> queue.SimpleQueue[Any]:
    """The messages that arrive on `stream`, and then `_ENDED`."""
    assert stream is not None
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read() -> None:
        with stream, suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(stream))
        at_end()
        messages.put(_ENDED)

    Thread(target=read, daemon=True, name="labelweave-pipe").start()
    return messages
