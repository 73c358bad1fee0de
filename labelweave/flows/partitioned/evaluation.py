"""Cross-validation on partitions. The sample gives the test rows, and each fit has all the other rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from labelweave.core.errors import UserError
from labelweave.core.runner import running
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model
from labelweave.data.partitions.labelled import PartitionedData
from labelweave.data.partitions.learning import fit_partitioned
from labelweave.data.partitions.rows import Before, Condition, NewTo
from labelweave.data.safeguards.recognition import RowsToFind
from labelweave.data.safeguards.row_filter import copy_keys
from labelweave.flows.inputs.reading import log
from labelweave.flows.selection.cross_validation import (
    copy_to_score,
    describe_folds,
    score_model,
    split_name,
    splits_of,
)
from labelweave.flows.selection.findings import FoldResult, examine
from labelweave.report.findings import Findings


def cross_validate(data: PartitionedData, estimator: Any, folds: int, repeats: int, seed: int) -> Findings:
    """The folds are fitted in turn, since each keeps a cluster busy and has a sample of its own in memory."""
    sample, results = data.sample, []
    for split in splits_of(sample, folds, repeats, seed):
        name, test = split_name(split, repeats), sample.take(split.test)
        fit = partial(fit_apart, data, data.apart_from(split.test), test, estimator)
        with running() as runner:
            (model,) = runner.concurrently({name: fit})
        described = sample.take(split.train) if (split.repeat, split.fold) == (0, folds - 1) else None
        rows = split.test if split.repeat == 0 else None
        results.append(FoldResult.of(name, score_model(model, test), test, rows, described))
    protocol = (
        f"{describe_folds(sample, folds, repeats)}, on a sample of {len(sample):,} rows; "
        f"each fold's model also learnt from the rest of the {len(data):,} rows"
    )
    return examine(sample, results, protocol)


def fit_apart(data: PartitionedData, apart: Condition, test: Dataset, estimator: Any) -> Model:
    """A model of the rows that are `apart` from the test rows and, if there are times, earlier."""
    earlier = [] if test.times is None else [Before(float(test.times.min()))]
    with running() as runner:
        if (training := data.where(runner, apart, *earlier)) is None:
            raise UserError(
                "No row is left to train on, once the test rows' groups and later rows are left out."
            )
        return fit_partitioned(training, copy_to_score(estimator, test.label_names), runner)


def score_test(data: PartitionedData, test: Dataset, estimator: Any) -> Findings:
    with running() as runner:
        model = fit_partitioned(data, copy_to_score(estimator, test.label_names), runner)
    repeats = data.survey.seen.holds(copy_keys(test.features))
    by_chance = data.survey.seen.false_share * len(test)
    if repeats.sum() > by_chance + 4 * np.sqrt(by_chance) and not RowsToFind.of(data.sample).repeat_by_chance:
        note = (
            f"Counting all partitions and not only their sample, about {repeats.sum() - by_chance:,.0f} of "
            f"the {len(test):,} test rows repeat a training row, so these figures may flatter the model."
        )
        log.warning("%s", note)
        test = replace(test, notes=[note, *test.notes])
    result = FoldResult.of("test", score_model(model, test), test, np.arange(len(test)), data.sample)
    return examine(
        test,
        [result],
        f"Trained on {len(data):,} rows in partitions, and scored on others",
        model,
        data.sample,
    )


def rows_to_score(data: Dataset | PartitionedData, unseen_by: Model | None = None) -> Dataset:
    """Of partitions, a sample: of the rows that the model never saw, if there are any."""
    if isinstance(data, Dataset):
        return data
    with running() as runner:
        chosen = (unseen_by and data.where(runner, NewTo(RowsToFind.of(unseen_by)))) or data
    which = "" if len(chosen) == len(data) else f"the {len(chosen):,} that the model never saw, among "
    note = f"Scored a random sample of {len(chosen.sample):,} rows, from {which}all {len(data):,}."
    log.info("%s", note)
    return replace(chosen.sample, notes=[note, *data.sample.notes])
