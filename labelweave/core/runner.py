"""The interface through which estimators run work in parallel, whatever the engine.

An estimator hands its independent pieces of work to a `Runner` and gets handles back. A handle given as
an argument to later work arrives as its value, so results can stay where they were computed. The rules:

- Functions are module-level and pure. They never change their arguments or results of other tasks.
- A large array is passed as an argument of its own, so that an engine can send it to each worker once.
- Work inside a task runs serially: a task never waits for other tasks.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from threading import Event
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from joblib import effective_n_jobs

from labelweave.core.errors import Cancelled
from labelweave.core.parallel.blas import single_threaded_blas
from labelweave.core.parallel.outline import inside
from labelweave.core.parallel.worker_cache import WorkerCache

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
MOST_TASKS_PER_STAGE = 256


class Flag(Protocol):
    def is_set(self) -> bool: ...


_runner: ContextVar["Runner | None"] = ContextVar("runner", default=None)
_scope: ContextVar[tuple[str, ...]] = ContextVar("scope", default=())
_cancelled: ContextVar[Flag | None] = ContextVar("cancelled", default=None)


class Handle(ABC, Generic[T]):
    """A result that may not exist yet, or may be on another machine."""

    @abstractmethod
    def result(self) -> T: ...

    def wait(self) -> None:
        """Returns once the result exists, wherever that is. Raises what the task raised."""
        self.result()


@dataclass(frozen=True, eq=False)
class Ready(Handle[T]):
    value: T

    def result(self) -> T:
        return self.value


def _chained(values: list[Any]) -> list[Any]:
    return list(chain.from_iterable(values))


def _from_worker_cache(values: list[Any]) -> Any:
    return values[0].value(values[1:])


@dataclass(frozen=True, eq=False)
class Gathered(Handle[Any]):
    """Several handles as one. The task that uses it gets `join` of their results, by default a list."""

    parts: Sequence[Handle[Any]]
    join: Callable[[list[Any]], Any] = list

    def result(self) -> Any:
        return self.join([part.result() for part in self.parts])


@dataclass(frozen=True)
class Call:
    """A task's function. It takes a flat list of arguments, so that an engine can find the handles."""

    function: Callable[..., Any]
    # For each argument: None, or the number of parts of a `Gathered` and what joins them.
    layout: tuple[tuple[int, Callable[[list[Any]], Any]] | None, ...]
    # If so, the first argument is a list of items, and the function is applied to each.
    mapped: bool
    # The last arguments are passed by these names.
    keywords: tuple[str, ...] = ()

    def __call__(self, *flat: Any, cancelled: Flag | None = None) -> Any:
        return copy_context().run(self._run, iter(flat), cancelled)

    def _run(self, values: Iterator[Any], cancelled: Flag | None) -> Any:
        _runner.set(SerialRunner())
        if cancelled is not None:
            _cancelled.set(cancelled)
        results = []
        with single_threaded_blas(), inside(None):
            arguments = [
                next(values) if shape is None else shape[1](list(islice(values, shape[0])))
                for shape in self.layout
            ]
            named = {name: arguments.pop() for name in reversed(self.keywords)}
            if not self.mapped:
                check_cancelled()
                return self.function(*arguments, **named)
            for item in arguments[0]:
                check_cancelled()
                results.append(self.function(item, *arguments[1:], **named))
        return results


@dataclass(frozen=True)
class Task:
    """One unit of work. `stage` is its kind, `name` is shown to users, and `seconds` is an estimate."""

    stage: str
    name: str
    call: Call
    # Plain values, and handles that this runner's `start` returned.
    arguments: tuple[Any, ...]
    seconds: float

    @property
    def may_be_saved(self) -> bool:
        return not hasattr(self.call.function, "has_no_checkpoint")

    def argument_values(self) -> list[Any]:
        """The arguments, with each handle replaced by its result. Waits for those that are not ready."""
        return [a.result() if isinstance(a, Handle) else a for a in self.arguments]


class Runner(ABC):
    """Runs pieces of work somewhere. An engine implements `start`."""

    # `slots` tasks can run at once. A task of `grain` seconds is worth the engine's overhead.
    # Neither may influence a result.
    slots: int = 1
    grain: float = float("inf")
    # Whether tasks run in other processes.
    remote = False

    @abstractmethod
    def start(self, task: Task) -> Handle[Any]: ...

    def submit(
        self,
        stage: str,
        function: Callable[..., T],
        /,
        *arguments: Any,
        detail: str = "",
        seconds: float = 0.0,
        **keywords: Any,
    ) -> Handle[T]:
        """Starts `function(*arguments, **keywords)` as one task, expected to take `seconds`."""
        return self.start(_plan(stage, detail, function, arguments, keywords, seconds, mapped=False))

    def map(
        self,
        stage: str,
        function: Callable[..., T],
        items: Sequence[Any],
        /,
        *shared: Any,
        unit: str = "labels",
        seconds: float | Sequence[float] | np.ndarray = 0.01,
        **keywords: Any,
    ) -> Handle[list[T]]:
        """`function(item, *shared, **keywords)` for each item, in tasks sized by an item's `seconds`.

        Items are small plain values. Slices are named by what they cover, other items by position.
        """
        parts = []
        for first, last, cost in self._sized_groups(len(items), seconds):
            group = list(items[first:last])
            span = (group[0].start, group[-1].stop) if isinstance(group[0], slice) else (first, last)
            detail = f"{unit} {span[0] + 1}-{span[1]}" if span[1] - span[0] > 1 else f"{unit} {span[1]}"
            parts.append(
                self.start(_plan(stage, detail, function, (group, *shared), keywords, cost, mapped=True))
            )
        return Gathered(parts, _chained)

    def on_each_worker(self, stage: str, function: Callable[..., T], *arguments: Any) -> Handle[T]:
        """`function(*arguments)`, made once by each process that uses it, and freed with the handle.

        This is for a value that takes longer to send than to make.
        """
        cache = self.submit(stage, WorkerCache, function, detail="on each worker")
        return Gathered(
            [cache, *(a if isinstance(a, Handle) else Ready(a) for a in arguments)], _from_worker_cache
        )

    def paced(self, handles: Iterable[Handle[T]]) -> Iterator[Handle[T]]:
        """The handles in order, each once it is done. Only enough to keep the workers busy are drawn ahead.

        So a generator that starts tasks has few of their arguments and results in memory at once.
        """
        in_flight: deque[Handle[T]] = deque()
        for handle in handles:
            in_flight.append(handle)
            if len(in_flight) > self.slots:
                in_flight[0].wait()
                yield in_flight.popleft()
        while in_flight:
            in_flight[0].wait()
            yield in_flight.popleft()

    def holds_everywhere(self, test: Callable[[], bool]) -> bool:
        """Whether `test` is true in each process that runs tasks, such as that it can open a file."""
        return test()

    def compute(self, delayed: Any) -> Handle[Any]:
        """The value of a Dask `Delayed`, such as a partition of a data frame, as an argument for tasks."""
        return Ready(delayed.compute())

    def concurrently(self, branches: Mapping[str, Callable[[], T]], named: bool = True) -> list[T]:
        """Calls each branch, such as a fold, on a thread from which it can submit tasks and wait.

        Returns their results in order. If `named`, the key of a branch is a prefix of its task names.
        """

        def run(name: str) -> T:
            if named:
                _scope.set((*_scope.get(), name))
            _runner.set(self)
            return branches[name]()

        if self.slots == 1:
            return [copy_context().run(run, name) for name in branches]
        # One more branch than slots keeps workers busy, and bounds the memory of branches in progress.
        pool = ThreadPoolExecutor(self.slots + 1, thread_name_prefix="labelweave-branch")
        try:
            futures = [pool.submit(copy_context().run, run, name) for name in branches]
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _sized_groups(self, count: int, seconds: Any) -> list[tuple[int, int, float]]:
        """The first and last item of each task, and its seconds."""
        if count == 1 and isinstance(seconds, float):
            return [(0, 1, max(seconds, 1e-9))]
        costs = np.maximum(np.broadcast_to(np.asarray(seconds, dtype=float), count), 1e-9)
        return [(first, last, float(costs[first:last].sum())) for first, last in self._groups(costs)]

    def _groups(self, costs: np.ndarray) -> list[tuple[int, int]]:
        if not len(costs):
            return []
        total = costs.sum()
        # An even number of tasks divides well among workers. Work under a tenth of the grain stays whole.
        wanted = 2 * int(np.ceil(total / self.grain / 2)) if total > self.grain / 10 else 1
        count = min(wanted, len(costs), MOST_TASKS_PER_STAGE)
        group = ((np.cumsum(costs) - costs / 2) * (count / total)).astype(int)
        return list(pairwise([0, *(np.flatnonzero(np.diff(group)) + 1).tolist(), len(costs)]))


class SerialRunner(Runner):
    """Does each task at once, in the calling thread."""

    def start(self, task: Task) -> Handle[Any]:
        return Ready(task.call(*task.argument_values()))


@dataclass(frozen=True, eq=False)
class _Pending(Handle[T]):
    future: Future[T]

    def result(self) -> T:
        return self.future.result()


class ThreadRunner(Runner):
    """Runs tasks on threads of this process, which is what `n_jobs` means. Call `close` when done."""

    grain = 0.02

    def __init__(self, threads: int) -> None:
        self.slots = threads
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="labelweave")
        self._closed = Event()

    def start(self, task: Task) -> Handle[Any]:
        return _Pending(self._enqueue(lambda: self._run(task, task.argument_values())))

    def _enqueue(self, work: Callable[[], Any]) -> Future[Any]:
        # Tasks start in order, so whatever one waits for is already running or done.
        return self._pool.submit(copy_context().run, work)

    def _run(self, task: Task, values: list[Any]) -> Any:
        return task.call(*values, cancelled=self._closed)

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def use_runner(runner: Runner) -> Iterator[Runner]:
    """Make every estimator in this context hand its work to `runner`, whatever its `n_jobs`."""
    token = _runner.set(runner)
    try:
        with single_threaded_blas():
            yield runner
    finally:
        _runner.reset(token)


@contextmanager
def running(n_jobs: int | None = None) -> Iterator[Runner]:
    """The runner in use, or else one with `n_jobs` threads for the length of this context."""
    current = _runner.get()
    if current is not None or n_jobs is None or effective_n_jobs(n_jobs) == 1:
        with use_runner(current or SerialRunner()) as runner:
            yield runner
        return
    threads = ThreadRunner(effective_n_jobs(n_jobs))
    try:
        with use_runner(threads):
            yield threads
    finally:
        threads.close()


def unchanged(value: T) -> T:
    """Returns its argument. Submitted as a task, it sends a value to the workers once, for later tasks."""
    return value


def without_checkpoint(function: F) -> F:
    """Marks a task's function whose result should never be saved, as it is large or the task has effects."""
    function.has_no_checkpoint = True  # type: ignore[attr-defined]
    return function


def check_cancelled() -> None:
    """Raises `Cancelled` if the job has ended. Long loops call it, since no engine can stop a thread."""
    flag = _cancelled.get()
    if flag is not None and flag.is_set():
        raise Cancelled


def _plan(
    stage: str,
    detail: str,
    function: Callable[..., Any],
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    seconds: float,
    mapped: bool,
) -> Task:
    arguments = [*positional, *keywords.values()]
    layout = tuple((len(a.parts), a.join) if isinstance(a, Gathered) else None for a in arguments)
    flat = chain.from_iterable(a.parts if isinstance(a, Gathered) else [a] for a in arguments)
    name = " · ".join(filter(None, (*_scope.get(), stage, detail)))
    values = tuple(a.value if isinstance(a, Ready) else a for a in flat)
    return Task(stage, name, Call(function, layout, mapped, tuple(keywords)), values, seconds)
