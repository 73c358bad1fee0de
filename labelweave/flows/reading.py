"""What flows share at their entrance: reading the data, and telling the user how it was read."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.model import Model
from labelweave.data.model_file import load_model
from labelweave.data.names import counted
from labelweave.data.options import DataOptions

Source: TypeAlias = str | Path | pd.DataFrame | Dataset
Options: TypeAlias = DataOptions | dict[str, Any] | None
Columns: TypeAlias = str | list[str] | None

log = logging.getLogger("labelweave")


def load_dataset(data: Source, options: Options, like: Dataset | Model | None = None) -> Dataset:
    dataset = data if isinstance(data, Dataset) else read_dataset(data, options=options, like=like)
    log.info(
        "Read %s: %s, %s.", dataset.name, counted(len(dataset), "row"), counted(dataset.Y.shape[1], "label")
    )
    if like is None:
        tell(f"  {line}" for line in dataset.describe_columns())
    tell(dataset.notes)
    return dataset


def open_model(model: str | Path | Model, trust: Iterable[str]) -> Model:
    return model if isinstance(model, Model) else load_model(model, trust=tuple(trust))


def paths_among(*sources: Any) -> list[str | Path]:
    return [source for source in sources if isinstance(source, (str, Path))]


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", line)
