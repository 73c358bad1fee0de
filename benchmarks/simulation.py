"""The record of a job's tasks, and a model of a cluster that replays it."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import simpy

from labelweave.core.parallel.worker_cache import WorkerCache
from labelweave.core.runner import Gathered, Handle, Task
from labelweave.tasks.dask.payloads import size_of
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.base import JobRunner, KeyedHandle
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.dask import LEAST_BROADCAST_BYTES, DaskRunner
from labelweave.tasks.runners.timeout import Outcome

NETWORK_BYTES_PER_SECOND = 1.25e9  # 10 Gbit/s
Steps = list[tuple[str, Any]]
Process = Generator[simpy.Event, Any, None]


@dataclass(eq=False)
class CachedValue:
    """A value that each worker makes for itself, before its first task that uses it."""

    seconds: float = 0.0


@dataclass(eq=False)
class Recorded:
    stage: str
    seconds: float
    size: int
    needs: list["Recorded"]
    arguments: dict[str, int]  # The bytes of each plain argument, by its content.
    cached_values: list["CachedValue"] = field(default_factory=list)
    name: str = ""


@dataclass(eq=False)
class _Done(KeyedHandle):
    recorder: "Recorder"
    key: str
    task: Recorded
    value: Any

    def result(self) -> Any:
        self.recorder.note("wait", self.task)
        return self.value

    def wait(self) -> None:
        self.recorder.note("wait without fetching", self.task)


class Recorder(JobRunner):
    """Runs everything in one thread, divided as for Dask, and writes down the steps.

    A task of a study that an earlier run left in `checkpoints` is not computed again: it counts for the
    seconds that it took in that run.
    """

    grain = DaskRunner.grain

    def __init__(self, checkpoints: Checkpoints | None = None) -> None:
        super().__init__(checkpoints, TaskProgress())
        self.steps: Steps = []
        self.tasks: list[Recorded] = []
        self.serial_seconds = 0.0
        self._since = time.perf_counter()
        self._cached: dict[WorkerCache, CachedValue] = defaultdict(CachedValue)

    def note(self, kind: str, what: Any) -> None:
        busy = time.perf_counter() - self._since
        self.serial_seconds += busy
        self.steps += [("think", busy), (kind, what)]
        self._since = time.perf_counter()

    def start(self, task: Task) -> Handle[Any]:
        # As on Dask, the job's process fetches and joins a `Gathered` that is inside another.
        arguments = tuple(a.result() if isinstance(a, Gathered) else a for a in task.arguments)
        task = replace(task, arguments=arguments)
        keys = self.argument_keys(task)
        key = self.key_of(task, keys)
        plain = {k: size_of(a) for k, a in zip(keys, task.arguments, strict=True) if not isinstance(a, _Done)}
        recorded = Recorded(
            task.stage, 0.0, 0, [a.task for a in task.arguments if isinstance(a, _Done)], plain
        )
        recorded.name = task.name
        self.tasks.append(recorded)
        self.note("start", recorded)
        value = self.checkpoints.load(key) if self.checkpoints else None
        if isinstance(value, Outcome):
            recorded.seconds = value.seconds
        else:
            values = [a.value if isinstance(a, _Done) else a for a in task.arguments]
            recorded.cached_values = self._fill_worker_caches(task, values)
            value = task.call(*values)
        recorded.size = size_of(value)
        recorded.seconds += time.perf_counter() - self._since
        self._since = time.perf_counter()
        return _Done(self, key, recorded, value)

    def _fill_worker_caches(self, task: Task, values: list[Any]) -> list[CachedValue]:
        """Ahead of the task, so that their time is recorded apart from its own."""
        used, rest = [], iter(values)
        for shape in task.call.layout:
            parts = list(islice(rest, shape[0] if shape else 1))
            if shape and parts and isinstance(parts[0], WorkerCache):
                start = time.perf_counter()
                shape[1](parts)
                seconds = time.perf_counter() - start
                used.append(self._cached[parts[0]])
                used[-1].seconds += seconds
                self._since += seconds
        return used

    def paced(self, handles: Iterable[Handle[Any]]) -> Iterator[Handle[Any]]:
        """Draws them all at once, since the record must serve any number of workers."""
        started = deque(handles)
        while started:
            started[0].wait()
            yield started.popleft()

    def concurrently(self, branches: Mapping[str, Callable[[], Any]], named: bool = True) -> list[Any]:
        forks: list[Steps] = []
        self.note("fork", forks)
        outer = self.steps

        def record(branch: Callable[[], Any]) -> Any:
            self.steps = []
            forks.append(self.steps)
            result = branch()
            self.note("think", 0.0)
            return result

        results = super().concurrently(
            {name: partial(record, branch) for name, branch in branches.items()}, named
        )
        self.steps = outer
        return results

    def close(self) -> None:
        self.note("think", 0.0)


@dataclass(frozen=True)
class Costs:
    bookkeeping: float  # The coordinator's CPU seconds for each task.
    latency: float  # How long a worker is idle between two tasks.
    bandwidth: float = NETWORK_BYTES_PER_SECOND  # Bytes a second from one process to another.
    round_trip: float = 0.0  # What it takes to ask for a result, whatever its size.


@dataclass
class Simulation:
    """Single-threaded workers that take tasks in order, and one coordinator that does a thing at a time.

    What the coordinator sends and fetches passes through the scheduler. Workers copy from each other.
    A task goes to the idle worker that holds most of its inputs.
    """

    workers: int
    costs: Costs
    clock: simpy.Environment = field(default_factory=simpy.Environment)

    def __post_init__(self) -> None:
        self._coordinator, self._link = simpy.Resource(self.clock), simpy.Resource(self.clock)
        self._threads = simpy.Resource(self.clock, self.workers)
        self._idle: list[set[Any]] = [set() for _ in range(self.workers)]  # What each idle worker holds.
        self._running: dict[Recorded, simpy.Event] = {}
        self._uploads: dict[str, simpy.Event] = {}
        self._fetched: set[Recorded] = set()
        # For each argument or result, how many of its holders are not busy sending it.
        self._senders: dict[Any, simpy.Container] = defaultdict(partial(simpy.Container, self.clock, init=1))

    def seconds(self, steps: Steps) -> float:
        self.clock.process(self._follow(steps))
        self.clock.run()
        return self.clock.now

    def _follow(self, steps: Steps) -> Process:
        for kind, what in steps:
            if kind == "think":
                yield from self._hold(self._coordinator, what)
            elif kind == "start":
                yield from self._start(what)
            elif kind == "fork":
                room = simpy.Resource(self.clock, self.workers + 1 if self.workers > 1 else 1)
                yield self.clock.all_of([self.clock.process(self._branch(room, branch)) for branch in what])
            elif kind == "wait without fetching":
                yield self._running[what]
            elif what not in self._fetched:
                self._fetched.add(what)
                yield self._running[what]
                yield self.clock.timeout(self.costs.round_trip + what.size / self.costs.bandwidth)
                yield from self._hold(self._link, what.size / self.costs.bandwidth)

    def _branch(self, room: simpy.Resource, steps: Steps) -> Process:
        with room.request() as turn:
            yield turn
            yield from self._follow(steps)

    def _start(self, task: Recorded) -> Process:
        new = {key: size for key, size in task.arguments.items() if key not in self._uploads}
        for key, size in new.items():
            self._uploads[key] = self.clock.process(self._hold(self._link, size / self.costs.bandwidth))
        # A large argument is one more task for Dask.
        count = 1 + sum(size >= LEAST_BROADCAST_BYTES for size in new.values())
        yield from self._hold(self._coordinator, count * self.costs.bookkeeping)
        self._running[task] = self.clock.process(self._compute(task))

    def _compute(self, task: Recorded) -> Process:
        yield self.clock.all_of(
            [*map(self._uploads.get, task.arguments), *map(self._running.get, task.needs)]
        )
        inputs = {**task.arguments, **{need: need.size for need in task.needs}}
        with self._threads.request() as turn:
            yield turn
            held = max(self._idle, key=lambda held: sum(inputs[name] for name in inputs.keys() & held))
            self._idle.remove(held)
            yield self.clock.timeout(self.costs.latency)
            for name, size in inputs.items():
                if name not in held:
                    yield self._senders[name].get(1)
                    yield self.clock.timeout(size / self.costs.bandwidth)
                    yield self._senders[name].put(2)
            yield self.clock.timeout(
                task.seconds + sum(s.seconds for s in task.cached_values if s not in held)
            )
            self._idle.append(held | {*inputs, *task.cached_values, task})

    def _hold(self, resource: simpy.Resource, seconds: float) -> Process:
        with resource.request() as turn:
            yield turn
            yield self.clock.timeout(seconds)
