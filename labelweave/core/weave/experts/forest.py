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
from labelweave.core.weave.experts.random_trees import PROJECTIONS, add_votes, grow
from labelweave.core.weave.scaling import Views
from labelweave.core.weave.splits import Plan, Trial
from labelweave.core.weave.training import Training

_SAMPLE_SHARE = 0.7
_MOST_SAMPLED_ROWS = 40_000
_MOST_LEAVES = 10_000
_MOST_SPARSE_COLUMNS = 1024
_TREES_PER_GROVE = 8
_MOST_ROWS_FOR_COUNTS = 20_000


@stored("weave.forest")
@dataclass
class Forest:
    columns: Array | None  # of sparse data, the columns in use
    roots: Array
    # For each node: the column (−1 for a leaf), the largest level that goes left, and the left child, which
    # the right one follows. A leaf has in their place the range of its labels.
    nodes: Array
    leaf_labels: Array
    leaf_shares: Array
    n_labels: int

    def scores(self, views: Views) -> Array:
        sums = np.zeros((len(views), self.n_labels), dtype=np.float32)
        levels, rows = _levels(views, self.columns), np.arange(len(views))
        add_votes(self.roots, self.nodes, self.leaf_labels, self.leaf_shares, levels, rows, rows, sums)
        return sums[None] / len(self.roots)


def try_forest(training: Training, allowance: float) -> Trial | None:
    """None for wide sparse data, where the commonest columns are too small a part for trees to pay."""
    runner, Y, plan, shape = training.runner, training.Y, training.plan, training.shape
    columns, width, trees, depth = None, shape.columns, 128, 30
    if shape.is_sparse:
        counts = (training.X[:: -(-Y.shape[0] // _MOST_ROWS_FOR_COUNTS)] != 0).sum(axis=0)
        width, trees, depth = min(_MOST_SPARSE_COLUMNS, int(np.count_nonzero(counts))), 64, 80
        columns = np.sort(np.argsort(-counts, kind="stable")[:width])
        if 2 * counts[columns].sum() <= counts.sum():
            return None
    levels = runner.submit("forest levels", _levels, training.views, columns)
    groves = blocks(trees, _TREES_PER_GROVE)
    seconds = 1e-9 * _TREES_PER_GROVE * min(Y.shape[0], _MOST_SAMPLED_ROWS) * depth * (np.sqrt(width) + 5)
    grown = runner.map(
        "forest", _grow_grove, groves, levels, Y, plan, allowance / len(groves), unit="trees", seconds=seconds
    )
    return runner.submit("forest", _assemble, grown, columns, Y, plan, detail="join").result()


def _levels(views: Views, columns: Array | None) -> Array:
    """The features as bytes, one row for each column. Zeros of sparse data are at level 128."""
    if columns is None:
        return np.ascontiguousarray(((views.even.T + 0.51) * 250).astype(np.uint8))
    chosen = sparse.coo_array(views.plain[:, columns])
    levels = np.full((len(columns), len(views)), 128, dtype=np.uint8)
    # The gap around zero makes most cuts ask whether a feature is there at all.
    levels[chosen.col, chosen.row] = 128 + np.sign(chosen.data) * 100 + chosen.data * 27
    return levels


@dataclass(frozen=True)
class _Grove:
    trees: list[tuple[Array, Array, Array]]
    sums: Array  # over the judged rows, of the trees that did not see them
    counts: Array


def _grow_grove(trees: slice, levels: Array, Y: Matrix, plan: Plan, allowance: float) -> _Grove:
    deadline = time.monotonic() + allowance
    n, q = Y.shape
    judged = plan.judged
    grove = _Grove([], np.zeros((len(judged), q), dtype=np.float32), np.zeros(len(judged), dtype=np.float32))
    size = min(max(1, int(_SAMPLE_SHARE * n)), _MOST_SAMPLED_ROWS)
    candidates = int(np.sqrt(len(levels))) + 1
    # Nodes with few rows, for the number of labels that they hold, are not worth storing apart.
    fewest = max(2, size // _MOST_LEAVES * 2, int(Y[judged].nnz / len(judged) / 2))
    rng = stream(plan.seed, "forest", trees.start)
    signs = rng.choice(np.array([-1, 1], dtype=np.float32), (64, q, PROJECTIONS))
    for seed in rng.integers(2**31, size=trees.stop - trees.start):
        check_cancelled()
        seen = _sample(rng, n, size, plan.groups)
        sample, unseen = np.flatnonzero(seen), np.flatnonzero(~seen[judged])
        labels = Y[sample]
        lists = labels.indptr.astype(np.uint32), labels.indices.astype(np.uint32)
        grown = grow(levels.take(sample, axis=1), *lists, signs, candidates, fewest, seed)
        add_votes(np.zeros(1, dtype=np.int32), *grown, levels, judged[unseen], unseen, grove.sums)
        grove.counts[unseen] += 1
        grove.trees.append(grown)
        if time.monotonic() > deadline:
            break
    return grove


def _sample(rng: np.random.Generator, n: int, size: int, groups: Array | None) -> Array:
    """A mask of about `size` rows, of whole groups."""
    if groups is None:
        return rng.permutation(n) < size
    count = groups.max() + 1
    return (rng.permutation(count) < max(1, count * size // n))[groups]


def _assemble(groves: list[_Grove], columns: Array | None, Y: Matrix, plan: Plan) -> Trial:
    roots, all_nodes, entries = [0], [], 0
    trees = [tree for grove in groves for tree in grove.trees]
    for nodes, labels, _ in trees:
        shift = np.where(nodes[:, :1] < 0, [0, entries, entries], [0, 0, roots[-1]])
        all_nodes.append((nodes + shift).astype(np.int32))
        roots.append(roots[-1] + len(nodes))
        entries += len(labels)
    labels, shares = (np.concatenate([tree[part] for tree in trees]) for part in (1, 2))
    forest = Forest(
        columns, np.array(roots[:-1], dtype=np.int32), np.vstack(all_nodes), labels, shares, Y.shape[1]
    )
    sums = reduce(np.add, (grove.sums for grove in groves))
    counts = reduce(np.add, (grove.counts for grove in groves))
    held_out = np.where(
        counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], label_counts(Y) / Y.shape[0]
    )
    return Trial("forest", forest, held_out.astype(np.float32)[None], probabilistic=(True,))
