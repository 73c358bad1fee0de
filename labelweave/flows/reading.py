"""What flows share at their entrance: reading the data, and telling the user how it was read."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from labelweave.core.errors import UserError
from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.files import display_name
from labelweave.data.model import Model
from labelweave.data.model_file import load_model
from labelweave.data.names import counted
from labelweave.data.options import DataOptions

T = TypeVar("T")
Source: TypeAlias = str | Path | pd.DataFrame | Dataset
Options: TypeAlias = DataOptions | dict[str, Any] | None
Columns: TypeAlias = str | list[str] | None

log = logging.getLogger("labelweave")


def load_dataset(data: Source, options: Options, like: Dataset | Model | None = None) -> Dataset:
    if isinstance(data, Dataset):
        dataset = data
        _check_already_read(dataset, DataOptions.of(options), like)
    else:
        dataset = read_dataset(data, options=options, like=like)
    name = next(map(display_name, paths_among(data)), "the data")
    log.info("Read %s: %s, %s.", name, counted(len(dataset), "row"), counted(dataset.Y.shape[1], "label"))
    if like is None:
        tell(f"  {line}" for line in dataset.describe_columns())
    tell(dataset.notes)
    return dataset


def open_model(model: str | Path | Model, trust: Iterable[str]) -> Model:
    return model if isinstance(model, Model) else load_model(model, trust=tuple(trust))


def unchanged(value: T) -> T:
    """As a task, this turns a value into a handle."""
    return value


def paths_among(*sources: Any) -> list[str | Path]:
    return [source for source in sources if isinstance(source, (str, Path))]


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", line)


def _check_already_read(dataset: Dataset, options: DataOptions, like: Dataset | Model | None) -> None:
    """Options cannot change a `Dataset`, and to pass over them could let rows or columns leak."""
    read_with = DataOptions.of(dataset.layout.options)
    unmet = {
        "group": options.group and dataset.groups is None,
        "time": options.time and dataset.times is None,
        "ignore": not set(options.ignore) <= set(read_with.ignore),
    }
    for name in filter(unmet.get, unmet):
        raise UserError(f"This Dataset was read without that {name}=. Pass it to read_dataset.")
    if like is not None and dataset.label_names[: len(like.label_names)] != like.label_names:
        raise UserError("This Dataset has other labels than the training data. Read it with like=.")
