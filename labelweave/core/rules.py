"""Rules that every prediction keeps: labels that imply or exclude others, and labels' own thresholds."""

from dataclasses import dataclass

import numpy as np

from labelweave.core.arrays import Array, Matrix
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

    def enforce(self, on: Array, scores: Array, fewest: int = 0, most: int | None = None) -> Array:
        """The labels (n × q, uint8) that keep the rules, from those that a model turned `on`.

        Each row's labels are taken best first, with all that they imply, unless they clash with one already
        taken. Labels with a recall to hold go first. A row gets at `most` so many labels and, as far as the
        rules allow, at least `fewest`.
        """
        on = np.where(self.thresholds > 0, scores >= self.thresholds, on != 0)
        labels = np.zeros(on.shape, np.uint8)
        _take_best_first(
            np.ascontiguousarray(on), np.ascontiguousarray(scores, dtype=float), self.recalls > 0,
            (self.thresholds > 0) | (self.precisions > 0), self.brings.indptr, self.brings.indices,
            self.clashes.indptr, self.clashes.indices, fewest, most or on.shape[1], labels,
        )  # fmt: skip
        return labels


@kernel
def _take_best_first(
    on: Array, scores: Array, first: Array, only_if_on: Array, bring_starts: Array, brought: Array,
    clash_starts: Array, clashing: Array, fewest: int, most: int, labels: Array,
) -> None:  # fmt: skip
    n, q = on.shape
    waiting, blocked = np.empty(q, np.int64), np.empty(q, np.bool_)
    for row in range(n):
        count = 0
        for label in range(q):
            blocked[label] = False
        # The labels that are on, and then, only to reach `fewest`, the others.
        for round_ in range(2):
            left = 0
            for label in range(q):
                waiting[left] = label
                left += on[row, label] == (round_ == 0)
            while left and count < (fewest if round_ else most):
                best = 0
                for at in range(1, left):
                    a, b = waiting[at], waiting[best]
                    if (first[a], scores[row, a], -a) > (first[b], scores[row, b], -b):
                        best = at
                label = waiting[best]
                left -= 1
                waiting[best] = waiting[left]
                allowed, added = not blocked[label], 0
                for at in range(bring_starts[label], bring_starts[label + 1]):
                    allowed &= on[row, brought[at]] or not only_if_on[brought[at]]
                    added += labels[row, brought[at]] == 0
                if allowed and count + added <= most:
                    count += added
                    for at in range(bring_starts[label], bring_starts[label + 1]):
                        labels[row, brought[at]] = 1
                    for at in range(clash_starts[label], clash_starts[label + 1]):
                        blocked[clashing[at]] = True
