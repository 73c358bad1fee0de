"""What a model remembers of its training rows, to find them again in a later export."""

from dataclasses import dataclass, replace

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.stored import stored
from labelweave.data.dataset import Dataset
from labelweave.data.features.hashes import hash_texts, row_hashes
from labelweave.data.features.typed import Features
from labelweave.data.safeguards.row_filter import RowFilter

_MOST_PARTS = 12


@stored("TrainingRecord")
@dataclass(eq=False, repr=False)
class TrainingRecord:
    """An entry for each of the n training rows, in the order of `Model.row_hashes`.

    Attributes
    ----------
    id_hashes : array of n uint64, or None
        0 for a row whose id was blank.
    part_hashes : array of shape (n, k), uint32
        A hash of each feature column. In a wide table, neighbouring columns share one.
    labels : sparse matrix of shape (n, q)
    independent : array of n bool
        False where the labels may be no more than an earlier model's accepted answers.
    unknown : sparse matrix of shape (n, q), or None
        The cells that were unknown.
    all_rows : RowFilter or None
        For a model of partitions, whose entries are only those of its sample: the rows that it saw.
    """

    id_hashes: Array | None
    part_hashes: Array
    labels: Matrix
    independent: Array
    unknown: Matrix | None = None
    all_rows: RowFilter | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "TrainingRecord":
        labels, independent = dataset.labels.matrix, np.ones(len(dataset), dtype=bool)
        return cls(
            id_hashes(dataset), part_hashes(dataset.features), labels, independent, dataset.labels.unknown
        )


def id_hashes(dataset: Dataset) -> Array | None:
    if dataset.ids is None:
        return None
    # A spreadsheet turns 00042 into 42, and a data frame with a gap turns 42 into 42.0.
    written = ["" if cell is None else str(cell).strip() for cell in dataset.ids]
    hashes = hash_texts(text.casefold().removesuffix(".0").lstrip("0") for text in written)
    return np.where([bool(text) for text in written], hashes, np.uint64(0))


def labelset_hashes(labels: Matrix) -> Array:
    """A hash of each row's set of labels. Further labels that a row does not have leave it unchanged."""
    return labels.astype(np.uint64) @ hash_texts(map(str, range(labels.shape[1])))


def part_hashes(features: Features) -> Array:
    """n × k hashes: one for each text column, and one for each other column or run of columns."""
    width = len(features.names)
    runs = np.array_split(np.arange(width), min(width, _MOST_PARTS)) if width else []
    parts = [row_hashes(columns_of(features, run)) for run in runs]
    no_values = columns_of(features, np.arange(0))
    parts += [row_hashes(replace(no_values, texts={name: texts})) for name, texts in features.texts.items()]
    return np.column_stack(parts).astype(np.uint32)


def columns_of(features: Features, columns: Array) -> Features:
    """These columns of `features.values`, and no text."""
    return Features(
        [features.names[column] for column in columns],
        [features.kinds[column] for column in columns],
        features.values[:, columns],
        {at: features.levels[column] for at, column in enumerate(columns) if column in features.levels},
        {},
    )
