"""From the rows that `Weave.fit` is given to those that it learns from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labelweave.core.arrays import Array, Matrix, label_counts
from labelweave.core.copies import copies_in, merge_groups
from labelweave.core.errors import UserError
from labelweave.core.folds import group_numbers
from labelweave.core.weave.inputs.weighting import check_weights, repeated_rows
from labelweave.core.weave.unknown_cells import without_negatives


@dataclass(frozen=True)
class TrainingRows:
    """Rows that weigh nothing or have no known label are left out, and heavier rows are repeated."""

    X: Matrix
    Y: Matrix
    unknown: Array | None
    # Shared by the user's groups, by copies and by repeats.
    groups: Array | None
    # For each row, its position among those that were given.
    origins: Array
    # Each label's share of its known cells, without weights.
    label_rates: Array
    notes: list[str]

    @classmethod
    def of(
        cls, X: Matrix, Y: Matrix, unknown: Array | None, groups: Any, sample_weight: Any, seed: int
    ) -> "TrainingRows":
        n = Y.shape[0]
        weights = check_weights(sample_weight, n)
        kept = np.flatnonzero((weights > 0) & (unknown is None or ~unknown.all(axis=1)))
        if not len(kept):
            raise UserError("Input y contains NaN in every cell that has weight, so no label is known.")
        groups = None if groups is None else group_numbers(groups, n)
        X, Y, unknown, groups = _take(kept, X, Y, unknown, groups)
        positives, notes = label_counts(Y), []
        if unknown is not None and (one_sided := without_negatives(positives, unknown)).any():
            unknown = unknown & ~one_sided
            notes.append(
                f"For {one_sided.sum():,} of the labels, no row is known to lack the label. Their unknown "
                "cells were learnt as 'no', or every row would get them. Mark some rows as 'no' for them."
            )
        unknown = unknown if unknown is not None and unknown.any() else None
        rates = positives / (len(kept) if unknown is None else np.maximum((~unknown).sum(axis=0), 1))
        groups = merge_groups(groups, copies_in(X))
        rows = repeated_rows(weights[kept], seed)
        if groups is None and (np.diff(rows) == 0).any():
            groups = np.arange(len(kept))
        X, Y, unknown, groups = _take(rows, X, Y, unknown, groups)
        return cls(X, Y, unknown, groups, kept[rows], rates, notes)

    def take(self, rows: Array) -> "TrainingRows":
        X, Y, unknown, groups = _take(rows, self.X, self.Y, self.unknown, self.groups)
        return TrainingRows(X, Y, unknown, groups, self.origins[rows], self.label_rates, self.notes)

    def constant_labels(self) -> Array:
        """The value of each label that never varies here, and -1 for the others."""
        positives = label_counts(self.Y)
        return np.select([positives == 0, positives == self.Y.shape[0]], [0, 1], -1)


def _take(rows: Array, *parts: Any) -> tuple[Any, ...]:
    """These rows of each part that is not None, with no copy if they are all of them."""
    if np.array_equal(rows, np.arange(parts[0].shape[0])):
        return parts
    return tuple(None if part is None else part[rows] for part in parts)
