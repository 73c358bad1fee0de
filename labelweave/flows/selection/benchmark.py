"""Runs each method on each fold of each data set, and writes the study's files.

One method on one fold is one piece of work on one core, its search included. So running times can be
compared, a time limit has something to stop, and a rerun finds each finished piece among the checkpoints.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import Any

import pandas as pd

from labelweave.core.arrays import nonzero_values
from labelweave.core.errors import UserError
from labelweave.core.folds import Split
from labelweave.core.metrics import METRICS, comparable, score_all
from labelweave.core.runner import Handle, Ready, Runner, running, unchanged
from labelweave.data.dataset import Dataset
from labelweave.data.io.files import atomic_path, display_name
from labelweave.data.model import fit_model
from labelweave.flows.inputs.reading import log, tell
from labelweave.flows.selection.cross_validation import copy_to_score, describe_folds, split_name, splits_of
from labelweave.flows.selection.methods import ComparedMethod
from labelweave.flows.selection.search import rough_seconds, tuned_fit
from labelweave.report.files import inside
from labelweave.report.study_results import OUTPUTS, Study
from labelweave.report.tables import describe_settings
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.redaction import without_data
from labelweave.tasks.runners.timeout import Outcome, attempt
from labelweave.tasks.runners.work_clock import WorkClock

_COLUMNS = [
    "dataset", "method", "repeat", "fold", "status", *METRICS,
    "fit_seconds", "predict_seconds", "train_rows", "test_rows", "tuned_settings", "error",
]  # fmt: skip


@dataclass(frozen=True)
class Protocol:
    """How each data set is split, and how long a method may take on a fold."""

    folds: int
    repeats: int
    seed: int
    timeout: float | None
    split_copies: bool = False

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise UserError(f"The time limit must be above 0 seconds, not {self.timeout}.")

    def splits(self, name: str, dataset: Dataset) -> list[Split]:
        try:
            return splits_of(dataset, self.folds, self.repeats, self.seed, self.split_copies)
        except UserError as error:
            raise UserError(f"{name}: {error}") from error

    def describe(self, datasets: dict[str, Dataset], compared: dict[str, ComparedMethod]) -> list[str]:
        """Sentences that say how the methods were run."""
        first = next(iter(datasets.values()))
        lines = [f"{describe_folds(first, self.folds, self.repeats)}, with seed {self.seed}."]
        tuned = [name for name, method in compared.items() if method.tuning]
        if tuned:
            untuned = [name for name in compared if name not in tuned]
            lines.append(f"Tuned on the training rows of each fold: {', '.join(tuned)}.")
            if untuned:
                lines.append(f"Not tuned: {', '.join(untuned)}.")
        if self.timeout:
            lines.append(f"A method has {self.timeout:g} s for each fold.")
        return lines


@dataclass(frozen=True)
class _FoldedData:
    """A data set and its folds. The handle lets all its tasks share one copy on each worker."""

    dataset: Handle[Dataset]
    splits: list[Split]
    seconds: float

    @classmethod
    def of(cls, runner: Runner, name: str, dataset: Dataset, protocol: Protocol) -> "_FoldedData":
        handle = runner.submit("load data", unchanged, dataset)
        return cls(handle, protocol.splits(name, dataset), rough_seconds(dataset))


def run_benchmark(
    datasets: dict[str, Dataset], compared: dict[str, ComparedMethod], protocol: Protocol
) -> pd.DataFrame:
    """Fits and scores everything, and returns a row for each data set, method, repeat and fold."""
    # Long pieces go first, so that none of them is left to run alone at the end.
    largest_first = sorted(datasets, key=lambda name: -_size(datasets[name]))
    pairs = [(data, method) for data in largest_first for method in compared]
    with running() as runner:
        sending = {
            name: partial(_FoldedData.of, runner, name, datasets[name], protocol) for name in largest_first
        }
        folded = dict(zip(sending, runner.concurrently(sending), strict=True))
        branches: dict[str, Callable[[], list[Handle[Outcome]]]] = {
            f"{data} · {method}": partial(_start, runner, folded[data], compared[method], protocol)
            for data, method in pairs
        }
        # Branches that run at once hand in their pieces in any order, so they do so only if they must wait.
        batches = [branches] if protocol.timeout else [{name: start} for name, start in branches.items()]
        started = dict(zip(pairs, chain.from_iterable(map(runner.concurrently, batches)), strict=True))
        # In the order that they started, so that few are left to fetch when the last one ends.
        outcomes = {pair: [handle.result() for handle in handles] for pair, handles in started.items()}
    rows = [
        {"dataset": data, "method": method, **_row(split, outcome, protocol)}
        for data in datasets
        for method in compared
        for split, outcome in zip(folded[data].splits, outcomes[data, method], strict=True)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def repeated_data(datasets: dict[str, Dataset]) -> Iterator[str]:
    """A warning for each data set that is an earlier one under another name."""
    first_with: dict[str, str] = {}
    shapes = Counter(dataset.labels.matrix.shape for dataset in datasets.values())
    for name, dataset in datasets.items():
        if shapes[dataset.labels.matrix.shape] == 1:
            continue  # Hashing every row is slow.
        earlier = first_with.setdefault(dataset.fingerprint(), name)
        if earlier != name:
            yield f"{name} has the same rows as {earlier}. The tests wrongly count it as new evidence."


def output_files(out: str | Path | None) -> list[str]:
    return [] if out is None else [inside(out, name) for name in OUTPUTS]


def import_report_early(out: str | Path | None) -> None:
    """Starts importing matplotlib in the background, since that takes longer than the drawing."""
    if out is not None or artifacts.active():
        Thread(target=import_module, args=["labelweave.report.study"]).start()


def finish_study(study: Study, out: str | Path | None) -> dict[str, Any]:
    """Publishes and writes the reports, and returns the study as plain values."""
    failures = study.failures()
    tell(study.notes)
    for failure in failures:
        log.warning("%(method)s on %(dataset)s: %(error)s", failure)
    if out is not None or artifacts.active():
        # matplotlib is slow to import, and not every caller wants a report.
        from labelweave.report.study import study_artifact, study_files

        artifacts.markdown("comparison", study_artifact(study))
        if failures:
            artifacts.table("not finished", [{**f, "error": without_data(f["error"])} for f in failures])
        if out is not None:
            with ExitStack() as stack:
                for name, text in study_files(study).items():
                    stack.enter_context(atomic_path(inside(out, name))).write_text(text, encoding="utf-8")
            log.info("Saved the report as %s.", display_name(inside(out, "report.html")))
    if not (study.results["status"] == "ok").any():
        raise UserError(f"No method finished a fold. {failures[0]['method']}: {failures[0]['error']}")
    return study.to_dict()


def _size(dataset: Dataset) -> int:
    """A measure of the work on a data set: its non-zero feature values times its labels."""
    characters = sum(len(text) for texts in dataset.features.texts.values() for text in texts)
    return (nonzero_values(dataset.features.values) + characters) * len(dataset.label_names)


def _start(
    runner: Runner, data: _FoldedData, method: ComparedMethod, protocol: Protocol
) -> list[Handle[Outcome]]:
    splits = data.splits

    def submit(split: Split) -> Handle[Outcome]:
        work = protocol.timeout, _fit_and_score, data.dataset, split, method, protocol.seed
        name = split_name(split, protocol.repeats)
        return runner.submit("fit and score", attempt, *work, detail=name, seconds=data.seconds)

    first = submit(splits[0])
    # A method that overruns on its first fold would spend the limit again on each of the others.
    if protocol.timeout and _status(first.result(), protocol) == "timeout":
        skipped = Outcome(error="Not run, since the first fold passed the time limit.", timed_out=True)
        return [first, *[Ready(skipped)] * len(splits[1:])]
    return [first, *map(submit, splits[1:])]


def _fit_and_score(dataset: Dataset, split: Split, method: ComparedMethod, seed: int) -> dict[str, Any]:
    fit = tuned_fit(method.tuning, seed=seed) if method.tuning else fit_model
    training, test = dataset.take(split.train), dataset.take(split.test)
    with WorkClock(lambda _: None) as clock:
        model = fit(training, copy_to_score(method.estimator, test.label_names))
        fit_seconds = clock.seconds
        prediction = model.predict_all(test)
        seconds = {"fit_seconds": fit_seconds, "predict_seconds": clock.seconds - fit_seconds}
    found = {
        **comparable(score_all(test.truth, prediction.labels, prediction.scores), prediction.scores),
        **seconds,
    }
    if method.tuning:
        return {**found, "tuned_settings": describe_settings(model.summary["tuning"]["best"])}
    return found


def _status(outcome: Outcome, protocol: Protocol) -> str:
    # A checkpoint may come from a run that had a longer limit.
    if outcome.timed_out or (protocol.timeout and outcome.seconds > protocol.timeout):
        return "timeout"
    return "ok" if outcome.error is None else "failed"


def _row(split: Split, outcome: Outcome, protocol: Protocol) -> dict[str, Any]:
    status = _status(outcome, protocol)
    error = outcome.error or f"Passed the time limit of {protocol.timeout or 0:g} s."
    return {
        "repeat": split.repeat + 1,
        "fold": split.fold + 1,
        "status": status,
        "train_rows": len(split.train),
        "test_rows": len(split.test),
        **(outcome.value if status == "ok" else {"error": " ".join(error.split())}),
    }
