"""The labels that a reader hands over."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.data.schema.names import counted, listing, locate


@dataclass(frozen=True)
class Unknown:
    """The cells that are neither on nor off, and a message that names the first of them."""

    cells: sparse.csr_array
    cause: str


@dataclass(frozen=True)
class Labels:
    """n rows and q labels. Whatever else is known of each row, such as a weight, belongs here too."""

    on: sparse.csr_array
    names: list[str]
    # How they were written, in words that follow "The labels were read as".
    form: str = ""
    # The rows whose labels were left blank, where the form allows that.
    blank: Array | None = None
    unknown: Unknown | None = None
    # The table's rows that these stand for, if some were merged or left out.
    rows: Array | None = None
    # What a later file, which may be too short to show it, should be assumed to share with this one.
    style: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def none(cls, n: int, note: str) -> "Labels":
        return cls(sparse.csr_array((n, 0), dtype=np.uint8), [], notes=[note])

    def __len__(self) -> int:
        return int(self.on.shape[0])

    def table_rows(self) -> Array:
        return np.arange(len(self)) if self.rows is None else self.rows

    def noted(self, note: str) -> "Labels":
        return replace(self, notes=[*self.notes, note])

    def take(self, rows: Array) -> "Labels":
        return replace(
            self,
            on=self.on[rows],
            blank=None if self.blank is None else self.blank[rows],
            unknown=self.unknown and replace(self.unknown, cells=self.unknown.cells[rows]),
            rows=self.table_rows()[rows],
        )

    def aligned(self, known: Sequence[str]) -> "Labels":
        """The `known` labels in their order, and then those that only this file has."""
        positions = locate(known, self.names)
        new = sorted(set(np.unique(self.on.indices).tolist()).difference(positions))
        moves = indicator([[] if old is None else [old] for old in positions + new], len(self.names)).T
        unseen = [self.names[position] for position in new]
        labels = replace(
            self,
            on=as_flags(self.on @ moves),
            names=[*known, *unseen],
            unknown=self.unknown and replace(self.unknown, cells=as_flags(self.unknown.cells @ moves)),
        )
        if not unseen:
            return labels
        rows = counted(int(np.sum(row_counts(self.on[:, new]) > 0)), "row")
        return labels.noted(f"Labels unseen in training, on {rows}, count as misses: {listing(unseen)}.")


def as_flags(matrix: Array | sparse.sparray) -> sparse.csr_array:
    """1 wherever `matrix` is not 0."""
    return sparse.csr_array(matrix != 0).astype(np.uint8)


def indicator(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """A 0/1 matrix from the columns that are on in each row."""
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.array([column for row in rows for column in row], np.int64)
    return as_flags(sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), width)))


def row_counts(flags: sparse.csr_array) -> Array:
    return np.diff(flags.indptr)
