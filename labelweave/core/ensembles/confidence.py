"""Orders tied votes: estimates each label's probability from the leaves that a row reaches."""

from typing import TYPE_CHECKING

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel
from labelweave.core.trees.forest import LeafPredictions
from labelweave.core.trees.layout import read_only

if TYPE_CHECKING:
    from labelweave.core.ensembles.labelsets import Ballots

# A leaf is given this many more rows, with the labels' training rates, so that a small one counts for less.
_PRIOR_ROWS = 10.0


def label_confidence(predicted: LeafPredictions, ballots: "Ballots") -> Array:
    """Each label's smoothed frequency in the row's leaves, averaged over its voters: n × q, 0 to 1."""
    patterns, n = ballots.patterns, len(predicted.leaves)
    tables = ballots.holds, ballots.repeats, ballots.first_class, ballots.example
    arrays = *predicted[1:], *tables, patterns.indptr, patterns.indices
    shares, prior_weight = np.zeros((n, len(ballots.voters))), np.zeros(n)
    _add_shares(*map(read_only, arrays), shares, prior_weight)
    shares /= np.maximum(ballots.voters, 1)
    # The prior's weight is a mean over all models. Over each label's own, it would cost k times as much.
    shares += np.outer(prior_weight / ballots.repeats.sum(), ballots.rates)
    return np.minimum(shares, 1, out=shares)


@kernel
def _add_shares(
    leaves: Array, cell_start: Array, cell_stop: Array, cell_class: Array, cell_weight: Array,
    holds: Array, repeats: Array, first_class: Array, example: Array, starts: Array, labels: Array,
    shares: Array, prior_weight: Array,
) -> None:  # fmt: skip
    """Adds each leaf's label frequencies to the rows that reach it, summing each leaf only once."""
    n, q = shares.shape
    last_row, row_before = np.full(len(cell_start), -1, np.int32), np.empty(n, np.int32)
    sums, found = np.zeros(q), np.empty(q, np.uint32)
    for model in range(len(repeats)):
        for row in range(n):
            leaf = leaves[row, model]
            row_before[row], last_row[leaf] = last_row[leaf], row
        for first_row in range(n):
            if row_before[first_row] >= 0:
                continue
            leaf, total, count = leaves[first_row, model], _PRIOR_ROWS, 0
            for cell in range(np.uint64(cell_start[leaf]), np.uint64(cell_stop[leaf])):
                weight, pattern = cell_weight[cell], example[first_class[model] + cell_class[cell]]
                total += weight
                for place in range(np.uint64(starts[pattern]), np.uint64(starts[pattern + 1])):
                    label = np.uint32(labels[place])
                    if holds[model, label >> 3] >> (label & 7) & 1 and weight > 0:
                        if sums[label] == 0:
                            found[count] = label
                            count += 1
                        sums[label] += weight
            row, scale = last_row[leaf], repeats[model] / total
            while row >= 0:
                prior_weight[row] += scale * _PRIOR_ROWS
                for at in range(count):
                    shares[np.uint32(row), found[at]] += scale * sums[found[at]]
                row = row_before[row]
            for at in range(count):
                sums[found[at]] = 0
