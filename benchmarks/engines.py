"""What Prefect and Dask cost and gain, as whole commands by the wall clock."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, data_file

LABELWEAVE = [sys.executable, "-c", "from labelweave.cli.main import main; main()"]
# The inputs of each row: in a quick run, and in a full one.
OVERHEAD_DATA = ("emotions", "enron")
FOLDS_DATA = ("emotions", "bibtex")
FIT_DATA = ("emotions", "delicious")


class Bench:
    """A folder with a labelweave home of its own, in which commands run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "LABELWEAVE_"))}
        self.environment = {**kept, "LABELWEAVE_HOME": str(folder), "PREFECT_HOME": str(folder / "prefect")}

    def seconds(self, *command: str) -> float:
        start = time.perf_counter()
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return time.perf_counter() - start

    def output(self, job: str) -> str:
        return str(self.folder / ("predictions.csv" if job == "predict" else job))

    def job(self, job: str, *arguments: str) -> float:
        """Checkpoints are written, as in any run, and never read."""
        return self.seconds(*LABELWEAVE, job, *arguments, f"--out={self.output(job)}", "--fresh")

    @contextmanager
    def up(self, workers: int | None = None, *options: str) -> Iterator[subprocess.Popen[str]]:
        command = [*LABELWEAVE, "up", "--port=0", *options, *([f"--workers={workers}"] if workers else [])]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                if not any("labelweave is up" in line for line in server.stdout):
                    raise RuntimeError("labelweave up did not start")
                yield server
            finally:
                server.terminate()


@contextmanager
def _bench() -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        yield Bench(Path(folder))


def data_path(name: str) -> str:
    return str(data_file(f"{name}.arff.gz"))


def overhead(quick: bool) -> list[Row]:
    data = data_path(OVERHEAD_DATA[not quick])
    with _bench() as bench:
        jobs = {
            "train": partial(bench.job, "train", data),
            "predict": partial(bench.job, "predict", bench.output("train"), data),
            "evaluate": partial(bench.job, "evaluate", data),
        }
        for run in jobs.values():
            run("--direct")
        with bench.up():
            # In turns, since the machine's speed drifts. The best of each counts.
            rounds = [{name: (run("--direct"), run()) for name, run in jobs.items()} for _ in range(3)]
        direct, served = ({name: min(r[name][side] for r in rounds) for name in jobs} for side in (0, 1))
        jobs["predict"]()  # From its second use on, the embedded server starts ahead of the imports.
        embedded = {name: run() for name, run in jobs.items()}
    cases = (
        ("a flow, with `labelweave up` running", 3, served),
        ("a flow with nothing running", 12, embedded),
    )
    return [
        Row(
            work,
            f"`--direct` + 10% + {allowed} s",
            1.0,
            {name: (1.1 * direct[name] + allowed) / seconds[name] for name in jobs},
            note="Weave. " + "; ".join(f"`{n}` {seconds[n]:.1f} s, direct {direct[n]:.1f} s" for n in jobs),
        )
        for work, allowed, seconds in cases
    ]


def embedded_start(quick: bool) -> list[Row]:
    """What the engines add to a job that does next to no work, with nothing running."""
    allowed = 3.5
    with _bench() as bench:
        train = partial(bench.job, "train", data_path("emotions"), "--method=llsf")
        train()  # This one sets up the database.
        rounds = [(train("--direct"), train()) for _ in range(1 if quick else 5)]
    direct, embedded = map(min, zip(*rounds, strict=True))
    note = f"`train` with LLSF: {embedded:.1f} s, direct {direct:.1f} s"
    ratio = {"emotions": (direct + allowed) / embedded}
    return [Row("a tiny flow with nothing running", f"`--direct` + {allowed} s", 1.0, ratio, note=note)]


def second_worker(work: str, inputs: tuple[str, str], command: list[str], quick: bool) -> list[Row]:
    data = inputs[not quick]
    with _bench() as bench, bench.up():
        bench.job("train", data_path(inputs[0]), "--direct")
        two, one = (bench.job(*command, data_path(data), f"--workers={workers}") for workers in (2, 1))
    note = (
        f"`{' '.join(command)}` with Weave on {data}, start-up included: {two:.1f} s, and {one:.1f} s on one"
    )
    return [Row(f"a flow with 2 workers: {work}", "1 worker", 1.8, {data: one / two}, note=note)]


def start_up(quick: bool) -> list[Row]:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("x")
    table["tags"] = ["|".join(np.array(list("abcde"))[row > 0.3]) for row in table.to_numpy()[:, :5]]
    with _bench() as bench:
        data, new, model, out = (str(bench.folder / name) for name in ("data.csv", "new.csv", "m", "out.csv"))
        table[100:].to_csv(data, index=False)
        table[:100].drop(columns="tags").to_csv(new, index=False)
        bench.seconds(*LABELWEAVE, "train", data, "--labels=tags", f"--out={model}", "--direct")

        def best(*command: str) -> float:
            return min(bench.seconds(*command) for _ in range(2 if quick else 5))

        peer = best(sys.executable, "-c", "import sklearn.ensemble")
        cases = (
            ("`labelweave --help`", 0.3, best(*LABELWEAVE, "--help")),
            (
                "`predict --direct` on 100 rows",
                2.0,
                best(*LABELWEAVE, "predict", model, new, f"--out={out}", "--direct"),
            ),
        )
    return [
        Row(
            work,
            "`import sklearn.ensemble`",
            1 / share,
            {"made-up": peer / ours},
            note=f"{ours:.2f} s beside {peer:.2f} s",
        )
        for work, share, ours in cases
    ]


BENCHMARKS: dict[str, Callable[[bool], list[Row]]] = {
    "overhead": overhead,
    "embedded-start": embedded_start,
    "workers-folds": partial(second_worker, "folds", FOLDS_DATA, ["evaluate", "--repeats=2"]),
    "workers-fit": partial(second_worker, "one fit", FIT_DATA, ["train"]),
    "start-up": start_up,
}
