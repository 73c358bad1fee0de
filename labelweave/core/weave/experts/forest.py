"""An expert of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), each for all labels at once.

A split is judged on a few random projections of the labels, drawn anew at each node, so that its cost
does not grow with their number. Each tree sees a sample of the rows, and scores the others.
"""

import time
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, Matrix, blocks, label_counts
from labelweave.core.parallel.seeds import stream
from labelweave.core.runner import check_cancelled
from labelweave.core.stored import stored
from labelweave.core.weave.experts.base import Candidate, Expert
from labelweave.core.weave.experts.probing import Probe, gain, is_costly, is_intricate
from labelweave.core.weave.experts.random_trees import PROJECTIONS, add_votes, grow, sampled_levels
from labelweave.core.weave.inputs.scaling import Inputs
from labelweave.core.weave.splits import Splits
from labelweave.core.weave.training import Training

_SAMPLE_SHARE = 0.7
_MOST_SAMPLED_ROWS = 40_000
_MOST_LEAVES = 10_000
_MOST_SPARSE_COLUMNS = 1024
_DENSE_TREES, _SPARSE_TREES, _TREES_PER_GROUP = 128, 64, 8
_MOST_ROWS_FOR_COUNTS = 20_000
# A probe's share of the trees, and of the error that it must remove. All the trees remove several times that.
_PROBE_SHARE, _LEAST_GAIN = 1 / 8, 0.002


@stored("weave.forest")
@dataclass
class FittedForest:
    columns: Array | None  # of sparse data, the columns in use
    roots: Array
    # For each node: the column (−1 for a leaf), the largest level that goes left, and the left child, which
    # the right one follows. A leaf has in their place the range of its labels.
    nodes: Array
    leaf_labels: Array
    leaf_shares: Array
    n_labels: int

    def scores(self, inputs: Inputs) -> Array:
        sums = np.zeros((len(inputs), self.n_labels), dtype=np.float32)
        levels, rows = _levels(inputs, self.columns), np.arange(len(inputs))
        add_votes(self.roots, self.nodes, self.leaf_labels, self.leaf_shares, levels, rows, rows, sums)
        return sums[None] / len(self.roots)


class ForestExpert(Expert):
    name = "forest"

    def suits(self, training: Training) -> bool:
        """Trees see only the commonest sparse columns, so those must hold most of the values."""
        return not training.shape.is_sparse or _commonest_columns(training.X)[1] > 0.5

    def cost(self, training: Training) -> float:
        shape = training.shape
        width = min(shape.columns, _MOST_SPARSE_COLUMNS) if shape.is_sparse else shape.columns
        tree_levels = _SPARSE_TREES * 80 if shape.is_sparse else _DENSE_TREES * 30
        return 1e-9 * tree_levels * min(shape.rows, _MOST_SAMPLED_ROWS) * (np.sqrt(width) + 5)

    def fit(self, training: Training, allowance: float) -> Candidate:
        if not training.shape.is_sparse and is_costly(self.cost(training), training, allowance):
            return Probe(**vars(self._fit(training, _PROBE_SHARE)))
        return self._fit(training, 1, allowance)

    def finish(
        self, training: Training, fitted: Candidate, earlier: list[Candidate], required: bool
    ) -> Candidate | None:
        if not isinstance(fitted, Probe):
            return fitted
        helps = required or is_intricate(earlier) or gain(fitted, earlier, training) > _LEAST_GAIN
        return self._fit(training, 1) if helps else None

    def _fit(self, training: Training, share: float, allowance: float = np.inf) -> Candidate:
        """With this share of the usual number of trees."""
        runner, Y, splits = training.runner, training.Y, training.splits
        columns = _commonest_columns(training.X)[0] if training.shape.is_sparse else None
        levels = runner.submit("forest levels", _levels, training.inputs, columns)
        groups = blocks(int(share * (_DENSE_TREES if columns is None else _SPARSE_TREES)), _TREES_PER_GROUP)
        grown = runner.map(
            "forest", _grow_tree_group, groups, levels, Y, splits, allowance / len(groups),
            unit="trees", seconds=share * self.cost(training) / len(groups),
        )  # fmt: skip
        return runner.submit("forest", _assemble, grown, columns, Y, splits, detail="join").result()


def _commonest_columns(X: Matrix) -> tuple[Array, float]:
    """The columns that are most often filled, and their share of all values."""
    counts = (X[:: -(-X.shape[0] // _MOST_ROWS_FOR_COUNTS)] != 0).sum(axis=0)
    width = min(_MOST_SPARSE_COLUMNS, int(np.count_nonzero(counts)))
    columns = np.sort(np.argsort(-counts, kind="stable")[:width])
    return columns, counts[columns].sum() / max(1, counts.sum())


def _levels(inputs: Inputs, columns: Array | None) -> Array:
    """The features as bytes, one row for each column. Zeros of sparse data are at level 128."""
    if columns is None:
        return np.ascontiguousarray(((inputs.quantile_or_idf.T + 0.51) * 250).astype(np.uint8))
    chosen = sparse.coo_array(inputs.standardised[:, columns])
    levels = np.full((len(columns), len(inputs)), 128, dtype=np.uint8)
    # The gap around zero makes most cuts ask whether a feature is there at all.
    levels[chosen.col, chosen.row] = 128 + np.sign(chosen.data) * 100 + chosen.data * 27
    return levels


@dataclass(frozen=True)
class _TreeGroup:
    trees: list[tuple[Array, Array, Array]]
    sums: Array  # over the validation rows, of the trees that did not see them
    counts: Array


def _grow_tree_group(trees: slice, levels: Array, Y: Matrix, splits: Splits, allowance: float) -> _TreeGroup:
    deadline = time.monotonic() + allowance
    n, q = Y.shape
    validation = splits.validation_rows
    part = _TreeGroup(
        [], np.zeros((len(validation), q), dtype=np.float32), np.zeros(len(validation), dtype=np.float32)
    )
    size = min(max(1, int(_SAMPLE_SHARE * n)), _MOST_SAMPLED_ROWS)
    candidates = int(np.sqrt(len(levels))) + 1
    # Nodes with few rows, for the number of labels that they hold, are not worth storing apart.
    fewest = max(2, size // _MOST_LEAVES * 2, int(Y[validation].nnz / len(validation) / 2))
    rng = stream(splits.seed, "forest", trees.start)
    signs = rng.choice(np.array([-1, 1], dtype=np.float32), (64, q, PROJECTIONS))
    for seed in rng.integers(2**31, size=trees.stop - trees.start):
        check_cancelled()
        seen = _sample(rng, n, size, splits.groups)
        sample, unseen = np.flatnonzero(seen), np.flatnonzero(~seen[validation])
        labels = Y[sample]
        lists = labels.indptr.astype(np.uint32), labels.indices.astype(np.uint32)
        grown = grow(sampled_levels(levels, sample), *lists, signs, candidates, fewest, seed)
        add_votes(np.zeros(1, dtype=np.int32), *grown, levels, validation[unseen], unseen, part.sums)
        part.counts[unseen] += 1
        part.trees.append(grown)
        if time.monotonic() > deadline:
            break
    return part


def _sample(rng: np.random.Generator, n: int, size: int, groups: Array | None) -> Array:
    """A mask of about `size` rows, of whole groups."""
    if groups is None:
        return rng.permutation(n) < size
    count = groups.max() + 1
    return (rng.permutation(count) < max(1, count * size // n))[groups]


def _assemble(parts: list[_TreeGroup], columns: Array | None, Y: Matrix, splits: Splits) -> Candidate:
    roots, all_nodes, entries = [0], [], 0
    trees = [tree for part in parts for tree in part.trees]
    for nodes, labels, _ in trees:
        shift = np.where(nodes[:, :1] < 0, [0, entries, entries], [0, 0, roots[-1]])
        all_nodes.append((nodes + shift).astype(np.int32))
        roots.append(roots[-1] + len(nodes))
        entries += len(labels)
    labels, shares = (np.concatenate([tree[part] for tree in trees]) for part in (1, 2))
    forest = FittedForest(
        columns, np.array(roots[:-1], dtype=np.int32), np.vstack(all_nodes), labels, shares, Y.shape[1]
    )
    sums = reduce(np.add, (part.sums for part in parts))
    counts = reduce(np.add, (part.counts for part in parts))
    held_out = np.where(
        counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], label_counts(Y) / Y.shape[0]
    )
    return Candidate("forest", forest, held_out.astype(np.float32)[None], probabilistic=(True,))
