"""Categories and dates as columns of numbers, learnt from the training rows."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, dense
from labelweave.core.stored import stored
from labelweave.data.features.base import Feature
from labelweave.data.features.typed import Features, join_columns
from labelweave.data.schema.dates import DAY
from labelweave.data.schema.names import fold

MOST_CATEGORIES = 500
SPARSE_BELOW = 0.2
_MOST_DENSE_CELLS = 100_000_000
_DATE_PARTS = ("day", "month", "weekday", "weekend", "hour")


@stored("ColumnEncoder")
class ColumnEncoder:
    """Turns `Features.values` into a matrix, keeping the order of the columns.

    A category that training did not see is a gap, or all zeros if its column is one-hot.

    Parameters
    ----------
    one_hot : bool
        Whether a category of three or more values becomes a column for each, or stays a code.
    mark_gaps : bool
        Whether a dense column of numbers with gaps gets a 0/1 column that says where they are.

    Attributes
    ----------
    columns : list of str
        The names of the input columns.
    plain, dates, gaps, categories : arrays of int
        The input columns that are copied, split into date parts, given a gap marker, and recoded.
    spread, date_parts : arrays of int
        Which of `categories` become one-hot, and which of the dates' parts varied in training.
    sources : array of int
        The input column behind each output, before the outputs are sorted into the input's order.
    is_category : array of bool
        Which columns of the output come from categories.
    is_sparse : bool
        Whether the file is sparse, or the columns are under a fifth full before any one-hot step.
    is_too_wide : bool
        Whether the output is sparse only because it would be too large otherwise.
    """

    def __init__(self, one_hot: bool, mark_gaps: bool) -> None:
        self.one_hot, self.mark_gaps = one_hot, mark_gaps

    def fit(self, features: Features) -> Self:
        n, m = features.values.shape
        self.categories = np.array(list(features.levels), dtype=int)
        self.levels = [self._learn_levels(features, column) for column in features.levels]
        sizes = np.array([len(levels) for levels in self.levels], dtype=int)
        self.spread = np.flatnonzero((sizes > 2) & self.one_hot)

        values = self._recode(features)
        self.is_sparse = sparse.issparse(values)
        if not self.is_sparse and m:
            filled = np.count_nonzero(values, axis=0)
            filled[self.categories[sizes > 2]] = n
            self.is_sparse = bool(filled.sum() < SPARSE_BELOW * n * m)
        self.is_too_wide = not self.is_sparse and bool(n * sizes[self.spread].sum() > _MOST_DENSE_CELLS)

        kinds = np.array(features.kinds, dtype=str)
        self.dates = np.flatnonzero(kinds == "date")
        parts = _date_parts(dense(values[:, self.dates]))
        self.date_parts = np.flatnonzero(np.fmax.reduce(parts) > np.fmin.reduce(parts))
        self.plain = np.setdiff1d(np.flatnonzero(kinds != "date"), self.categories[self.spread])
        self.gaps = np.array([], dtype=int)
        if self.mark_gaps and not self.is_sparse:
            self.gaps = np.flatnonzero(np.isnan(values).any(axis=0) & np.isin(kinds, ("number", "date")))
        self.columns = list(features.names)
        dated = np.tile(self.dates, len(_DATE_PARTS))[self.date_parts]
        one_hot = np.repeat(self.categories[self.spread], sizes[self.spread])
        self.sources = np.concatenate([self.plain, dated, self.gaps, one_hot]).astype(int)
        self.is_category = np.isin(np.sort(self.sources), self.categories)
        return self

    def transform(self, features: Features) -> Matrix:
        values = self._recode(features)
        is_sparse = self.is_sparse or self.is_too_wide
        parts = [values if len(self.plain) == values.shape[1] else values[:, self.plain]]
        if len(self.date_parts):
            parts.append(_date_parts(dense(values[:, self.dates]))[:, self.date_parts])
        if len(self.gaps):
            parts.append(np.isnan(dense(values[:, self.gaps])).astype(float))
        for k in self.spread:
            codes = dense(values[:, [self.categories[k]]]).ravel()
            parts.append(_one_hot(codes, len(self.levels[k]), is_sparse))
        convert: Any = sparse.csr_array if is_sparse else dense
        return join_columns([convert(part) for part in parts], self.sources)

    def levels_by_column(self) -> dict[int, list[str]]:
        return dict(zip(self.categories.tolist(), self.levels, strict=True))

    def _learn_levels(self, features: Features, column: int) -> list[str]:
        """The categories to keep, commonest first. Those that a file declares mostly keep its order."""
        levels = features.levels[column]
        is_declared = features.kinds[column] == "nominal"
        if is_declared and (len(levels) != 2 or not self.one_hot or sparse.issparse(features.values)):
            return levels
        codes = dense(features.values[:, column : column + 1]).ravel()
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(levels))
        commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        return [levels[code] for code in commonest if is_declared or counts[code]]

    def _recode(self, features: Features) -> Matrix:
        """The values, with categories numbered as they were in training."""
        columns, lookups = [], []
        for column, learnt in self.levels_by_column().items():
            if features.levels[column] != learnt:
                code_of = {level: code for code, level in enumerate(learnt)}
                code_of = {fold(level): code for level, code in code_of.items()} | code_of
                found = [code_of.get(v, code_of.get(fold(v), np.nan)) for v in features.levels[column]]
                columns.append(column)
                lookups.append([np.nan, *found])
        if not columns:
            return features.values
        starts = np.cumsum([0, *map(len, lookups[:-1])])
        codes = np.nan_to_num(dense(features.values[:, columns]), nan=-1).astype(int)
        others = np.setdiff1d(np.arange(len(features.names)), columns)
        recoded = np.concatenate(lookups)[starts + 1 + codes]
        return join_columns([features.values[:, others], recoded], [*others, *columns])

    def describe(self) -> list[Feature]:
        """One description for each column of the output."""
        names = self.columns
        copied = [Feature(name, "number") for name in names]
        for column, levels in self.levels_by_column().items():
            is_flag = self.one_hot and len(levels) == 2 and levels[1] != "1"
            copied[column] = (
                _level(names[column], levels[1]) if is_flag else Feature(names[column], "category")
            )
        dated = [Feature(names[column], "date", part) for part in _DATE_PARTS for column in self.dates]
        outputs = [
            *(copied[column] for column in self.plain.tolist()),
            *(dated[part] for part in self.date_parts),
            *(Feature(names[column], "missing") for column in self.gaps),
            *(_level(names[self.categories[k]], level) for k in self.spread for level in self.levels[k]),
        ]
        return [outputs[output] for output in np.argsort(self.sources, kind="stable").tolist()]


def _level(column: str, level: str) -> Feature:
    return Feature(column, "level", level) if level else Feature(column, "missing")


def _one_hot(codes: Array, width: int, is_sparse: bool) -> Matrix:
    if not is_sparse:
        return (codes[:, None] == np.arange(width)).astype(float)
    rows = np.flatnonzero(~np.isnan(codes))
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows].astype(int))), shape=(len(codes), width))


def _date_parts(seconds: Array) -> Array:
    """The columns of each of `_DATE_PARTS` in turn."""
    days = np.floor(np.nan_to_num(seconds) / DAY)
    month = days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    weekday = (days + 3) % 7
    parts = np.hstack([days, month, weekday, weekday >= 5, seconds % DAY / 3600])
    return np.where(np.tile(np.isnan(seconds), len(_DATE_PARTS)), np.nan, parts)
