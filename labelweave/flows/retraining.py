"""The `retrain` flow: a challenger replaces the saved model, the champion, only by beating it."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from labelweave.core.errors import UserError
from labelweave.core.fingerprint import Fingerprints
from labelweave.core.methods import make_estimator
from labelweave.core.metrics import METRICS
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.files import atomic_path, display_name, exists, open_binary
from labelweave.data.model import Model
from labelweave.data.model_file import load_model, save_model
from labelweave.data.names import counted
from labelweave.data.options import DataOptions
from labelweave.flows.checks import check_model_and_data, check_outputs, check_training
from labelweave.flows.contest import contest_split, vanished_labels
from labelweave.flows.job import job
from labelweave.flows.locks import exclusively
from labelweave.flows.reading import Columns, Options, Source, load_dataset, log
from labelweave.flows.scoring import score_model, score_split, unfitted_copy
from labelweave.flows.training import train_model
from labelweave.report.files import read_record, write_json
from labelweave.report.names import METRIC_TITLES
from labelweave.tasks import publish

Outcome = dict[str, Any]


def _check(data: Any, model: Any, **arguments: Any) -> None:
    if not exists(model):
        check_training(data, model, **arguments)
        return
    check_model_and_data(model, data)
    if arguments["method"] is not None:
        make_estimator(arguments["method"], arguments["settings"])


@job(check=_check)
def retrain(
    data: Source,
    model: str | Path,
    *,
    method: str | BaseEstimator | None = None,
    settings: dict[str, Any] | None = None,
    min_new_rows: int = 40,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    group: str | None = None,
    time: str | None = None,
    options: Options = None,
    seed: int = 0,
    trust: list[str] | None = None,
) -> Outcome:
    """Replace a model if one trained on newer data is better, on rows that neither has seen.

    Parameters
    ----------
    data : path, URL or data frame
        All labelled rows, old and new.
    model : path or URL
        The model file, which is trained if it is missing. A replaced model is kept as MODEL.previous.
    method, settings
        The challenger. By default it has the model's own method and settings.
    min_new_rows : int, default=40
        With fewer rows that are new to the model, it is kept.
    group, time : column names, optional
        Keep each group on one side of the split; test on the latest rows.
    labels, id, ignore, options
        How to read `data`. By default it is read as the model's training data was.

    Returns
    -------
    A dict whose `outcome` is "created", "replaced", "kept", "unchanged", "too_few_new_rows" or
    "labels_missing", with a `message`, and the scores if there was a contest.
    """
    if min_new_rows < 2:
        raise UserError(f"min_new_rows must be at least 2, not {min_new_rows}.")
    check_outputs([model, _previous(model), _record(model)], [data])
    options = DataOptions.of(options, labels=labels, id=id, ignore=ignore, group=group, time=time)
    with exclusively(model):
        if exists(model):
            champion = load_model(model, trust=tuple(trust or ()))
            estimator = make_estimator(unfitted_copy(champion) if method is None else method, settings, seed)
            dataset = load_dataset(data, _options_for(champion, options), like=champion)
            result = _challenge(champion, estimator, dataset, model, min_new_rows, seed)
        else:
            estimator = make_estimator("weave" if method is None else method, settings, seed)
            save_model(train_model(load_dataset(data, options), estimator), model)
            result = {
                "outcome": "created",
                "message": "There was no model yet, so one was trained on all rows.",
            }
    log.info("%s", result["message"])
    publish.markdown("retrain", publish.escape(result["message"]))
    publish.event(
        f"retrain.{result['outcome'].replace('_', '-')}", "model", {"model": display_name(model), **result}
    )
    return {"model": display_name(model), **result}


def _options_for(champion: Model, given: DataOptions) -> DataOptions:
    """Both contestants see the same columns, and by default rows are split as the champion's were."""
    kept = champion.options
    for name, option in (("ignore", "--ignore"), ("types", "--type")):
        if getattr(given, name) and getattr(given, name) != getattr(kept, name):
            raise UserError(
                f"{option} differs from how the model was trained. Use train to change its columns."
            )
    return DataOptions.of(given, group=given.group or kept.group, time=given.time or kept.time)


def _challenge(
    champion: Model, estimator: Any, dataset: Dataset, path: str | Path, min_new_rows: int, seed: int
) -> Outcome:
    trained_on, fingerprint = champion.summary.get("data_fingerprint"), dataset.fingerprint()
    contestants = [(type(one).__name__, repr(one.get_params())) for one in (champion.estimator, estimator)]
    contest = Fingerprints()(
        [fingerprint, champion.row_hashes, contestants, dataset.groups, dataset.times, seed]
    )
    if fingerprint == trained_on or read_record(_record(path)).get("contest") == contest:
        return {
            "outcome": "unchanged",
            "message": "The data has not changed since the last run, so the model stays.",
        }

    if missing := vanished_labels(champion, dataset):
        message = (
            f"The model stays, because no row has {counted(len(missing), 'label')} that it knows well: "
            f"{', '.join(missing)}. Check the data, or use train to drop labels on purpose."
        )
        return {"outcome": "labels_missing", "message": message, "missing_labels": missing}

    split, new_rows = contest_split(champion, dataset, min_new_rows, seed)
    if split is None:
        message = (
            f"The model stays: a fair test needs {min_new_rows} rows that are new to it and can be split, "
            f"and the data has {counted(new_rows, 'new row')}. Use train to replace it without a test."
        )
        return {"outcome": "too_few_new_rows", "message": message, "new_rows": new_rows}

    with running() as runner:
        old, new = runner.concurrently(
            {
                "champion": lambda: score_model(champion, dataset.take(split.test)).metrics,
                "challenger": lambda: score_split(dataset, split, estimator).metrics,
            }
        )
    metric = _own_metric(champion)
    wins = bool(
        np.greater(new[metric], old[metric]) if METRICS[metric] else np.less(new[metric], old[metric])
    )
    scores = (
        f"{METRIC_TITLES[metric]} on {counted(len(split.test), 'row')} that neither had seen: "
        f"{old[metric]:.3f} for the model, {new[metric]:.3f} for the challenger."
    )
    if dataset.unseen_labels:
        scores += f" The model misses {counted(len(dataset.unseen_labels), 'new label')}."
    if wins:
        _replace(path, train_model(dataset, estimator))
        backup = display_name(_previous(path))
        verdict = f"The challenger, refitted on all rows, is the new model. The old one is kept as {backup}."
    else:
        verdict = "The model stays."
    result = {
        "outcome": "replaced" if wins else "kept",
        "message": f"{scores} {verdict}",
        "metric": metric,
        "champion": old[metric],
        "challenger": new[metric],
        "new_rows": new_rows,
        "test_rows": len(split.test),
        "new_labels": list(dataset.unseen_labels),
    }
    write_json(_record(path), {"contest": contest, **result})
    return result


def _own_metric(model: Model) -> str:
    """The metric that its thresholds, or else its settings, were tuned for."""
    tuned_for = model.summary.get("tuning", {}).get("metric", "micro_f1")
    return str(getattr(model.estimator, "optimize", tuned_for))


def _replace(path: str | Path, winner: Model) -> None:
    # Both files are complete before either is renamed, so a full disk changes neither.
    with atomic_path(path) as current, atomic_path(_previous(path)) as previous:
        save_model(winner, current)
        with open_binary(path) as old, previous.open("wb") as copy:
            shutil.copyfileobj(old, copy)


def _previous(model: str | Path) -> str:
    return f"{model}.previous"


def _record(model: str | Path) -> str:
    return f"{model}.retrain.json"
