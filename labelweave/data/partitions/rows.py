"""The labelled rows of a partition, read on a worker, and the conditions that leave some of them out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.errors import NoRowsLeft, UserError
from labelweave.data.assembly import label_columns
from labelweave.data.dataset import Dataset, read_dataset
from labelweave.data.features.hashes import hash_texts, mix_bits
from labelweave.data.io.table import Request, Table
from labelweave.data.options import DataOptions
from labelweave.data.partitions.source import Delivery
from labelweave.data.review.exports import JoinedTable, stack, with_columns
from labelweave.data.safeguards.recognition import RowsToFind, find_rows, were_seen
from labelweave.data.safeguards.row_filter import copy_keys
from labelweave.data.schema.kinds import FEATURE_KINDS
from labelweave.data.schema.layout import Layout
from labelweave.data.schema.names import listing, locate

# A row that the sample has this often is a common input, which new data will have too, and not a copy.
_COMMON_REPEATS = 5


@dataclass(frozen=True, eq=False)
class Rows:
    """A data set, with each row's position in the whole source."""

    dataset: Dataset
    positions: Array

    def take(self, rows: Array) -> "Rows":
        return Rows(self.dataset.take(rows), self.positions[rows])

    @cached_property
    def copy_keys(self) -> Array:
        return copy_keys(self.dataset.features)

    @property
    def place_keys(self) -> Array:
        """Spread evenly over the uint64, so the rows with the lowest are a random sample."""
        return mix_bits(self.positions.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))

    def group_keys(self, column: str | None) -> Array:
        """A row with no group is a group of its own."""
        if column is None:
            return self.place_keys
        names = [(name or "").strip().casefold() for name in self.dataset.column(column).astype(str).tolist()]
        return np.where(list(map(bool, names)), hash_texts(names), self.place_keys)


class Condition(Protocol):
    def keeps(self, rows: Rows) -> Array: ...


@dataclass(frozen=True, eq=False)
class Apart:
    """Leaves out the rows with these keys of place, copy or group, except those that a model has `seen`."""

    keys: Array
    group: str | None
    seen: RowsToFind | None = None

    @classmethod
    def of(cls, sample: Rows, chosen: Array, group: str | None, seen: RowsToFind | None = None) -> "Apart":
        """Leaves out the `chosen` rows of the sample, their copies, and the rest of their groups."""
        _, kinds, repeats = np.unique(sample.copy_keys, return_inverse=True, return_counts=True)
        copies = sample.copy_keys[chosen][repeats[kinds[chosen]] < _COMMON_REPEATS]
        if RowsToFind.of(sample.dataset).repeat_by_chance:
            copies = copies[:0]
        keys = np.concatenate([sample.place_keys[chosen], sample.group_keys(group)[chosen], copies])
        return cls(np.unique(keys), group, seen)

    def keeps(self, rows: Rows) -> Array:
        kept = ~np.isin([rows.place_keys, rows.copy_keys, rows.group_keys(self.group)], self.keys).any(axis=0)
        return np.asarray(kept if self.seen is None else kept | were_seen(self.seen, rows.dataset))


@dataclass(frozen=True)
class Before:
    time: float

    def keeps(self, rows: Rows) -> Array:
        assert rows.dataset.times is not None
        return rows.dataset.times < self.time


@dataclass(frozen=True)
class NewTo:
    """Keeps the rows that a model never saw, or that a data set does not have."""

    old: RowsToFind

    def keeps(self, rows: Rows) -> Array:
        return ~were_seen(self.old, rows.dataset)


@dataclass(frozen=True)
class RecordedBy:
    """Keeps the rows whose labels a model has on record."""

    old: RowsToFind

    def keeps(self, rows: Rows) -> Array:
        return find_rows(self.old, rows.dataset) >= 0


@dataclass(frozen=True, eq=False)
class Reading:
    """How every partition is read: `like` this layout and these labels, and under these conditions."""

    layout: Layout
    label_names: list[str]
    options: DataOptions
    request: Request
    conditions: tuple[Condition, ...] = ()

    def rows_of(self, delivery: Delivery) -> tuple[JoinedTable, Array, Rows | None]:
        """The partition's cells, which of those rows are kept, and the kept rows if there are any."""
        table = stack([JoinedTable.of(self._complete(t)) for t in delivery.tables(self.request)])
        try:
            # Numbered from 0, the rows show which of them the reader left out.
            dataset = self.dataset(replace(table, places=np.arange(len(table)))) if len(table) else None
        except NoRowsLeft:
            dataset = None
        except UserError:
            self.dataset(table)  # It raises the same with the file's own numbers.
            raise
        if dataset is None:
            return table, np.arange(0), None
        rows = Rows(dataset, delivery.positions()[dataset.row_numbers])
        if self.conditions:
            kept = np.logical_and.reduce([condition.keeps(rows) for condition in self.conditions])
            rows = rows if kept.all() else rows.take(np.flatnonzero(kept))
        return table, rows.dataset.row_numbers, rows if len(rows.dataset) else None

    def dataset(self, table: Table) -> Dataset:
        return read_dataset(table, options=self.options, like=self)

    def _complete(self, table: Table) -> Table:
        """Refuses a file without the labels, and gives it any features that it lacks, as empty columns."""
        label_columns(table, self.options, self)
        names = self.layout.named(*FEATURE_KINDS)
        lacking = [name for name, at in zip(names, locate(names, table.names), strict=True) if at is None]
        if not lacking or table.matrix is not None:
            return table
        note = f"{table.source} has no {listing(lacking)}, so that is empty in its rows."
        if len(lacking) == len(names):
            raise UserError(f"{table.source} has none of the columns to learn from: {listing(lacking)}.")
        return with_columns(replace(table, notes=[*table.notes, note]), [*table.names, *lacking])
