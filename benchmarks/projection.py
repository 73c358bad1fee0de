"""The speed-up on more workers than this machine has, simulated from the record of a real run.

    python -m benchmarks.projection fit --rows 50000
    python -m benchmarks.projection study

The record holds each task's time, inputs and size, and what the coordinator did between tasks. The
simulation adds the measured cost of a task in Prefect and Dask, and moves data at a stated speed.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import simpy
from joblib import cpu_count
from scipy import sparse

from benchmarks.harness import Row, data_file
from labelweave import flows
from labelweave.core.methods import make_estimator
from labelweave.core.runner import Handle, Task, running, use_runner
from labelweave.flows.job import job
from labelweave.tasks.api import stop_embedded
from labelweave.tasks.dask_runner import DaskRunner
from labelweave.tasks.job_runner import JobRunner, Keyed
from labelweave.tasks.parcels import size_of
from labelweave.tasks.progress import Tally

WORKERS = (1, 2, 8, 32, 128)
NETWORK_BYTES_PER_SECOND = 1.25e9  # 10 Gbit/s
Steps = list[tuple[str, Any]]
Process = Generator[simpy.Event, Any, None]


@dataclass(eq=False)
class Recorded:
    stage: str
    seconds: float
    size: int
    needs: list["Recorded"]
    arguments: dict[str, int]  # The bytes of each plain argument, by its content.


@dataclass(eq=False)
class _Done(Keyed):
    recorder: "Recorder"
    key: str
    task: Recorded
    value: Any

    def result(self) -> Any:
        self.recorder.note("wait", self.task)
        return self.value


class Recorder(JobRunner):
    """Runs everything in one thread, divided as for Dask, and writes down the steps."""

    grain = DaskRunner.grain

    def __init__(self) -> None:
        super().__init__(None, Tally())
        self.steps: Steps = []
        self.tasks: list[Recorded] = []
        self.serial_seconds = 0.0
        self._since = time.perf_counter()

    def note(self, kind: str, what: Any) -> None:
        busy = time.perf_counter() - self._since
        self.serial_seconds += busy
        self.steps += [("think", busy), (kind, what)]
        self._since = time.perf_counter()

    def start(self, task: Task) -> Handle[Any]:
        keys = self.argument_keys(task)
        plain = {k: size_of(a) for k, a in zip(keys, task.arguments, strict=True) if not isinstance(a, _Done)}
        recorded = Recorded(
            task.stage, 0.0, 0, [a.task for a in task.arguments if isinstance(a, _Done)], plain
        )
        self.tasks.append(recorded)
        self.note("start", recorded)
        value = task.call(*(a.value if isinstance(a, _Done) else a for a in task.arguments))
        recorded.size = size_of(value)
        recorded.seconds, self._since = time.perf_counter() - self._since, time.perf_counter()
        return _Done(self, self.key_of(task, keys), recorded, value)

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
    bookkeeping: float  # The coordinator's seconds for each task.
    latency: float  # What a task adds to a chain of tasks that wait for each other, beyond that.
    bandwidth: float = NETWORK_BYTES_PER_SECOND


@dataclass
class Simulation:
    """Single-threaded workers that take tasks in order, and one coordinator that does a thing at a time."""

    workers: int
    costs: Costs
    clock: simpy.Environment = field(default_factory=simpy.Environment)

    def __post_init__(self) -> None:
        self._coordinator, self._link = simpy.Resource(self.clock), simpy.Resource(self.clock)
        self._free = simpy.Store(self.clock)
        self._free.items = [set() for _ in range(self.workers)]  # What each idle worker holds.
        self._running: dict[Recorded, simpy.Event] = {}
        self._uploads: dict[str, simpy.Event] = {}
        self._fetched: set[Recorded] = set()

    def seconds(self, steps: Steps) -> float:
        self.clock.process(self._follow(steps))
        self.clock.run()
        return self.clock.now

    def _follow(self, steps: Steps) -> Process:
        for kind, what in steps:
            if kind == "think":
                yield from self._hold(self._coordinator, what)
            elif kind == "start":
                self._running[what] = self.clock.process(self._compute(what))
            elif kind == "fork":
                room = simpy.Resource(self.clock, self.workers + 1 if self.workers > 1 else 1)
                yield self.clock.all_of([self.clock.process(self._branch(room, branch)) for branch in what])
            elif what not in self._fetched:
                self._fetched.add(what)
                yield self._running[what]
                yield from self._hold(self._link, what.size / self.costs.bandwidth)

    def _branch(self, room: simpy.Resource, steps: Steps) -> Process:
        with room.request() as turn:
            yield turn
            yield from self._follow(steps)

    def _compute(self, task: Recorded) -> Process:
        for key, size in task.arguments.items():
            if key not in self._uploads:
                self._uploads[key] = self.clock.process(self._hold(self._link, size / self.costs.bandwidth))
        yield from self._hold(self._coordinator, self.costs.bookkeeping)
        yield self.clock.all_of(
            [*map(self._uploads.get, task.arguments), *map(self._running.get, task.needs)]
        )
        yield self.clock.timeout(self.costs.latency)
        held = yield self._free.get()
        inputs = {**task.arguments, **{need: need.size for need in task.needs}}
        missing = sum(size for name, size in inputs.items() if name not in held)
        yield self.clock.timeout(missing / self.costs.bandwidth + task.seconds)
        held.update(inputs, [task])
        yield self._free.put(held)

    def _hold(self, resource: simpy.Resource, seconds: float) -> Process:
        with resource.request() as turn:
            yield turn
            yield self.clock.timeout(seconds)


@job
def timed(work: Callable[[], Any]) -> float:
    """The seconds of `work` in a real flow, without the engines' start."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_costs(count: int = 100) -> Costs:
    def fan() -> None:
        with running() as runner:
            runner.map("nothing", abs, range(count), seconds=9).result()
            runner.finish()  # type: ignore[attr-defined]

    def chain() -> None:
        with running() as runner:
            for number in range(count):
                runner.submit("nothing", abs, number).result()

    timed(fan, workers=2)
    bookkeeping = timed(fan, workers=2) / count
    return Costs(bookkeeping, max(timed(chain, workers=2) / count - bookkeeping, 0.0))


def project(title: str, target: float, work: Callable[[], Any], warm_up: Callable[[], Any]) -> list[Row]:
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, LABELWEAVE_HOME=home):
        warm_up()
        with use_runner(record := Recorder()):
            work()
        record.close()
        costs = measure_costs()
        measured = {workers: timed(work, workers=workers, fresh=True) for workers in (1, 2)}
        stop_embedded()

    projected = {workers: Simulation(workers, costs).seconds(record.steps) for workers in WORKERS}
    # In the measured runs, workers share the coordinator's memory, and its cores too.
    local = Costs(costs.bookkeeping, costs.latency, bandwidth=float("inf"))
    busy = record.serial_seconds + sum(task.seconds + costs.bookkeeping for task in record.tasks)
    expected = {n: max(Simulation(n, local).seconds(record.steps), busy / cpu_count()) for n in measured}
    longest = max(record.tasks, key=lambda task: task.seconds)
    speed_ups = ", ".join(f"{projected[1] / projected[n]:.1f}x on {n}" for n in WORKERS[1:])
    return [
        Row(
            f"{title} on 32 workers (a projection)",
            "1 worker",
            target,
            {"projected": projected[1] / projected[32]},
            note=f"Projected {speed_ups}. {len(record.tasks)} tasks in {projected[1]:.1f} s; "
            "the longest, "
            f"{longest.stage}, takes {longest.seconds:.1f} s, "
            f"and the coordinator {record.serial_seconds:.1f} s",
        ),
        Row(
            f"{title}: agreement of the simulation",
            "the measured run",
            0.85,
            {f"{n} workers": 1 - abs(expected[n] - measured[n]) / measured[n] for n in measured},
            note="; ".join(
                f"{n}: {expected[n]:.1f} s simulated, {measured[n]:.1f} s measured" for n in measured
            ),
        ),
    ]


def large_input(rows: int, features: int = 20_000, labels: int = 100) -> tuple[Any, np.ndarray]:
    """Made-up word counts, and labels from a noisy linear rule."""
    rng = np.random.default_rng(0)
    words = (features * rng.random((rows, 50)) ** 3).astype(np.int32)
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 50)), (rows, features)
    )
    X.sum_duplicates()
    signal = X @ (rng.normal(size=(features, labels)) * (rng.random((features, labels)) < 0.05))
    signal += 0.3 * signal.std(axis=0) * rng.normal(size=signal.shape)
    return X, (signal > np.quantile(signal, 0.97, axis=0)).astype(np.uint8)


def one_fit(quick: bool, rows: int = 50_000) -> list[Row]:
    small = large_input(600, features=500, labels=6)
    X, Y = small if quick else large_input(rows)
    return project(
        f"one `Weave` fit on {len(Y):,} rows",
        16,
        lambda: make_estimator("weave").fit(X, Y),
        lambda: make_estimator("weave").fit(*small),
    )


def comparison(quick: bool) -> list[Row]:
    def compare(*names: str) -> Callable[[], Any]:
        data = [data_file(f"{name}.arff.gz") for name in names]
        return partial(flows.compare.body, data, methods="iftwle,cckel,mlknn,lift", folds=2 if quick else 5)

    names = ["emotions"] if quick else ["emotions", "birds", "scene", "yeast", "medical", "enron"]
    return project("a comparison study", 28, compare(*names), compare("emotions" if quick else "medical"))


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {
    "projection-fit": one_fit,
    "projection-study": comparison,
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=["fit", "study"])
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    for row in one_fit(options.quick, options.rows) if options.work == "fit" else comparison(options.quick):
        print(f"{row.work}: {row.ratios} (target {row.target})\n  {row.note}")
