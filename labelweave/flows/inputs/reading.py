"""What flows share at their entrance: reading the data, and telling the user how it was read."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from labelweave.core.errors import UserError
from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.io.files import display_name
from labelweave.data.io.patterns import as_list
from labelweave.data.labels.rules_file import read_rules
from labelweave.data.model import Model
from labelweave.data.model_file import load_model
from labelweave.data.options import DataOptions
from labelweave.data.safeguards.label_copies import without_label_copies
from labelweave.data.safeguards.leaks import find_leaks
from labelweave.data.safeguards.recognition import RowsToFind, find_rows
from labelweave.data.safeguards.untagged import refuse_untagged_rows
from labelweave.data.schema.names import counted

Source: TypeAlias = str | Path | pd.DataFrame | Dataset
Sources: TypeAlias = Source | list[str | Path | pd.DataFrame]
Files: TypeAlias = str | Path | list[str | Path] | None
Options: TypeAlias = DataOptions | dict[str, Any] | None
Columns: TypeAlias = str | list[str] | None

_MOST_LEAKS = 5

log = logging.getLogger("labelweave")


def load_dataset(
    data: Sources, options: Options, like: Dataset | Model | None = None, add_checked_rows: bool = False
) -> Dataset:
    """Reads labelled data, guards against what would flatter or spoil a model, and says what it found."""
    dataset = _read(data, options, like, add_checked_rows)
    if like is None:
        dataset = without_label_copies(dataset)
        dataset = replace(dataset, notes=[*dataset.notes, *leak_notes(dataset)])
    _announce(dataset, data, like)
    check_blank_labels(dataset, options)
    return dataset


def check_blank_labels(dataset: Dataset, options: Options) -> None:
    if not DataOptions.of(options).blank_labels and "blank_labels" not in dataset.layout.options:
        refuse_untagged_rows(dataset)


def without_test_rows(dataset: Dataset, test: Dataset) -> Dataset:
    shared = find_rows(RowsToFind.of(test), dataset) >= 0
    if shared.all():
        raise UserError("Every row of the data is also in the --test file, which leaves none to train on.")
    if shared.any():
        log.info("Left out %s that the test file has too.", counted(int(shared.sum()), "row"))
    return dataset.take(~shared)


def read_as_it_is(data: Source, options: Options) -> Dataset:
    """Reads labelled data with no safeguards, as a paper's protocol does."""
    dataset = _read(data, options, None)
    _announce(dataset, data, None)
    return dataset


def _read(
    data: Sources, options: Options, like: Dataset | Model | None, add_checked_rows: bool = False
) -> Dataset:
    if not isinstance(data, Dataset):
        return read_dataset(data, options=options, like=like, add_checked_rows=add_checked_rows)
    _check_already_read(data, DataOptions.of(options), like)
    return data


def leak_notes(dataset: Dataset) -> list[str]:
    # A model must learn from something, so the only column is no leak however well it tells the labels.
    leaks = find_leaks(dataset) if len(dataset.features.names) + len(dataset.features.texts) > 1 else []
    notes = [f"Possible leak: {leak}." for leak in leaks[:_MOST_LEAKS]]
    advice = (
        f"Of {counted(len(leaks), 'such column')}, --ignore any that is not known before a row is tagged."
    )
    return [*notes, advice] if leaks else []


def _announce(dataset: Dataset, data: Sources, like: Dataset | Model | None) -> None:
    name = ", ".join(map(display_name, paths_among(data))) or "the data"
    log.info(
        "Read %s: %s, %s.", name, counted(len(dataset), "row"), counted(len(dataset.label_names), "label")
    )
    if like is None:
        tell(f"  {line}" for line in dataset.describe_columns())
    tell(dataset.notes)


def open_model(model: str | Path | Model, trust: Iterable[str]) -> Model:
    return model if isinstance(model, Model) else load_model(model, trust=tuple(trust))


def paths_among(*sources: Any) -> list[str | Path]:
    return [one for source in sources for one in as_list(source) if isinstance(one, (str, Path))]


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", line)


def _check_already_read(dataset: Dataset, options: DataOptions, like: Dataset | Model | None) -> None:
    """Refuses options that a `Dataset` was not read with, since ignoring them could cause a leak."""
    read_with = DataOptions.of(dataset.layout.options)
    unmet = {
        "corrections": bool(options.corrections),
        "weight": options.weight and dataset.labels.weights is None,
        "rules": options.rules and read_rules(options.rules) != read_with.rules,
        "group": options.group and dataset.groups is None,
        "time": options.time and dataset.times is None,
        "ignore": not set(options.ignore) <= set(read_with.ignore),
    }
    for name in filter(unmet.get, unmet):
        raise UserError(f"This Dataset was read without that {name}=. Pass it to read_dataset.")
    if like is not None and dataset.label_names[: len(like.label_names)] != like.label_names:
        raise UserError("This Dataset has other labels than the training data. Read it with like=.")
