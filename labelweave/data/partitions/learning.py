"""Fitting a model on partitions: the feature steps, and the partitions as an estimator gets them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from labelweave.core.arrays import Array, blocks
from labelweave.core.encoders.matrix import without_texts
from labelweave.core.runner import Gathered, Handle, Runner, unchanged, without_checkpoint
from labelweave.core.weave.inputs.partitions import Batch, Partitions
from labelweave.data.features.base import FeatureStep
from labelweave.data.features.steps import FeatureSteps
from labelweave.data.features.term_step import choose_terms, count_in_runs
from labelweave.data.features.text import Frequencies
from labelweave.data.features.views import VIEWS, ViewRules
from labelweave.data.io.table import widen
from labelweave.data.label_descriptions import with_described_labels
from labelweave.data.model import Model, feature_view, fit_model
from labelweave.data.partitions.labelled import PartitionedData
from labelweave.data.partitions.mixing import alike_partitions
from labelweave.data.partitions.rows import Reading
from labelweave.data.partitions.source import Delivery, Partition, spread

T = TypeVar("T")
# Words are chosen from more rows than the sample has, since the rarer ones pay off on many rows.
_VOCABULARY_ROWS, _VOCABULARY_BYTES, _VOCABULARY_PARTITIONS = 300_000, 32e6, 32
_BATCH_ROWS, _BATCH_BYTES = 10_000, 1e6


def fit_partitioned(data: PartitionedData, estimator: Any, runner: Runner) -> Model:
    """As `fit_model`. The summary counts all rows, and `row_hashes` are those of the sample."""
    if len(data.sample) == len(data):
        return fit_model(data.sample, estimator)
    sample = with_described_labels(data.sample, estimator)
    total, steps = data.total.aligned(sample.label_names), FeatureSteps(feature_view(estimator))
    parts, sizes = alike_partitions(data.source, data.survey.tallies, data.total)
    X = steps.fit_transform(sample.features, _learn_terms(data, parts, VIEWS[steps.view], runner))
    # As in memory, unknown cells are learnt as "no" where no row is known to lack the label.
    one_sided = (total.positives > 0) & (total.positives + total.unknowns == total.rows)
    known = np.where(one_sided, total.rows, total.rows - total.unknowns)
    batch_rows = int(min(_BATCH_ROWS, 1 + _BATCH_BYTES * data.source.rows / data.source.size))
    encoding = runner.submit("features", unchanged, _Encoding(steps, ~one_sided, batch_rows), detail="steps")
    partitions = _SourcePartitions(
        data, data.reading, parts, encoding, sizes, total.rows, total.positives, known
    )
    model = fit_model(sample, estimator, (steps, X), partitions=partitions)
    model.summary |= {
        "rows": total.rows,
        "label_counts": total.positives.tolist(),
        "sample_rows": len(sample),
    }
    if total.unknowns.any():
        model.summary["known_counts"] = (total.rows - total.unknowns).tolist()
    return model


def _learn_terms(
    data: PartitionedData, parts: list[Partition], rules: ViewRules, runner: Runner
) -> list[FeatureStep]:
    if not (columns := list(data.sample.features.texts)):
        return []
    source, chosen = data.source, spread(parts, _VOCABULARY_PARTITIONS)
    wanted = min(_VOCABULARY_ROWS, _VOCABULARY_BYTES * source.rows / source.size)
    step = max(1, round(len(data) * len(chosen) / len(parts) / wanted))
    thinned = ([piece.every(step) for piece in part] for part in chosen)
    started = (
        runner.submit(
            "count words", _count_terms, source.deliver(part, runner), data.reading,
            detail=f"part {number + 1}", seconds=5e-5 * wanted / len(chosen),
        )
        for number, part in enumerate(thinned)
    )  # fmt: skip
    counts = Gathered(list(runner.paced(started)), _those_found)
    return [runner.submit("choose words", choose_terms, counts, columns, rules, seconds=2.0).result()]


def _count_terms(delivery: Delivery, reading: Reading) -> list[Frequencies] | None:
    rows = reading.rows_of(delivery)[2]
    return None if rows is None else count_in_runs(rows.dataset.features)


def _those_found(values: list[Any]) -> list[Any]:
    return list(filter(None, values))


@dataclass(frozen=True, eq=False)
class _Encoding:
    steps: FeatureSteps
    # For each label of the model, whether its unknown cells stay unknown.
    keeps_unknown: Array
    batch_rows: int

    def batches(self, delivery: Delivery, reading: Reading) -> Iterator[Batch]:
        if (rows := reading.rows_of(delivery)[2]) is None:
            return
        for run in blocks(len(rows.dataset), self.batch_rows):
            labels, q = rows.dataset.labels.take(run), len(self.keeps_unknown)
            unknown = sparse.csr_array((len(labels), q), dtype=np.uint8)
            if labels.unknown is not None:
                unknown = sparse.csr_array(widen(labels.unknown, q).multiply(self.keeps_unknown))
                unknown.eliminate_zeros()
            X = without_texts(self.steps.transform(rows.dataset.features.take(run)))
            weights = np.ones(len(labels)) if labels.weights is None else labels.weights
            yield Batch(X, widen(labels.matrix, q), unknown, weights)


@dataclass(eq=False)
class _SourcePartitions(Partitions):
    data: PartitionedData
    reading: Reading
    parts: list[Partition]
    encoding: Handle[_Encoding]
    sizes: list[int]
    rows: int
    label_counts: Array
    known_counts: Array

    def without(self, sample_rows: Array) -> Partitions:
        conditions = (*self.reading.conditions, self.data.apart_from(sample_rows))
        return replace(self, reading=replace(self.reading, conditions=conditions))

    def submit(
        self, runner: Runner, stage: str, function: Callable[..., T], number: int, *more: Any, seconds: float
    ) -> Handle[T]:
        delivery = self.data.source.deliver(self.parts[number], runner)
        return runner.submit(
            stage, _apply, function, delivery, self.reading, self.encoding, *more,
            detail=f"partition {number + 1}", seconds=seconds,
        )  # fmt: skip


@without_checkpoint
def _apply(
    function: Callable[..., T], delivery: Delivery, reading: Reading, encoding: _Encoding, *more: Any
) -> T:
    _release_freed_memory()
    result = function(encoding.batches(delivery, reading), *more)
    _release_freed_memory()
    return result


def _release_freed_memory() -> None:
    """Arrow and the C library keep what was freed, and Dask counts that against a worker's limit."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
