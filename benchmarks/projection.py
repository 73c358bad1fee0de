"""The speed-up on more workers than this machine has, simulated from the record of a real run.

    python -m benchmarks.projection fit --rows 100000
    python -m benchmarks.projection partitions
    python -m benchmarks.projection study

The record holds each task's time, inputs and size, and what the coordinator did between tasks. The
simulation adds what Prefect and Dask cost for each task and byte, as measured on the cluster of
`labelweave up`. Workers are taken to be running, with their kernels loaded.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy import sparse

from benchmarks.engines import Bench, data_path
from benchmarks.harness import Row
from benchmarks.made_up_texts import write_texts
from benchmarks.simulation import NETWORK_BYTES_PER_SECOND, Costs, Recorder, Simulation
from benchmarks.stretching import stretched
from labelweave import flows
from labelweave.core.methods import make_estimator
from labelweave.core.runner import running, use_runner
from labelweave.data.partitions.planning import PARTITION_ROWS
from labelweave.flows.job import job
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.keys import Keys

WORKERS = (1, 2, 8, 32, 128)
STUDY_DATA = ("emotions", "birds", "genbase", "medical", "scene", "yeast", "enron")
STUDY_METHODS = ("iftwle", "cckel", "rakel", "mlknn", "llsf", "lemll", "glocal", "br", "cc")
Work = Callable[[], Any]


@job
def timed(work: Work) -> float:
    """The seconds of `work` in a real flow, without the engines' start."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@job(checkpoints=False)
def measure_costs(count: int = 200, size: int = 16_000_000) -> Costs:
    """By tasks that do nothing: all at once, each after the last, each fetched, and with large arguments."""
    with running() as runner:

        def fan() -> None:
            runner.map("nothing", abs, range(count), seconds=9).result()

        def chain() -> None:
            last = runner.submit("nothing", abs, 0)
            for _ in range(count - 1):
                last = runner.submit("nothing", abs, last)
            last.result()

        def fetch() -> None:
            for number in range(count):
                runner.submit("nothing", abs, number).result()

        def send() -> None:
            for array in arrays:
                runner.submit("nothing", len, array).result()

        def seconds(work: Work, clock: Callable[[], float] = time.perf_counter) -> float:
            start = clock()
            work()
            runner.finish()  # type: ignore[attr-defined]
            return clock() - start

        seconds(fan)
        bookkeeping, latency = seconds(fan, time.process_time) / count, seconds(chain) / count
        round_trip = max(seconds(fetch) / count - bookkeeping - latency, 0.0)
        arrays = [np.full(size, number, np.uint8) for number in range(8)]
        runner.submit("nothing", len, np.ones(size, np.uint16)).result()
        # Each goes to the scheduler, and then to a worker. The record has the time of hashing already.
        moving = seconds(send) - seconds(lambda: list(map(Keys(), arrays)))
    bandwidth = min(2 * len(arrays) * size / moving, NETWORK_BYTES_PER_SECOND)
    return Costs(bookkeeping, latency, bandwidth, round_trip)


@contextmanager
def _cluster(workers: int, warm_up: Work) -> Iterator[None]:
    """Jobs in this context run on a new `labelweave up`."""
    with TemporaryDirectory() as home, patch.dict(os.environ, LABELWEAVE_HOME=home):  # noqa: SIM117
        with Bench(Path(home)).up(workers):
            timed(warm_up)
            yield


def record_of(work: Work, checkpoints: Checkpoints | None = None) -> Recorder:
    with use_runner(record := Recorder(checkpoints)):
        work()
    record.close()
    return record


def projection_row(title: str, target: float, record: Recorder, costs: Costs) -> Row:
    projected = {workers: simulated(record, workers, costs) for workers in WORKERS}
    longest = max(record.tasks, key=lambda task: task.seconds)
    speed_ups = ", ".join(f"{projected[1] / projected[n]:.1f}x on {n}" for n in WORKERS[1:])
    note = (
        f"Projected {speed_ups}. {len(record.tasks)} tasks in {projected[1]:.0f} s; the longest, "
        f"{longest.stage}, takes {longest.seconds:.1f} s, and the coordinator {record.serial_seconds:.1f} s. "
        f"Measured for each task: {costs.bookkeeping * 1e3:.1f} ms of the coordinator, "
        f"{costs.latency * 1e3:.1f} ms to hand over, {costs.round_trip * 1e3:.1f} ms to fetch; "
        f"data at {costs.bandwidth / 1e6:.0f} MB/s."
    )
    ratios = {"projected": projected[1] / projected[32]}
    return Row(f"{title} on 32 workers (a projection)", "1 worker", target, ratios, note=note)


def agreement_row(title: str, runs: dict[str, tuple[float, float]]) -> Row:
    """`runs` has the simulated and the measured seconds of each run. The worst one counts."""
    worst = min(1 - abs(expected - measured) / measured for expected, measured in runs.values())
    note = "; ".join(
        f"{name}: {pair[0]:.1f} s simulated, {pair[1]:.1f} s measured" for name, pair in runs.items()
    )
    return Row(f"{title}: agreement of the simulation", "the measured run", 0.85, {"worst": worst}, note=note)


def simulated(record: Recorder, workers: int, costs: Costs) -> float:
    return Simulation(workers, costs).seconds(record.steps)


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


def one_fit(quick: bool, rows: int = 500_000) -> list[Row]:
    X, Y = large_input(3000, features=500, labels=6) if quick else large_input(rows)
    work, warm_up = (partial(make_estimator("weave").fit, X[:n], Y[:n]) for n in (len(Y), len(Y) // 25))
    warm_up()
    record, measured = record_of(work), {}
    for workers in (1, 2):
        with _cluster(workers, warm_up):
            measured[workers] = timed(work, fresh=True)
            costs = measure_costs()
    title = f"one `Weave` fit on {len(Y):,} rows"
    runs = {f"on {n}": (simulated(record, n, costs), seconds) for n, seconds in measured.items()}
    note = f"{measured[2]:.1f} s, and {measured[1]:.1f} s on one. The workers are those of `labelweave up`."
    return [
        Row(
            f"a flow with 2 workers: {title}",
            "1 worker",
            1.8,
            {"made-up": measured[1] / measured[2]},
            note=note,
        ),
        projection_row(title, 16, record, costs),
        agreement_row(title, runs),
    ]


def partitioned_fit(quick: bool, rows: int = 3_000_000) -> list[Row]:
    """`train` on made-up texts in Parquet files, and the same record stretched to more partitions."""
    rows = 1_400_000 if quick else rows
    with TemporaryDirectory() as folder:
        train = partial(flows.train.body, labels="tags", settings={"encoder": "none"})
        work = partial(train, write_texts(Path(folder) / "data", rows), partitioned=True)
        warm_up = partial(train, write_texts(Path(folder) / "small", 2000))
        warm_up()
        record = record_of(work)
        with _cluster(2, warm_up):
            costs, measured = measure_costs(), None if quick else timed(work, fresh=True)
    title = f"`train` on {rows:,} texts in partitions"
    found = [projection_row(title, 24, record, costs)]
    for total in (30_000_000, 300_000_000):
        longer = stretched(record, rows // PARTITION_ROWS, total // PARTITION_ROWS)
        found.append(projection_row(f"the same, stretched to {total:,} texts,", 24, longer, costs))
    if measured:
        found.append(agreement_row(title, {"on 2": (simulated(record, 2, costs), measured)}))
    return found


def comparison(quick: bool) -> list[Row]:
    """The study is recorded from a run on two workers. A small part of it checks the simulation on one."""
    names, methods = (STUDY_DATA[:2], STUDY_METHODS[1:4]) if quick else (STUDY_DATA, STUDY_METHODS)
    with TemporaryDirectory() as out:
        work, part = (
            partial(flows.compare.body, [*map(data_path, data)], out, methods=list(methods), tune=True)
            for data in (names, ["emotions"])
        )
        part()
        part_record = record_of(part)
        with _cluster(1, part):
            runs = {"emotions alone on 1": (part_record, 1, timed(part, fresh=True))}
        with _cluster(2, part):
            runs["on 2"] = part_record, 2, timed(part, fresh=True)
            costs, seconds = measure_costs(), timed(work, fresh=True)
            record = record_of(work, Checkpoints.open())
            runs["the whole study on 2"] = record, 2, seconds
    times = {name: (simulated(steps, n, costs), seconds) for name, (steps, n, seconds) in runs.items()}
    row = projection_row("a comparison study", 28, record, costs)
    row.note += (
        f" It is `compare --tune` of {', '.join(methods)} on {', '.join(names)}, with 5 folds and the report."
    )
    return [row, agreement_row("a comparison study", times)]


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {
    "projection-fit": one_fit,
    "projection-partitions": partitioned_fit,
    "projection-study": comparison,
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=["fit", "partitions", "study"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    size = [options.rows] if options.rows else []
    for row in BENCHMARKS[f"projection-{options.work}"](options.quick, *size):
        print(f"{row.work}: {row.ratios} (target {row.target})\n  {row.note}")
