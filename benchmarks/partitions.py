"""Training on partitions: `python -m benchmarks.partitions [large] [whole] [workers]`.

Each job is a `labelweave train` command on the worker processes of `labelweave up`, with no encoder. The
data is short made-up texts with 100 labels, in Parquet files.
"""

import argparse
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.engines import LABELWEAVE, Bench
from benchmarks.harness import Row
from benchmarks.made_up_texts import made_up_texts, write_texts
from labelweave import load_model, read_dataset
from labelweave.core.metrics import score_all

TEST_ROWS = 20_000
MOST_JOB_GIGABYTES, MOST_GROWTH, MOST_MEMORY_GROWTH = 1.5, 12, 1.25
MOST_PRECISION_LOST, MOST_SLOWDOWN = 0.005, 1.5


@dataclass(frozen=True)
class Run:
    seconds: float
    job_gigabytes: float
    worker_gigabytes: float
    workers_lost: int
    scores: np.ndarray
    precision: float

    def __str__(self) -> str:
        return (
            f"{self.seconds:.0f} s, {self.job_gigabytes:.2f} GB in the job, "
            f"{self.worker_gigabytes:.2f} GB in a worker, {self.workers_lost} workers lost, "
            f"average precision {self.precision:.4f}"
        )


class Cluster:
    def __init__(self, bench: Bench, server: psutil.Process) -> None:
        self._bench, self._server = bench, server

    def workers(self) -> list[psutil.Process]:
        found = []
        for child in self._server.children():
            with suppress(psutil.NoSuchProcess):
                found += [child] * ("--multiprocessing-fork" in child.cmdline())
        return found

    def train(self, data: Path, partitioned: bool = True, kill_after: float = np.inf) -> Run:
        """Memory is the largest resident size that was seen, at twenty looks a second."""
        model, messages = self._bench.output("train"), self._bench.folder / "messages"
        choice = "--partitioned" if partitioned else "--no-partitioned"
        arguments = [
            "train",
            str(data),
            "--labels=tags",
            "--encoder=none",
            choice,
            f"--out={model}",
            "--fresh",
        ]
        first, job_peak, worker_peak, start = self.workers(), 0, 0, time.perf_counter()
        with messages.open("w") as log:
            job = psutil.Popen([*LABELWEAVE, *arguments], env=self._bench.environment, stderr=log, stdout=log)
        workers = first
        while job.poll() is None:
            workers = workers if all(worker.is_running() for worker in workers) else self.workers()
            with suppress(psutil.NoSuchProcess):
                job_peak = max(job_peak, job.memory_info().rss)
                worker_peak = max([worker_peak, *(worker.memory_info().rss for worker in workers)])
            if time.perf_counter() - start > kill_after:
                first[0].kill()
                kill_after = np.inf
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        if job.returncode:
            raise subprocess.SubprocessError(messages.read_text())
        lost = len(set(first) - set(self.workers()))
        return Run(seconds, job_peak / 1e9, worker_peak / 1e9, lost, *_score(model))


def _score(path: str) -> tuple[np.ndarray, float]:
    model = load_model(path)
    test = read_dataset(made_up_texts(TEST_ROWS, seed=0), like=model)
    prediction = model.predict_all(test)
    return prediction.scores, score_all(test.Y, prediction.labels, prediction.scores)["average_precision"]


@contextmanager
def _cluster(folder: str, workers: int, *options: str) -> Iterator[Cluster]:
    """Its workers have loaded their kernels."""
    bench, warm_up = Bench(Path(folder)), Path(folder) / "warm-up"
    with bench.up(workers, *options) as server:
        cluster = Cluster(bench, psutil.Process(server.pid))
        cluster.train(warm_up if warm_up.exists() else write_texts(warm_up, 2000), partitioned=False)
        yield cluster


def large(quick: bool) -> list[Row]:
    rows = 400_000 if quick else 3_000_000
    with TemporaryDirectory() as folder, _cluster(folder, 2, "--memory-limit=2GB") as cluster:
        tenth, whole = (cluster.train(write_texts(Path(folder) / str(n), n)) for n in (rows // 10, rows))
    room = min(
        MOST_JOB_GIGABYTES / whole.job_gigabytes,
        MOST_MEMORY_GROWTH * tenth.job_gigabytes / whole.job_gigabytes,
        MOST_GROWTH * tenth.seconds / whole.seconds,
        0 if whole.workers_lost or whole.precision <= tenth.precision else np.inf,
    )
    limits = (
        f"a job of {MOST_JOB_GIGABYTES} GB; of a tenth, {MOST_GROWTH} times the time and "
        f"{MOST_MEMORY_GROWTH} times the job's memory, and a higher precision"
    )
    title, quality = f"{rows:,} texts on two workers of 2 GB", {"made-up": (whole.precision, tenth.precision)}
    return [Row(title, limits, 1, {"made-up": room}, quality, f"{whole}. A tenth: {tenth}.")]


def beside_whole(quick: bool) -> list[Row]:
    rows = 40_000 if quick else 300_000
    with TemporaryDirectory() as folder, _cluster(folder, 2) as cluster:
        data = write_texts(Path(folder) / "data", rows)
        ours, whole = cluster.train(data), cluster.train(data, partitioned=False)
    room = (
        MOST_SLOWDOWN
        * whole.seconds
        / ours.seconds
        * (whole.precision - ours.precision <= MOST_PRECISION_LOST)
    )
    limits = f"{MOST_SLOWDOWN} times the time in memory, and within {MOST_PRECISION_LOST} of its precision"
    quality = {"made-up": (ours.precision, whole.precision)}
    return [
        Row(
            f"{rows:,} texts in partitions",
            limits,
            1,
            {"made-up": room},
            quality,
            f"{ours}. In memory: {whole}.",
        )
    ]


def any_workers(quick: bool) -> list[Row]:
    """The rows are enough for a round of partitions that are learnt side by side."""
    with TemporaryDirectory() as folder:
        data = write_texts(Path(folder) / "data", 40_000 if quick else 1_300_000)
        with _cluster(folder, 1) as cluster:
            one = cluster.train(data)
        with _cluster(folder, 2) as cluster:
            two = cluster.train(data)
            killed = cluster.train(data, kill_after=0.6 * two.seconds)
    if not killed.workers_lost:
        raise RuntimeError("The job ended before a worker was killed.")
    same = np.mean([(run.scores == one.scores).all(axis=1) for run in (two, killed)])
    note = f"One worker: {one}. Two: {two}. One of two killed: {killed}."
    return [
        Row(
            "rows with the same scores on two workers, and with one killed",
            "1 worker",
            1,
            {"made-up": same},
            note=note,
        )
    ]


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {
    "partitions-large": large,
    "partitions-whole": beside_whole,
    "partitions-workers": any_workers,
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=["large", "whole", "workers"])
    parser.add_argument("--quick", action="store_true", help="small inputs, to check that it runs")
    options = parser.parse_args()
    for name in options.rows:
        for row in BENCHMARKS[f"partitions-{name}"](options.quick):
            print(f"{row.work}: {row.ratios} (target {row.target})\n  {row.note}", flush=True)
