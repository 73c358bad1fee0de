"""The `compare` flow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from labelweave.core.errors import UserError
from labelweave.data.dataset import Dataset
from labelweave.data.io.files import absolute, display_name
from labelweave.data.io.patterns import expand
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.flows.inputs.checks import check_data, check_model_and_data, check_outputs, options_among
from labelweave.flows.inputs.reading import Columns, Options, Source, counted, load_dataset, paths_among
from labelweave.flows.job import job
from labelweave.flows.selection.benchmark import (
    Protocol,
    finish_study,
    import_report_early,
    output_files,
    repeated_data,
    run_benchmark,
)
from labelweave.flows.selection.methods import find_method, methods_to_compare
from labelweave.flows.selection.saved_models import compare_models, find_control, named_models, paired_files
from labelweave.report.study_results import Ranking, Study

# With the values that leave them unused.
_FOR_METHODS = {"folds": (5,), "repeats": (1,), "tune": (False, None), "timeout": (None,), "time": (None,)}


def _check(methods: Any, models: Any, **arguments: Any) -> None:
    if bool(methods) == bool(models) and (models or methods is None):
        raise UserError("Give either --methods, to train and compare them, or --models that are saved.")
    if models:
        _check_models(models=models, **arguments)
    else:
        _check_methods(methods=methods, **arguments)


def _check_models(data: Any, out: Any, models: Any, control: Any, **arguments: Any) -> None:
    given = {**arguments, "time": options_among(**arguments).time}
    unused = [f"--{name}" for name, idle in _FOR_METHODS.items() if given[name] not in idle]
    for option in unused + ["--set"] * bool(arguments["settings"]):
        raise UserError(f"--models scores models that are already trained, so {option} would have no effect.")
    (_, source), *others = _listed(data)
    if others or len(expand(source, may_match_nothing=True)) > 1:
        raise UserError("--models takes one data file.")
    named = named_models(models)
    find_control(control, list(named))
    check_outputs(paired_files(out), [source, *named.values()])
    for model in named.values():
        check_model_and_data(model, source)


def _check_methods(
    data: Any, out: Any, methods: Any, settings: Any, tune: Any, control: Any, **arguments: Any
) -> None:
    compared = methods_to_compare(methods, settings, tune, seed=0)
    if control is not None:
        find_method(control, compared)
    sources = [source for _, source in _listed(data)]
    check_outputs(output_files(out), sources)
    check_data(sources, options_among(**arguments))


@job(check=_check)
def compare(
    data: list[Source] | dict[str, Source] | Source,
    out: str | Path | None = None,
    *,
    methods: list[str | BaseEstimator] | dict[str, str | BaseEstimator] | str | None = None,
    models: list[str | Path | Model] | dict[str, str | Path | Model] | str | None = None,
    settings: dict[str, Any] | None = None,
    control: str | None = None,
    folds: int = 5,
    repeats: int = 1,
    tune: bool | dict[str, Any] = False,
    timeout: float | None = None,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    group: str | None = None,
    time: str | None = None,
    options: Options = None,
    seed: int = 0,
    trust: list[str] | None = None,
) -> dict[str, Any]:
    """Compare methods on the same folds of one or more data sets, or saved models on new rows.

    Parameters
    ----------
    data : path, URL or data frame; a list of them; or a dict of them by name
    out : path or URL, optional
        The folder for results.csv, report.html, summary.md, tables.md and tables.tex.
    methods : list of names and estimators, or a dict of them by the name to show
    models : list of paths and Models, or a dict of them by the name to show
        In place of `methods`: train nothing, and score these on the rows that none was trained on.
    settings : dict, optional
        "cckel.k" sets one method's `k`, and "k" sets it for each method that has one.
    control : str, optional
        The method or model that the others are tested against. By default the first.
    folds, repeats : int, default=5 and 1
    tune : bool or dict, default=False
        Search for each method's settings, on each fold's training rows alone. A dict holds the
        parameters of `Tuning`; the names in its `space` are as in `settings`.
    timeout : float, optional
        Seconds that a method may take for one fold, its search included.
    group, time : column names, optional
        Keep each group on one side of a split; test only on later rows.
    labels, id, ignore, options
        How to read each data set: see `read_dataset`.
    seed : int, default=0
        Decides the folds, and is the `random_state` of each method that has none yet.

    Returns
    -------
    A dict: `results` has the rows of results.csv, `mean[data set][method][metric]` their means,
    `rankings` the mean ranks and tests, and `failures` what failed or passed the time limit.
    With `models`, the content of comparison.json: `mean[model][metric]`, `differences` and `conclusion`.
    """
    listed = _listed(data)
    options = DataOptions.of(options, labels=labels, id=id, ignore=ignore, group=group, time=time)
    if not methods:
        return compare_models(listed[0][1], out, models, control, options, trust or ())
    compared = methods_to_compare(methods, settings, tune, seed)
    control = next(iter(compared)) if control is None else find_method(control, compared)
    protocol = Protocol(folds, repeats, seed, timeout)
    datasets = _read(listed, options)
    import_report_early(out)
    subject = next(iter(datasets)) if len(datasets) == 1 else counted(len(datasets), "data set")
    study = Study(
        title=f"{counted(len(compared), 'method')} on {subject}",
        protocol=protocol.describe(datasets, compared),
        results=run_benchmark(datasets, compared, protocol),
        rankings=[Ranking("", list(compared), control)],
        notes=list(repeated_data(datasets)),
    )
    return finish_study(study, out)


def _listed(data: Any) -> list[tuple[str | None, Source]]:
    """Each source, after the name that the caller gave it, if any."""
    listed: list[tuple[str | None, Source]]
    if isinstance(data, Mapping):
        listed = [(str(name), source) for name, source in data.items()]
    else:
        listed = [(None, source) for source in (data if isinstance(data, (list, tuple)) else [data])]
    if not listed:
        raise UserError("Name at least one data set to compare the methods on.")
    paths = [absolute(path) for path in paths_among(*(source for _, source in listed))]
    for path in paths:
        if paths.count(path) > 1:
            raise UserError(f"{display_name(path)} is listed more than once. List it once.")
    return listed


def _read(listed: list[tuple[str | None, Source]], options: DataOptions) -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    for given, source in listed:
        dataset = load_dataset(source, options)
        name, copies = given or dataset.name, 1
        # Files of one name, from different folders.
        while name in datasets:
            copies += 1
            name = f"{dataset.name} ({copies})"
        datasets[name] = dataset
    return datasets
