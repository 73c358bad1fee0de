"""The `train` flow."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from labelweave.core.methods import make_estimator
from labelweave.data.io.files import display_name
from labelweave.data.label_descriptions import with_described_labels
from labelweave.data.model import Model
from labelweave.data.model_file import save_model
from labelweave.data.options import DataOptions
from labelweave.data.partitions.labelled import PartitionedData
from labelweave.data.safeguards.training_record import TrainingRecord
from labelweave.data.schema.names import counted
from labelweave.flows.batch.references import training_references
from labelweave.flows.inputs.checks import check_training
from labelweave.flows.inputs.reading import Columns, Files, Options, Sources, log, tell
from labelweave.flows.job import job
from labelweave.flows.partitioned.reading import Labelled, fit, load, sample_of
from labelweave.report.model_card import quality_sentences
from labelweave.tasks.prefect import artifacts


@job(outlined=True, check=check_training)
def train(
    data: Sources,
    out: str | Path | None = None,
    *,
    method: str | BaseEstimator = "weave",
    settings: dict[str, Any] | None = None,
    corrections: Files = None,
    labels: Columns = None,
    id: str | None = None,
    ignore: Columns = None,
    options: Options = None,
    partitioned: bool | None = None,
    seed: int = 0,
) -> Model:
    """Train a model on labelled data, and save it.

    Parameters
    ----------
    data : path, URL or data frame, or a glob or list of them
    out : path or URL, optional
        The model file. A file that is already there is replaced only once training has succeeded.
    method : name or estimator, default="weave"
        An estimator is copied, and stays unfitted.
    settings : dict, optional
        Parameters of the method, such as `{"optimize": "macro_f1"}`.
    corrections : path or list of paths, optional
        Checked review sheets or Label Studio's exports, or globs. They overrule the labels of `data`.
    labels, id, ignore, options
        How to read `data`: see `read_dataset`.
    partitioned : bool, optional
        Whether the workers read `data` in partitions, so that no process holds it all. By default they do
        if it is large.
    seed : int, default=0
        The `random_state` of a method that has none yet.
    """
    estimator = make_estimator(method, settings, seed)
    options = DataOptions.of(options, corrections=corrections, labels=labels, id=id, ignore=ignore)
    model = train_model(load(data, options, partitioned, estimator), estimator)
    return save_if_asked(model, out)


def save_if_asked(model: Model, out: str | Path | None) -> Model:
    if out is not None:
        save_model(model, out)
        log.info("Saved the model as %s.", display_name(out))
    return model


def train_model(dataset: Labelled, estimator: Any) -> Model:
    """Fit a model to keep, and tell the user what training found."""
    model = add_training_record(fit(dataset, estimator), dataset)
    size = f"{counted(len(dataset), 'row')} and {counted(model.summary['features'], 'feature')}"
    outcome = f"Trained {type(estimator).__name__} on {size}, for {counted(len(model.label_names), 'label')}."
    quality = quality_sentences(model)
    tell([outcome, *model.summary.get("notes", []), *quality])
    artifacts.markdown("training", artifacts.escape(" ".join([outcome, *quality])))
    return model


def add_training_record(model: Model, data: Labelled) -> Model:
    """Records in the model when it was trained, and what `retrain` and drift checks will compare with."""
    dataset = with_described_labels(sample_of(data), model.estimator)
    model.record = TrainingRecord.of(dataset)
    if isinstance(data, PartitionedData):
        model.record.all_rows = data.survey.seen
    model.summary["trained"] = {"at": datetime.now(UTC).isoformat(timespec="seconds"), "on": dataset.name}
    model.summary["data_fingerprint"] = (data if isinstance(data, PartitionedData) else dataset).fingerprint()
    model.summary["references"] = training_references(model, dataset)
    return model
