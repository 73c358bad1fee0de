"""The `study` flow: a comparison, and sweeps of settings, as a study file lays them down."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from labelweave.core.errors import UserError
from labelweave.core.folds import Split
from labelweave.core.methods import make_estimator
from labelweave.core.metrics import METRICS
from labelweave.core.runner import running
from labelweave.core.tuning.spaces import Space, candidates_of, resolved
from labelweave.data.dataset import Dataset
from labelweave.data.io.files import display_name, exists
from labelweave.flows.inputs.checks import check_outputs
from labelweave.flows.inputs.reading import read_as_it_is
from labelweave.flows.job import job
from labelweave.flows.selection.benchmark import (
    Protocol,
    finish_study,
    import_report_early,
    output_files,
    run_benchmark,
)
from labelweave.flows.selection.cross_validation import split_name
from labelweave.flows.selection.methods import ComparedMethod
from labelweave.flows.selection.search import Grid, Tuning, rough_seconds
from labelweave.flows.selection.study_file import StudyFile, SweepSection, read_study_file
from labelweave.report.files import inside
from labelweave.report.study_results import Ranking, Study, Sweep
from labelweave.tasks.runners.timeout import attempt

_SUFFIXES = (".arff.gz", ".arff", "")


@dataclass(frozen=True)
class _Plan:
    """A study file, with everything in it checked and every data set found."""

    file: StudyFile
    paths: dict[str, str]
    compared: dict[str, ComparedMethod]
    sweeps: dict[str, tuple[Any, Space]]


def _plan(
    file: Any, data: Any, out: Any, thin: bool, datasets: list[str] | None, seed: int, **_: Any
) -> _Plan:
    content = read_study_file(file, thin)
    paths = {name: _find(data, name) for name in datasets or content.datasets}
    check_outputs(output_files(out), [file, *paths.values()])
    tuning = {"split_copies": True, **content.tuning}
    compared = {
        name: ComparedMethod.of(part.method, part.settings, Tuning.of({**tuning, "space": part.space}), seed)
        for name, part in content.methods.items()
    }
    sweeps = {}
    for name, sweep in content.sweeps.items():
        estimator = make_estimator(sweep.method, sweep.settings, seed)
        sweeps[name] = estimator, Tuning(sweep.space).space_of(estimator, sweep.settings)
    return _Plan(content, paths, compared, sweeps)


@job(check=_plan)
def study(
    file: str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    thin: bool = False,
    datasets: list[str] | None = None,
    timeout: float | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Run the comparison and the sweeps that a study file lays down.

    Parameters
    ----------
    file : path
        The study, in TOML.
    data : path or URL
        The folder of the data sets: NAME.arff.gz, NAME.arff or NAME for each name in the file.
    out : path or URL, optional
        As for `compare`. With sweeps there is also a sweeps.csv.
    thin : bool, default=False
        Run the file's `[thin]` variant.
    datasets : list of str, optional
        In place of the file's own list.
    timeout, seed
        As for `compare`. The time limit does not apply to sweeps.
    """
    plan = _plan(file, data, out, thin, datasets, seed)
    content, names = plan.file, list(plan.compared)
    protocol = Protocol(content.folds, content.repeats, seed, timeout, split_copies=True)
    loaded = {name: read_as_it_is(path, None) for name, path in plan.paths.items()}
    import_report_early(out)
    results = run_benchmark(loaded, plan.compared, protocol)
    pending = [
        _start_sweep(name, content.sweeps[name], *plan.sweeps[name], loaded, protocol) for name in plan.sweeps
    ]
    rankings = [Ranking(title, part.methods, part.control) for title, part in content.rankings.items()]
    found = Study(
        title=content.title + " (thin)" * thin,
        protocol=protocol.describe(loaded, plan.compared),
        results=results,
        rankings=rankings or [Ranking("", names, names[0])],
        metrics=content.metrics,
        sweeps=[finish() for finish in pending],
    )
    return finish_study(found, out)


def _find(folder: str | Path, name: str) -> str:
    for suffix in _SUFFIXES:
        if exists(path := inside(folder, name + suffix)):
            return path
    raise UserError(
        f"The folder {display_name(folder)} has no {name}.arff.gz or {name}.arff. "
        "Add it, or list the data sets to run with --datasets."
    )


def _start_sweep(
    title: str,
    section: SweepSection,
    estimator: Any,
    space: Space,
    datasets: dict[str, Dataset],
    protocol: Protocol,
) -> Callable[[], Sweep]:
    """Hands the sweep to the runner, and returns the call that waits for it."""
    candidates = candidates_of(space)
    started = []
    with running() as runner:
        for name, dataset in datasets.items():
            for split in protocol.splits(name, dataset) if name not in section.skip else []:
                handle = runner.submit(
                    "sweep",
                    attempt,
                    None,
                    _sweep_fold,
                    dataset,
                    split,
                    estimator,
                    space,
                    detail=f"{title} · {name} · {split_name(split, protocol.repeats)}",
                    seconds=len(candidates) ** 0.5 * rough_seconds(dataset),
                )
                started.append(
                    ({"dataset": name, "repeat": split.repeat + 1, "fold": split.fold + 1}, handle)
                )

    def finish() -> Sweep:
        rows = []
        for place, handle in started:
            outcome = handle.result()
            for point, found in enumerate(outcome.value or [outcome.error] * len(candidates)):
                rows.append(
                    {**place, "point": point, **({"error": found} if isinstance(found, str) else found)}
                )
        columns = ["dataset", "repeat", "fold", "point", *METRICS, "error"]
        return Sweep(title, candidates, section.metrics, pd.DataFrame(rows, columns=columns))

    return finish


def _sweep_fold(dataset: Dataset, split: Split, estimator: Any, space: Space) -> list[Any]:
    candidates = [resolved(candidate, len(dataset.label_names)) for candidate in candidates_of(space)]
    with running() as runner:
        grid = Grid(runner, dataset, estimator, candidates, [split])
        return grid.score(list(range(len(candidates))), [0])[0]
