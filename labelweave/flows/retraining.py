"""The `retrain` flow: a challenger replaces the saved model, the champion, only by beating it."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator, clone

from labelweave.core.errors import UserError
from labelweave.core.methods import make_estimator
from labelweave.core.metrics import check_metric
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.data.dataset import Dataset
from labelweave.data.io.files import atomic_path, display_name, exists, open_binary
from labelweave.data.model import Model
from labelweave.data.model_file import load_model, save_model
from labelweave.data.options import DataOptions
from labelweave.data.schema.names import counted
from labelweave.flows.batch.locks import exclusively
from labelweave.flows.contest.result import Scores
from labelweave.flows.contest.scoring import Contest
from labelweave.flows.inputs.checks import (
    check_model_and_data,
    check_outputs,
    check_training,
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
    without_test_rows,
)
from labelweave.flows.job import job
from labelweave.flows.partitioned.contest import PartitionedContest, load_for_contest, without_rows_of
from labelweave.flows.partitioned.evaluation import rows_to_score
from labelweave.flows.partitioned.reading import Labelled, fit, load, sample_of
from labelweave.flows.selection.cross_validation import unfitted_copy
from labelweave.flows.training import add_training_record, train_model
from labelweave.report.files import read_record, to_json
from labelweave.tasks.prefect import artifacts

Outcome = dict[str, Any]
AnyContest = Contest | PartitionedContest


def _check(data: Any, model: Any, test: Any, min_new_rows: int, **arguments: Any) -> None:
    if min_new_rows < 2:
        raise UserError(f"min_new_rows must be at least 2, not {min_new_rows}.")
    if arguments["metric"] is not None:
        check_metric(arguments["metric"])
    check_outputs([model, _previous(model), _record(model)], [data, test])
    require_files(test)
    if not exists(model):
        check_training(data, model, **arguments)
        return
    check_model_and_data(model, data)
    if arguments["method"] is not None:
        make_estimator(arguments["method"], arguments["settings"])


@job(check=_check)
def retrain(
    data: Sources,
    model: str | Path,
    *,
    method: str | BaseEstimator | None = None,
    settings: dict[str, Any] | None = None,
    test: Source | None = None,
    min_new_rows: int = 40,
    metric: str | None = None,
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
) -> Outcome:
    """Replace a model if one trained on newer data is better, on rows that neither has seen.

    Parameters
    ----------
    data : path, URL or data frame, or a glob or list of them
        All labelled rows, old and new.
    model : path or URL
        The model file, which is trained if it is missing. A replaced model is kept as MODEL.previous.
    method, settings
        The challenger. By default it has the model's own method and settings.
    test : path, URL or data frame, optional
        Hold the contest on these rows, and train on none of them.
    min_new_rows : int, default=40
        With fewer new or corrected rows, and the same method and settings, the model is kept.
    metric : str, optional
        What decides the contest, such as "precision_at_3". By default, what the model was tuned for.
    group, time : column names, optional
        Keep each group on one side of the split; test on the latest rows.
    corrections : path or list of paths, optional
        Checked review sheets or Label Studio's exports, or globs. They overrule the labels of `data`.
    labels, id, ignore, options
        How to read `data`. By default it is read as the model's training data was.
    partitioned : bool, optional
        As for `train`. A model that learnt from partitions is always retrained on partitions.

    Returns
    -------
    A dict whose `outcome` is "created", "replaced", "kept", "unchanged", "too_few_new_rows" or
    "labels_missing", with a `message`, and the scores if there was a contest.
    """
    options = DataOptions.of(
        options, corrections=corrections, labels=labels, id=id, ignore=ignore, group=group, time=time
    )
    with exclusively(model):
        if exists(model):
            champion = load_model(model, trust=tuple(trust or ()))
            estimator = make_estimator(unfitted_copy(champion) if method is None else method, settings, seed)
            dataset, fixed = _read(
                data, test, _options_for(champion, options), partitioned, estimator, champion
            )
            metric = metric or str((settings or {}).get("optimize", _own_metric(champion)))
            kind: Any = Contest if isinstance(dataset, Dataset) else PartitionedContest
            result = _challenge(kind(champion, estimator, dataset, metric, seed), fixed, model, min_new_rows)
        else:
            estimator = make_estimator("weave" if method is None else method, settings, seed)
            save_model(train_model(_read(data, test, options, partitioned, estimator)[0], estimator), model)
            result = {
                "outcome": "created",
                "message": "There was no model yet, so one was trained on all rows.",
            }
    log.info("%s", result["message"])
    artifacts.markdown("retrain", artifacts.escape(result["message"]))
    artifacts.event(
        f"retrain.{result['outcome'].replace('_', '-')}", "model", {"model": display_name(model), **result}
    )
    return {"model": display_name(model), **result}


def _options_for(champion: Model, given: DataOptions) -> DataOptions:
    """The reading options for a contest: the champion's columns and, by default, its groups and times."""
    kept = champion.options
    for name, option in (("ignore", "--ignore"), ("types", "--type")):
        if getattr(given, name) and getattr(given, name) != getattr(kept, name):
            raise UserError(
                f"{option} differs from how the model was trained. Use train to change its columns."
            )
    return DataOptions.of(given, group=given.group or kept.group, time=given.time or kept.time)


def _read(
    data: Sources,
    test: Source | None,
    options: DataOptions,
    partitioned: bool | None,
    estimator: Any,
    champion: Model | None = None,
) -> tuple[Labelled, Dataset | None]:
    """The rows to train on, which include none of the test file, and those of the test file."""
    if champion is not None and champion.record is not None and champion.record.all_rows is not None:
        dataset: Labelled = load_for_contest(data, options, partitioned, estimator, champion)
    else:
        dataset = load(data, options, partitioned, estimator, like=champion)
    if test is None:
        return dataset, None
    # A test file is not split, so it need not have the columns that splits go by.
    options = replace(options, group=None, time=None)
    if isinstance(dataset, Dataset):
        fixed = load_dataset(test, options, like=dataset)
        return without_test_rows(dataset, fixed), fixed
    fixed = rows_to_score(load(test, options, None, like=dataset.sample))
    return without_rows_of(dataset, fixed), fixed


def _challenge(contest: AnyContest, test: Dataset | None, path: str | Path, min_new_rows: int) -> Outcome:
    champion, dataset, key = contest.champion, contest.dataset, _key_of(contest, test)
    same_method = _learning_settings(unfitted_copy(champion)) == _learning_settings(contest.estimator)
    same_data = dataset.has_fingerprint(champion.summary.get("data_fingerprint"))
    if (same_data and same_method) or read_record(_record(path)).get("contest") == key:
        return {
            "outcome": "unchanged",
            "message": "Neither the data nor the method has changed since the last run, so the model stays.",
        }

    if missing := contest.vanished_labels():
        message = (
            f"The model stays, because no row has {counted(len(missing), 'label')} that it knows well: "
            f"{', '.join(missing)}. Check the data, or use train to drop labels on purpose."
        )
        return {"outcome": "labels_missing", "message": message, "missing_labels": missing}

    unseen, corrected = contest.news(has_test_file=test is not None)
    news = {"new_rows": unseen + corrected, "corrected_rows": corrected}
    if same_method and unseen + corrected < min_new_rows:
        reason = (
            f"a contest needs {min_new_rows} new or corrected rows, and the data has {unseen + corrected}"
        )
        return _no_contest(reason) | news

    if test is None:
        challenger, scores = None, contest.on_own_data(min_new_rows)
    else:
        challenger = fit(dataset, clone(contest.estimator))
        scores = contest.on_test_file(test, challenger)
    if scores is None:
        reason = f"a fair test needs {min_new_rows} new rows, or most of its own training rows, to split"
        return _no_contest(reason) | news

    if scores.challenger_wins:
        winner = (
            train_model(dataset, contest.estimator)
            if challenger is None
            else add_training_record(challenger, dataset)
        )
        if winner.record is not None and isinstance(contest, Contest):
            winner.record.independent = contest.independent_rows(scores)
        _replace(path, winner)
    result = {
        "outcome": "replaced" if scores.challenger_wins else "kept",
        "message": _verdict(scores, sample_of(dataset), path),
        **asdict(scores),
        **news,
        "new_labels": list(sample_of(dataset).unseen_labels),
    }
    with atomic_path(_record(path), mode_of=path) as record:
        record.write_text(to_json({"contest": key, **result}) + "\n", encoding="utf-8")
    return result


def _key_of(contest: AnyContest, test: Dataset | None) -> str:
    """Names a contest in MODEL.retrain.json, so that it is held only once."""
    champion, dataset = contest.champion, contest.dataset
    contestants = [
        (type(one).__name__, repr(one.get_params())) for one in (champion.estimator, contest.estimator)
    ]
    parts = [
        dataset.fingerprint(),
        champion.row_hashes,
        contestants,
        sample_of(dataset).groups,
        sample_of(dataset).times,
        contest.seed,
    ]
    # Only a metric that was asked for is named, so that the keys of earlier contests still hold.
    parts += [contest.metric] * (
        contest.metric != getattr(contest.estimator, "optimize", _own_metric(champion))
    )
    return Fingerprints()(parts if test is None else [*parts, test.fingerprint()])


def _learning_settings(estimator: Any) -> tuple[type, dict[str, str]]:
    """A method and those of its settings that change what it learns."""
    settings = estimator.get_params().items()
    return type(estimator), {name: repr(value) for name, value in settings if not name.endswith("n_jobs")}


def _no_contest(reason: str) -> Outcome:
    message = f"The model stays: {reason}. Use train to replace it without a test."
    return {"outcome": "too_few_new_rows", "message": message}


def _verdict(scores: Scores, dataset: Dataset, path: str | Path) -> str:
    sentences = scores.describe()
    if dataset.unseen_labels:
        sentences.append(f"The model misses {counted(len(dataset.unseen_labels), 'new label')}.")
    if not scores.challenger_wins:
        return " ".join([*sentences, "The model stays."])
    backup = display_name(_previous(path))
    return " ".join([*sentences, f"The challenger is the new model. The old one is kept as {backup}."])


def _own_metric(model: Model) -> str:
    """The metric that its thresholds, or else its settings, were tuned for."""
    tuned_for = model.summary.get("tuning", {}).get("metric", "micro_f1")
    return str(getattr(model.estimator, "optimize", tuned_for))


def _replace(path: str | Path, winner: Model) -> None:
    # Both files are complete before either is renamed, so a full disk changes neither.
    with atomic_path(path) as current, atomic_path(_previous(path), mode_of=path) as previous:
        save_model(winner, current)
        with open_binary(path) as old, previous.open("wb") as copy:
            shutil.copyfileobj(old, copy)


def _previous(model: str | Path) -> str:
    return f"{model}.previous"


def _record(model: str | Path) -> str:
    return f"{model}.retrain.json"
