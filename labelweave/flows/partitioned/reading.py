"""Choosing between reading data whole and in partitions, and telling the user what was read."""

from dataclasses import replace
from typing import Any, TypeAlias

from labelweave.core.memory import require_memory
from labelweave.core.runner import running
from labelweave.core.weave.estimator import Weave
from labelweave.core.weave.experts.partitioned.account import obstacle_to_partitions
from labelweave.data.dataset import Dataset, first_request
from labelweave.data.model import Model, fit_model
from labelweave.data.options import DataOptions
from labelweave.data.partitions.labelled import NeedsWholeData, PartitionedData, read_partitioned
from labelweave.data.partitions.learning import fit_partitioned
from labelweave.data.partitions.planning import plan
from labelweave.data.partitions.source import Source
from labelweave.data.schema.names import counted
from labelweave.flows.inputs.reading import check_blank_labels, leak_notes, load_dataset, log, tell

Labelled: TypeAlias = Dataset | PartitionedData
# Cells, typed columns and the copies on the way between them.
_BYTES_HELD_PER_BYTE = 3


def load(
    data: Any,
    options: DataOptions,
    partitioned: bool | None,
    estimator: Any = None,
    like: Dataset | Model | None = None,
    obstacle: str | None = None,
) -> Labelled:
    """Labelled data for `estimator`: in partitions if it is large, or `partitioned` says so, and else whole.

    An `obstacle` is a clause that says why the job cannot use partitions.
    """
    if isinstance(data, Dataset) and partitioned:
        obstacle = "a Dataset is in memory already"
    obstacle = obstacle or _obstacle(options, estimator)
    _refuse_if(partitioned, obstacle)
    request = first_request(options) if like is None else like.layout.request(options)
    with running() as runner:
        source = None if isinstance(data, Dataset) else plan(data, request, runner, partitioned)
        if source is not None and obstacle is None:
            try:
                found = read_partitioned(source, options, like, runner)
                if not (obstacle := _obstacle(options, estimator, len(found.total.names))):
                    return _announced(found, options, like is None)
            except NeedsWholeData as error:
                obstacle = error.reason
    _refuse_if(partitioned, obstacle)
    if source is not None:
        _allow_whole(source, str(obstacle))
    return load_dataset(data, options, like, add_checked_rows=True)


def sample_of(data: Labelled) -> Dataset:
    return data if isinstance(data, Dataset) else data.sample


def fit(data: Labelled, estimator: Any) -> Model:
    if isinstance(data, Dataset):
        return fit_model(data, estimator)
    with running() as runner:
        return fit_partitioned(data, estimator, runner)


def _obstacle(options: DataOptions, estimator: Any, labels: int = 0) -> str | None:
    if options.corrections:
        return "--corrections are matched against all rows at once"
    if isinstance(estimator, Weave):
        return obstacle_to_partitions(estimator, labels)
    return (
        None
        if estimator is None
        else f"only Weave learns from partitions, and not {type(estimator).__name__}"
    )


def _refuse_if(partitioned: bool | None, obstacle: str | None) -> None:
    if partitioned and obstacle:
        raise NeedsWholeData(obstacle)


def _allow_whole(source: Source, obstacle: str) -> None:
    remedy = f"It cannot be read in partitions: {obstacle}."
    require_memory(_BYTES_HELD_PER_BYTE * source.size, f"Reading {source.name} whole", remedy)
    log.warning(
        "Reading all %s into memory, and not in partitions: %s.", counted(source.rows, "row"), obstacle
    )


def _announced(data: PartitionedData, options: DataOptions, is_first: bool) -> PartitionedData:
    source, sample = data.source, data.sample
    notes = [*sample.notes, *(leak_notes(sample) if is_first else ())]
    if left_out := sum(len(piece.kept_rows()) for piece in source.pieces) - len(data):
        notes.insert(
            0, f"Left out {counted(left_out, 'row')} with blank or unknown labels, or a weight of 0."
        )
    log.info(
        "Read %s in %s: %s, %s. A random sample of %s rows is in memory.",
        source.name,
        counted(len(source.partitions), "partition"),
        counted(len(data), "row"),
        counted(len(sample.label_names), "label"),
        f"{len(sample):,}",
    )
    if source.is_sent:
        log.info("Some workers cannot read these files, so this process reads them and sends the rows.")
    tell([*(f"  {line}" for line in sample.describe_columns() if is_first), *notes])
    check_blank_labels(sample, options)
    return replace(data, sample=replace(sample, notes=notes))
