"""The inner folds, which give every part of Weave its out-of-fold scores."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, Matrix
from labelweave.core.folds import group_folds, stratified_folds

_FOLDS = 4
# Past this many rows, one held-out fold is enough to validate on.
_MOST_ROWS_FOR_ALL_FOLDS = 8000
_MOST_HELD_OUT_ROWS = 20_000
_THIN_FOLDS, _ENOUGH_ROWS = 16, 1200
LEAST_SHARE_FOR_REFIT = 0.1


@dataclass(frozen=True)
class Splits:
    """Which rows are held out when. It follows from the labels, the groups and the seed alone."""

    fold_of_row: Array
    folds: int  # folds 0 to `folds` − 1 are held out in turn
    seed: int
    # Numbered from 0. No row is scored by a model that has seen its group.
    groups: Array | None

    @classmethod
    def of(cls, Y: Matrix, seed: int, groups: Array | None = None) -> "Splits":
        n = Y.shape[0]
        if n <= _MOST_ROWS_FOR_ALL_FOLDS:
            return cls._cut(Y, seed, groups, _FOLDS, _FOLDS)
        return cls._cut(Y, seed, groups, max(5, -(-n // _MOST_HELD_OUT_ROWS)), 1)

    @classmethod
    def thin(cls, Y: Matrix, seed: int, groups: Array | None = None) -> "Splits":
        """For labels with few rows each, of which a model that lacked a fifth would say too little."""
        n = Y.shape[0]
        wanted = max(_THIN_FOLDS, -(-n // _MOST_HELD_OUT_ROWS))
        return cls._cut(Y, seed, groups, wanted, min(_FOLDS, -(-_ENOUGH_ROWS * wanted // n)))

    @classmethod
    def _cut(cls, Y: Matrix, seed: int, groups: Array | None, wanted: int, held_out: int) -> "Splits":
        n = Y.shape[0]
        distinct, groups = ((), None) if groups is None else np.unique(groups, return_inverse=True)
        if len(distinct) < 2:
            count, groups = min(wanted, n), None
            fold_of_row = stratified_folds(Y, count, seed)
        else:
            count = min(wanted, len(distinct))
            fold_of_row = group_folds(Y, groups, count, seed)
        return cls(fold_of_row.astype(np.min_scalar_type(count)), min(count, held_out), seed, groups)

    @property
    def validation_rows(self) -> Array:
        """The rows that have out-of-fold scores."""
        return np.flatnonzero(self.fold_of_row < self.folds)

    @property
    def refits(self) -> bool:
        """Whether a costly model is fitted again on all rows, which pays only if many were held out."""
        return len(self.validation_rows) > LEAST_SHARE_FOR_REFIT * len(self.fold_of_row)

    def split(self, fold: int) -> tuple[Array, Array]:
        """Training rows and held-out rows."""
        return np.flatnonzero(self.fold_of_row != fold), np.flatnonzero(self.fold_of_row == fold)

    def join(self, parts: list[Array], axis: int = 0) -> Array:
        """Each fold's held-out values as one array, in the order of `validation_rows`."""
        order = np.argsort(self.fold_of_row[self.validation_rows], kind="stable")
        return np.concatenate(parts, axis).take(np.argsort(order), axis)
