"""The labels of a data set as a sparse matrix, and the same with what a reader found out about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array
from labelweave.data.schema.names import counted, listing, locate


@dataclass(frozen=True, eq=False)
class Labels:
    """Which of q labels each of n rows has.

    Attributes
    ----------
    matrix : CSR array of shape (n, q), uint8
        1 where the row has the label. Zeros are not stored.
    names : list of q str
    blank : array of n bool, or None
        The rows whose labels were left blank, and so may not be tagged yet. `[]` and 0s are not blank.
    unknown : CSR array of shape (n, q), or None
        1 where it is not known whether the row has the label. `matrix` is 0 there.
    weights : array of n float, or None
        How much each row counts.
    rechecked : array of n bool, or None
        The rows that had labels already when a reviewer answered for them.
    """

    matrix: sparse.csr_array
    names: list[str]
    blank: Array | None = None
    unknown: sparse.csr_array | None = None
    weights: Array | None = None
    rechecked: Array | None = None

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def counts(self) -> Array:
        """How many rows have each label."""
        return np.bincount(self.matrix.indices, minlength=len(self.names))

    def known_counts(self) -> Array:
        """For each label, on how many rows it is known."""
        unknown = self.matrix[:0] if self.unknown is None else self.unknown
        return len(self) - np.bincount(unknown.indices, minlength=len(self.names))

    def with_gaps(self) -> sparse.csr_array:
        """`matrix`, with NaN in the unknown cells if there are any."""
        if self.unknown is None or not self.unknown.nnz:
            return self.matrix
        return self.matrix + self.unknown * np.float32(np.nan)

    def take(self, rows: Any) -> Self:
        """The rows at these positions, or under this mask or slice."""
        by_row = {
            name: getattr(self, name) for name in ("matrix", "blank", "unknown", "weights", "rechecked")
        }
        return replace(self, **{name: part[rows] for name, part in by_row.items() if part is not None})


@dataclass(frozen=True, eq=False, kw_only=True)
class ParsedLabels(Labels):
    """Labels while a file is being read, with what the user and later files need to know about them."""

    # How they were written, in words that follow "The labels were read as".
    form: str = ""
    # A message that names the first `unknown` cell that may instead mean no, if there is one.
    unknown_cause: str = ""
    # The table's rows that these stand for, if some were merged or left out.
    rows: Array | None = None
    # How they were written, for reading a later file that is too short to show it.
    style: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def table_rows(self) -> Array:
        return np.arange(len(self)) if self.rows is None else self.rows

    def noted(self, note: str) -> Self:
        return replace(self, notes=[*self.notes, note])

    def take(self, rows: Any) -> Self:
        return replace(super().take(rows), rows=self.table_rows()[rows])

    def aligned(self, known: Sequence[str]) -> Self:
        """The `known` labels in their order, and then those that only this file has."""
        positions = locate(known, self.names)
        new = sorted(set(np.unique(self.matrix.indices).tolist()).difference(positions))
        moves = indicator([[] if old is None else [old] for old in positions + new], len(self.names)).T
        unseen = [self.names[position] for position in new]
        labels = replace(
            self,
            matrix=as_flags(self.matrix @ moves),
            names=[*known, *unseen],
            unknown=None if self.unknown is None else as_flags(self.unknown @ moves),
        )
        if not unseen:
            return labels
        rows = counted(int(np.sum(row_counts(self.matrix[:, new]) > 0)), "row")
        return labels.noted(f"Labels unseen in training, on {rows}, count as misses: {listing(unseen)}.")


def as_flags(matrix: Array | sparse.sparray) -> sparse.csr_array:
    """1 wherever `matrix` is not 0, with the sorted 32-bit indices that scikit-learn expects."""
    flags = sparse.csr_array(matrix != 0).astype(np.uint8).sorted_indices()
    flags.indices, flags.indptr = flags.indices.astype(np.int32), flags.indptr.astype(np.int32)
    return flags


def indicator(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """A 0/1 matrix from the columns that are on in each row."""
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.array([column for row in rows for column in row], np.int64)
    return as_flags(sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(rows), width)))


def row_counts(flags: sparse.csr_array) -> Array:
    return np.diff(flags.indptr)
