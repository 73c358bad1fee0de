"""Which rows a contest between a saved model and a challenger may train on and test on."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.errors import UserError
from labelweave.core.folds import Split, split_rows, time_periods
from labelweave.data.dataset import Dataset
from labelweave.data.model import Model
from labelweave.data.safeguards.recognition import KnownRows, RowsToFind

# A stand-in is the champion's equal only if it learns from most of the champion's rows.
LEAST_SHARE_PRESENT = 0.8
_LEAST_OLD_ROWS, _ENOUGH_OLD_ROWS, _FOLDS = 20, 2000, 3


class ContestRows:
    """Copies of a row, and the rows of a group, are a unit, which never falls on both sides of a split.

    Attributes
    ----------
    new : array of int
        The rows of the units that the champion never saw.
    has_old_rows : bool
        Whether enough of the champion's training rows are here to train a stand-in for it.
    """

    def __init__(self, champion: Model, dataset: Dataset, known: KnownRows, seed: int) -> None:
        self._dataset, self._known, self._seed = dataset, known, seed
        if RowsToFind.of(champion).repeat_by_chance:
            self._copies = np.arange(len(dataset))
        else:
            self._copies = np.where(known.seen, champion.row_hashes[known.source], dataset.row_hashes())
        self._units = self._copies if dataset.groups is None else dataset.groups
        self.new = np.flatnonzero(~np.isin(self._units, self._units[known.seen]))
        present = np.isin(champion.row_hashes, champion.row_hashes[known.source[known.seen]])
        self.has_old_rows = bool(present.mean() >= LEAST_SHARE_PRESENT)

    def split_of_new_rows(self) -> Split | None:
        """Tests on half of the new rows, the later half if there are times."""
        dataset, new, units = self._dataset, self.new, self._units
        if len(np.unique((units if dataset.times is None else dataset.times)[new])) < 2:
            return None
        if dataset.times is None:
            test = new[split_rows(dataset.labels.matrix[new], 2, seed=self._seed, groups=units[new])[0].test]
            train = self._apart_from(test)
        else:
            test = new[time_periods(dataset.times[new], 2) == 1]
            train = self._apart_from(test) & (dataset.times < dataset.times[test].min())
        return Split(0, 0, np.flatnonzero(train), test) if train.any() else None

    def splits_of_old_rows(self) -> list[Split]:
        """Folds that test on the champion's independently tagged rows, as many as are worth their cost."""
        dataset, old = self._dataset, np.flatnonzero(self._known.independent)
        if not self.has_old_rows or len(old) < _LEAST_OLD_ROWS:
            return []
        times = None if dataset.times is None else dataset.times[old]
        try:
            Y = dataset.labels.matrix[old]
            folds = split_rows(Y, _FOLDS, seed=self._seed, groups=self._units[old], times=times)
        except UserError:  # Too few groups or times.
            return []
        splits: list[Split] = []
        for fold in reversed(folds):
            train = self._apart_from(old[fold.test])
            train[np.delete(old, fold.train)] = False
            if (train & self._known.seen).any():
                splits.append(Split(0, fold.fold, np.flatnonzero(train), old[fold.test]))
            if sum(len(split.test) for split in splits) >= _ENOUGH_OLD_ROWS:
                break
        return splits

    def _apart_from(self, test: Array) -> Array:
        return ~np.isin(self._units, self._units[test]) & ~np.isin(self._copies, self._copies[test])
