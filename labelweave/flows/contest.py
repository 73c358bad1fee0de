"""The rules that make a contest between a saved model and a challenger fair."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.folds import Split, split_rows, time_periods
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model

# At its old rate a label should be on this many rows, before its absence is taken for a fault in the data.
LEAST_ROWS_EXPECTED = 10


def vanished_labels(champion: Model, dataset: Dataset) -> list[str]:
    """Against an export that has lost a label, any model that never gives that label would win."""
    expected = np.asarray(champion.summary["label_counts"]) * len(dataset) / champion.summary["rows"]
    gone = (expected >= LEAST_ROWS_EXPECTED) & ~dataset.Y[:, : len(expected)].any(axis=0)
    return [champion.label_names[label] for label in np.flatnonzero(gone)]


def contest_split(
    champion: Model, dataset: Dataset, min_new_rows: int, seed: int
) -> tuple[Split | None, int]:
    """A split that tests on half of the new rows, if there are enough, and how many are new.

    Copies of a row, and the rows of a group, count as seen if the champion saw one of them, and never
    fall on both sides.
    """
    hashes = dataset.row_hashes()
    seen = np.isin(hashes, champion.row_hashes)
    groups = None if dataset.groups is None else np.unique(dataset.groups, return_inverse=True)[1]
    units = hashes if groups is None else groups
    new = np.flatnonzero(~np.isin(units, units[seen]))
    order = units if dataset.times is None else dataset.times
    if len(new) < min_new_rows or len(np.unique(order[new])) < 2:
        return None, len(new)

    allowed: Array = np.ones(len(dataset), dtype=bool)
    if dataset.times is None:
        test = new[split_rows(dataset.Y[new], 2, seed=seed, groups=units[new])[0].test]
    else:
        test = new[time_periods(dataset.times[new], 2) == 1]
        allowed = dataset.times < dataset.times[test].min()
    train = np.flatnonzero(allowed & ~np.isin(units, units[test]) & ~np.isin(hashes, hashes[test]))
    return (Split(0, 0, train, test) if len(train) else None), len(new)
