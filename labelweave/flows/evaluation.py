"""The `evaluate` flow."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from labelweave.core.errors import UserError
from labelweave.core.folds import Split
from labelweave.core.methods import make_estimator
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.io.files import atomic_path, display_name
from labelweave.data.label_descriptions import with_described_labels
from labelweave.data.model import Model, fit_model
from labelweave.data.options import DataOptions
from labelweave.data.partitions.labelled import PartitionedData
from labelweave.data.safeguards.recognition import RowsToFind, were_seen
from labelweave.flows.inputs.checks import (
    check_model_and_data,
    check_outputs,
    check_training,
    options_among,
    require_files,
)
from labelweave.flows.inputs.reading import (
    Columns,
    Files,
    Options,
    Source,
    Sources,
    load_dataset,
    log,
    open_model,
    paths_among,
    without_test_rows,
)
from labelweave.flows.job import job
from labelweave.flows.partitioned import evaluation as on_partitions
from labelweave.flows.partitioned.reading import load
from labelweave.flows.selection.cross_validation import (
    Fit,
    check_repeats,
    describe_folds,
    fit_and_score,
    score_model,
    split_name,
    splits_of,
)
from labelweave.flows.selection.findings import FoldResult, examine
from labelweave.report.files import inside, to_json
from labelweave.report.findings import Findings
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.runners.base import import_for_task

DEFAULT_FOLDS = 5
OUTPUTS = ("metrics.json", "report.html")


def _check(data: Any, out: Any, test: Any, model: Any, **arguments: Any) -> None:
    _check_choices(test=test, model=model, **arguments)
    check_outputs(_files_in(out), [data, test, model])
    if model is None:
        check_training(data, None, **arguments)
        require_files(test)
        check_repeats(options_among(**arguments).time is not None, arguments["repeats"] or 1)
    else:
        check_model_and_data(model, data)


@job(check=_check)
def evaluate(
    data: Sources,
    out: str | Path | None = None,
    *,
    method: str | BaseEstimator | None = None,
    settings: dict[str, Any] | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    test: Source | None = None,
    model: str | Path | Model | None = None,
    tune: bool | dict[str, Any] = False,
    corrections: Files = None,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    group: str | None = None,
    time: str | None = None,
    options: Options = None,
    partitioned: bool | None = None,
    seed: int = 0,
    trust: list[str] | None = None,
) -> dict[str, Any]:
    """Measure a method by cross-validation or on a test file, or measure a saved model.

    Parameters
    ----------
    data : path, URL or data frame, or a glob or list of them
    out : path or URL, optional
        The folder for metrics.json and report.html.
    method, settings, seed
        As for `train`. The default is "weave". The seed also decides the folds.
    folds, repeats : int, default=5 and 1
    test : path, URL or data frame, optional
        Train on all of `data`, and score these rows.
    model : path, URL or Model, optional
        Train nothing, and score this model on the rows of `data` that it was not trained on.
    tune : bool or dict, default=False
        Search for the method's settings, on each fold's training rows alone. A dict sets up the
        search, with the fields of `flows.searching.Tuning`.
    group, time : column names, optional
        Keep each group on one side of a split; test only on later rows.
    corrections : path or list of paths, optional
        Checked review sheets or Label Studio's exports, or globs. They overrule the labels of `data`.
    labels, id, ignore, options
        How to read `data`: see `read_dataset`.
    partitioned : bool, optional
        As for `train`. Of partitions, a random sample of the rows is scored.

    Returns
    -------
    The content of metrics.json. Its key `mean` has the eight metrics.
    """
    options = DataOptions.of(
        options, corrections=corrections, labels=labels, id=id, ignore=ignore, group=group, time=time
    )
    wants_report = out is not None or artifacts.active()
    if wants_report:
        # Importing matplotlib takes far longer than drawing, so it happens while the models are fitted.
        import_for_task("labelweave.report.evaluation")
    if model is not None:
        findings = _score_saved(open_model(model, trust or ()), data, options, partitioned)
    else:
        estimator = make_estimator("weave" if method is None else method, settings, seed)
        fit = _tuned_fit(tune, settings, seed) if tune else fit_model
        obstacle = "--tune fits many models, each to all rows" if tune else None
        dataset = load(data, options, partitioned, estimator, obstacle=obstacle)
        if isinstance(dataset, Dataset):
            # The trained model could give these labels too, so their false tags must count.
            dataset = with_described_labels(dataset, estimator)
        folds, repeats = DEFAULT_FOLDS if folds is None else folds, 1 if repeats is None else repeats
        if isinstance(dataset, PartitionedData) and test is None:
            findings = on_partitions.cross_validate(dataset, estimator, folds, repeats, seed)
        elif isinstance(dataset, PartitionedData):
            fixed = on_partitions.rows_to_score(load(test, options, None, like=dataset.sample))
            findings = on_partitions.score_test(dataset, fixed, estimator)
        elif test is None:
            findings = _cross_validate(dataset, estimator, fit, folds, repeats, seed)
        else:
            fixed = load_dataset(test, options, like=dataset)
            # Corrections to the test rows must not bring those rows into training.
            training = without_test_rows(dataset, fixed) if options.corrections else dataset
            findings = _score_test(training, fixed, estimator, fit)
    if paths := paths_among(data if test is None else test):
        findings = replace(findings, data=", ".join(PurePath(display_name(path)).name for path in paths))
    if wants_report:
        _report(findings, out)
    return findings.to_dict()


def _cross_validate(
    dataset: Dataset, estimator: Any, fit: Fit, folds: int, repeats: int, seed: int
) -> Findings:
    splits = splits_of(dataset, folds, repeats, seed)

    def run(split: Split) -> FoldResult:
        training, test = dataset.take(split.train), dataset.take(split.test)
        scored = fit_and_score(training, test, estimator, fit)
        # One model stands for all in the report: the last of the first round, which has most rows by time.
        described = training if (split.repeat, split.fold) == (0, folds - 1) else None
        rows = split.test if split.repeat == 0 else None
        return FoldResult.of(split_name(split, repeats), scored, test, rows, described)

    branches: dict[str, Callable[[], FoldResult]] = {split_name(s, repeats): partial(run, s) for s in splits}
    with running() as runner:
        results = runner.concurrently(branches)
    return examine(dataset, results, describe_folds(dataset, folds, repeats))


def _score_test(training: Dataset, test: Dataset, estimator: Any, fit: Fit) -> Findings:
    scored = fit_and_score(training, test, estimator, fit)
    result = FoldResult.of("test", scored, test, np.arange(len(test)), training)
    return examine(test, [result], "Trained on one file and scored on another", scored.model, training)


def _score_saved(model: Model, data: Sources, options: DataOptions, partitioned: bool | None) -> Findings:
    rows = on_partitions.rows_to_score(load(data, options, partitioned, like=model), unseen_by=model)
    dataset = _unseen_rows(model, rows)
    result = FoldResult.of("test", score_model(model, dataset), dataset, np.arange(len(dataset)), dataset)
    return examine(dataset, [result], "A saved model, scored on these rows", model)


def _unseen_rows(model: Model, dataset: Dataset) -> Dataset:
    seen = were_seen(RowsToFind.of(model), dataset)
    if not seen.any():
        return dataset
    # A file of training rows alone can only be a request to see how well they were learnt.
    kept, outcome = (
        (dataset, "so these figures flatter the model")
        if seen.all()
        else (dataset.take(~seen), "and are left out")
    )
    note = f"{seen.sum():,} of the {len(dataset):,} test rows repeat a training row, {outcome}."
    log.warning("%s", note)
    return replace(kept, notes=[note, *dataset.notes])


def _report(findings: Findings, out: str | Path | None) -> None:
    with running() as runner:
        page, table, markdown = runner.submit("report", _build_report, findings, seconds=0.1).result()
    artifacts.table("metrics", table)
    artifacts.markdown("evaluation", markdown)
    if out is not None:
        metrics_path, page_path = _files_in(out)
        with atomic_path(metrics_path) as metrics_file, atomic_path(page_path) as page_file:
            metrics_file.write_text(to_json(findings.to_dict()) + "\n", encoding="utf-8")
            page_file.write_text(page, encoding="utf-8")
        log.info("Saved the report as %s.", display_name(page_path))


def _build_report(findings: Findings) -> tuple[str, list[dict[str, str]], str]:
    """The page, table and markdown, as plain values, so that only the worker imports matplotlib."""
    from labelweave.report.evaluation import build_report

    report = build_report(findings)
    return report.page, report.table, report.markdown


def _tuned_fit(tune: bool | dict[str, Any], settings: dict[str, Any] | None, seed: int) -> Fit:
    from labelweave.flows.selection.search import Tuning, tuned_fit

    return tuned_fit(Tuning.of(tune), settings, seed)


def _files_in(out: str | Path | None) -> list[str]:
    return [] if out is None else [inside(out, name) for name in OUTPUTS]


def _check_choices(model: Any, **arguments: Any) -> None:
    """Refuses options that would have no effect."""
    if model is not None:
        reason = "--model scores a model that is already trained"
        unused = ["test", "method", "settings", "tune", "folds", "repeats"]
    elif arguments["test"] is not None:
        reason, unused = "--test takes the place of cross-validation", ["folds", "repeats"]
    else:
        return
    for name in unused:
        value = arguments[name]
        if not (value is None or value is False or (isinstance(value, dict) and not value)):
            option = "settings such as --set" if name == "settings" else f"--{name}"
            raise UserError(f"{reason}, so {option} would have no effect. Leave one of them out.")
