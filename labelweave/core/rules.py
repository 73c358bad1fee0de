"""Rules that every prediction keeps: labels that imply or exclude others, and labels' own thresholds."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix
from labelweave.core.label_matrices import cell_rows, keep_cells, values_at
from labelweave.core.parallel.compiled import kernel
from labelweave.core.stored import stored


@stored("Rules")
@dataclass(eq=False)
class Rules:
    """The rules for q labels. `data.labels.rules.resolve_rules` makes them from what the user wrote.

    Attributes
    ----------
    names : list of q str
    brings : CSR matrix of shape (q, q)
        Row c has label c, and all that it implies, directly or not.
    clashes : CSR matrix of shape (q, q)
        Row c has the labels that cannot go with label c, or with any that it brings. It is symmetric.
    thresholds, recalls, precisions : arrays of q float
        A label's own threshold, or the recall or precision to hold. 0 where it has none.
    """

    names: list[str]
    brings: Matrix
    clashes: Matrix
    thresholds: Array
    recalls: Array
    precisions: Array

    @property
    def has_targets(self) -> bool:
        return bool(self.recalls.any() or self.precisions.any())

    def relations_among(self, labels: Array) -> "Rules":
        """Which of these labels imply or exclude each other, without any threshold or target."""
        brings, clashes = (matrix[labels][:, labels] for matrix in (self.brings, self.clashes))
        return Rules([self.names[label] for label in labels], brings, clashes, *np.zeros((3, len(labels))))

    def enforce(self, on: Matrix, scores: Matrix, fewest: int = 0, most: int | None = None) -> Matrix:
        """The labels (n × q, uint8) that keep the rules, from those that a model turned `on`.

        Each row's labels are taken best first, with all that they imply, unless they clash with one already
        taken. Labels with a recall to hold go first. A row gets at `most` so many labels and, as far as the
        rules allow, at least `fewest`. Sparse scores give sparse labels: those on a row's shortlist, and
        those that they imply.
        """
        n, q = scores.shape
        if not sparse.issparse(scores):
            on = np.where(self.thresholds > 0, scores >= self.thresholds, on != 0)
            cells = np.arange(n + 1) * q, np.zeros(n, np.int64), np.arange(q)
            return self._choose(*cells, on.ravel(), scores.ravel(), fewest, most).reshape(n, q)
        listed = sparse.csr_array((np.ones(scores.nnz, bool), scores.indices, scores.indptr), shape=(n, q))
        reached = (listed + sparse.csr_array(on, dtype=bool)) @ self.brings.astype(bool)
        reached.sort_indices()
        rows, labels, starts = cell_rows(reached), reached.indices, reached.indptr.astype(np.int64)
        values, own = values_at(scores, rows, labels), self.thresholds[labels]
        on = np.where(own > 0, values >= own, values_at(on, rows, labels) != 0)
        taken = self._choose(starts, starts, labels.astype(np.int64), on, values, fewest, most)
        return keep_cells(reached, taken, taken)

    def _choose(
        self, starts: Array, label_starts: Array, labels: Array, on: Array, scores: Array, fewest: int,
        most: int | None,
    ) -> Array:  # fmt: skip
        """Whether each cell is taken. Row i's begin at `starts[i]`, and its labels at `label_starts[i]`."""
        taken = np.zeros(len(on), np.uint8)
        _take_best_first(
            starts, label_starts, labels, on, np.ascontiguousarray(scores, dtype=float), self.recalls > 0,
            (self.thresholds > 0) | (self.precisions > 0), self.brings.indptr, self.brings.indices,
            self.clashes.indptr, self.clashes.indices, fewest, most or len(self.names), taken,
        )  # fmt: skip
        return taken


@kernel
def _take_best_first(
    starts: Array, label_starts: Array, labels: Array, on: Array, scores: Array, first: Array,
    only_if_on: Array, bring_starts: Array, brought: Array, clash_starts: Array, clashing: Array, fewest: int,
    most: int, taken: Array,
) -> None:  # fmt: skip
    q = len(first)
    waiting, cell_of, blocked = np.empty(q, np.int64), np.empty(q, np.int64), np.empty(q, np.bool_)
    for row in range(len(starts) - 1):
        count, own = 0, labels[label_starts[row] : label_starts[row] + starts[row + 1] - starts[row]]
        for at, label in enumerate(own):
            cell_of[label], blocked[label] = starts[row] + at, False
        # The labels that are on, and then, only to reach `fewest`, the others.
        for round_ in range(2):
            left = 0
            for label in own:
                waiting[left] = label
                left += on[cell_of[label]] == (round_ == 0)
            while left and count < (fewest if round_ else most):
                best = 0
                for at in range(1, left):
                    a, b = waiting[at], waiting[best]
                    if (first[a], scores[cell_of[a]], -a) > (first[b], scores[cell_of[b]], -b):
                        best = at
                label = waiting[best]
                left -= 1
                waiting[best] = waiting[left]
                allowed, added = not blocked[label], 0
                for at in range(bring_starts[label], bring_starts[label + 1]):
                    allowed &= on[cell_of[brought[at]]] or not only_if_on[brought[at]]
                    added += taken[cell_of[brought[at]]] == 0
                if allowed and count + added <= most:
                    count += added
                    for at in range(bring_starts[label], bring_starts[label + 1]):
                        taken[cell_of[brought[at]]] = 1
                    for at in range(clash_starts[label], clash_starts[label + 1]):
                        blocked[clashing[at]] = True
