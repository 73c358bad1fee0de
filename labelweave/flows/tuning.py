"""The `tune` flow."""

from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from labelweave.core.methods import make_estimator
from labelweave.data.model import Model
from labelweave.data.options import DataOptions
from labelweave.flows.inputs.checks import check_training
from labelweave.flows.inputs.reading import Columns, Options, Source, counted, load_dataset, log
from labelweave.flows.job import job
from labelweave.flows.selection.search import Tuning, tuned_fit
from labelweave.flows.training import save_if_asked, train_model
from labelweave.report.tables import describe_settings
from labelweave.tasks.prefect import artifacts


def _check(method: Any, settings: Any, space: Any, metric: Any, folds: int, **arguments: Any) -> None:
    Tuning(space, metric, folds).space_of(make_estimator(method, settings), settings)
    check_training(method=method, settings=settings, **arguments)


@job(outlined=True, check=_check)
def tune(
    data: Source,
    out: str | Path | None = None,
    *,
    method: str | BaseEstimator = "weave",
    space: str | dict[str, Any] = "default",
    metric: str | None = None,
    folds: int = 5,
    halving: bool | None = None,
    settings: dict[str, Any] | None = None,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    group: str | None = None,
    time: str | None = None,
    options: Options = None,
    seed: int = 0,
) -> Model:
    """Search for a method's best settings by cross-validation, then train with them on all rows.

    Parameters
    ----------
    data, out, method, seed
        As for `train`.
    space : "default", "paper" or dict, default="default"
        A dict maps the name of each setting to the values to try.
    metric : str, optional
        By default the metric that the method itself optimises, or else "micro_f1".
    folds : int, default=5
    halving : bool, optional
        Drop the worst two thirds of the candidates after each fold. By default, if there are over 24.
    settings : dict, optional
        Parameters that stay fixed.
    group, time : column names, optional
        Keep each group on one side of a split; test only on later rows.
    labels, id, ignore, options
        How to read `data`: see `read_dataset`.

    Returns
    -------
    The model. `model.summary["tuning"]` has the best settings and the leading candidates. Their scores
    flatter them, since they were chosen by those scores: `evaluate(tune=True)` measures fairly.
    """
    estimator = make_estimator(method, settings, seed)
    fit = tuned_fit(Tuning(space, metric, folds, halving=halving), settings, seed, train_model)
    options = DataOptions.of(options, labels=labels, id=id, ignore=ignore, group=group, time=time)
    model = fit(load_dataset(data, options), estimator)
    found = model.summary["tuning"]
    if found["failed"]:
        first = found["failed"][0]
        log.warning(
            "%s failed, such as %s: %s",
            counted(len(found["failed"]), "candidate"),
            describe_settings(first["settings"]),
            first["error"],
        )
    log.info("Best of %s: %s", counted(found["candidates"], "candidate"), describe_settings(found["best"]))
    artifacts.table("tuning", leader_rows(found))
    return save_if_asked(model, out)


def leader_rows(found: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "settings": describe_settings(row["settings"]),
            found["metric"]: f"{row['score']:.4f}",
            "folds": row["folds"],
        }
        for row in found["leaders"]
    ]
