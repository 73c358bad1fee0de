"""An expert of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), each for all labels at once.

A split is judged on a few random projections of the labels, drawn anew at each node, so that its cost
does not grow with their number. Each tree sees a sample of the rows, and scores the others.
"""

import time
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from labelweave.core.arrays import Array, blocks
from labelweave.core.compiled import kernel
from labelweave.core.runner import Runner, check_cancelled
from labelweave.core.seeds import stream
from labelweave.core.stored import stored
from labelweave.core.weave.expert import Plan, Trial
from labelweave.core.weave.views import Views

_SAMPLE_SHARE = 0.7
_MOST_SAMPLED_ROWS = 40_000
_MOST_LEAVES = 10_000
_MOST_SPARSE_COLUMNS = 1024
_TREES_PER_GROVE = 8
_PROJECTIONS = 4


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
        _add_votes(self.roots, self.nodes, self.leaf_labels, self.leaf_shares, levels, rows, rows, sums)
        return sums[None] / len(self.roots)


def forest_seconds(views: Views, Y: Array) -> float | None:
    """None for wide sparse data, where the commonest columns are too small a part for trees to pay."""
    columns = _columns(views)
    d = views.plain.shape[1]
    if columns is not None:
        if 2 * np.bincount(views.plain.indices, minlength=d)[columns].sum() <= views.plain.nnz:
            return None
        d = len(columns)
    depth = 80 if views.is_sparse else 30
    return _tree_count(views) * min(len(Y), _MOST_SAMPLED_ROWS) * depth * (np.sqrt(d) + 5) * 1e-9


def try_forest(runner: Runner, views: Views, Y: Array, plan: Plan, allowance: float) -> Trial:
    columns = _columns(views)
    levels = runner.submit("forest levels", _levels, views, columns)
    groves = blocks(_tree_count(views), _TREES_PER_GROVE)
    seconds = (forest_seconds(views, Y) or 0) / len(groves)
    grown = runner.map(
        "forest", _grow_grove, groves, levels, Y, plan, allowance / len(groves), unit="trees", seconds=seconds
    )
    return runner.submit("forest", _assemble, grown, columns, Y, plan, detail="join").result()


def _tree_count(views: Views) -> int:
    return 64 if views.is_sparse else 128


def _columns(views: Views) -> Array | None:
    if not views.is_sparse:
        return None
    counts = np.bincount(views.plain.indices, minlength=1)
    return np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_SPARSE_COLUMNS, np.count_nonzero(counts))])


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


def _grow_grove(trees: slice, levels: Array, Y: Array, plan: Plan, allowance: float) -> _Grove:
    deadline = time.monotonic() + allowance
    n, q = Y.shape
    judged = plan.judged
    grove = _Grove([], np.zeros((len(judged), q), dtype=np.float32), np.zeros(len(judged), dtype=np.float32))
    size = min(max(1, int(_SAMPLE_SHARE * n)), _MOST_SAMPLED_ROWS)
    candidates = int(np.sqrt(len(levels))) + 1
    # Nodes with few rows, for the number of labels that they hold, are not worth storing apart.
    fewest = max(2, size // _MOST_LEAVES * 2, int(Y[judged].sum() / len(judged) / 2))
    rng = stream(plan.seed, "forest", trees.start)
    signs = rng.choice(np.array([-1, 1], dtype=np.float32), (64, q, _PROJECTIONS))
    for seed in rng.integers(2**31, size=trees.stop - trees.start):
        check_cancelled()
        seen = rng.permutation(n) < size
        sample, unseen = np.flatnonzero(seen), np.flatnonzero(~seen[judged])
        grown = _grow(levels.take(sample, axis=1), Y[sample], signs, candidates, fewest, seed)
        _add_votes(np.zeros(1, dtype=np.int32), *grown, levels, judged[unseen], unseen, grove.sums)
        grove.counts[unseen] += 1
        grove.trees.append(grown)
        if time.monotonic() > deadline:
            break
    return grove


def _assemble(groves: list[_Grove], columns: Array | None, Y: Array, plan: Plan) -> Trial:
    roots, all_nodes, entries = [0], [], 0
    trees = [tree for grove in groves for tree in grove.trees]
    for nodes, labels, _ in trees:
        shift = np.where(nodes[:, :1] < 0, [0, entries, entries], [0, 0, roots[-1]])
        all_nodes.append((nodes + shift).astype(np.int32))
        roots.append(roots[-1] + len(nodes))
        entries += len(labels)
    leaves = (np.concatenate([tree[part] for tree in trees]) for part in (1, 2))
    forest = Forest(columns, np.array(roots[:-1], dtype=np.int32), np.vstack(all_nodes), *leaves, Y.shape[1])
    sums, counts = sum(grove.sums for grove in groves), sum(grove.counts for grove in groves)
    held_out = np.where(counts[:, None] > 0, sums / np.maximum(counts, 1)[:, None], Y.mean(axis=0))
    return Trial("forest", forest, held_out.astype(np.float32)[None], probabilistic=(True,))


@kernel(inline="always")
def _next(state: np.uint64) -> np.uint64:
    """Knuth's 64-bit linear congruential generator. Its high bits are the random ones."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@kernel(inline="always")
def _below(state: np.uint64, limit: int) -> int:
    return np.int64(((state >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@kernel(fastmath=True)
def _grow(
    levels: Array, Y: Array, signs: Array, candidates: int, fewest: int, seed: int
) -> tuple[Array, Array, Array]:
    n, q = Y.shape
    label_starts, labels = _label_lists(Y)
    nodes = np.empty((2 * n, 3), dtype=np.int32)
    leaf_labels, leaf_shares = np.empty(len(labels), np.int32), np.empty(len(labels), np.float32)
    rows, spare = np.empty(n, np.uint32), np.empty(n, np.uint32)
    for i in range(n):
        rows[i] = i
    targets, values = np.empty((_PROJECTIONS, n), np.float32), np.empty(n, np.uint8)
    shares = np.zeros(q, np.float32)
    waiting = np.empty((n + 1, 3), dtype=np.int64)
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = 0, 0, n
    depth, n_nodes, n_entries, state = 1, 1, 0, np.uint64(seed)
    while depth:
        depth -= 1
        node, first, last = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2]
        own = rows[first:last]
        column, cut, state = -1, 0, _next(state)
        if len(own) >= fewest and _project(
            own, label_starts, labels, signs[_below(state, len(signs))], targets
        ):
            column, cut, state = _best_split(levels, own, targets, values, candidates, state)
        if column < 0:
            nodes[node, 0], nodes[node, 1] = -1, n_entries
            for row in own:
                for at in range(label_starts[row], label_starts[row + 1]):
                    if shares[labels[at]] == 0:
                        leaf_labels[n_entries] = labels[at]
                        n_entries += 1
                    shares[labels[at]] += 1 / len(own)
            nodes[node, 2] = n_entries
            for entry in range(nodes[node, 1], n_entries):
                leaf_shares[entry], shares[leaf_labels[entry]] = shares[leaf_labels[entry]], 0
            continue
        left = right = 0
        for i in range(len(own)):
            own[left] = spare[right] = row = own[i]
            goes_right = levels[column, row] > cut
            left, right = left + 1 - goes_right, right + goes_right
        for i in range(right):
            own[left + i] = spare[i]
        nodes[node, 0], nodes[node, 1], nodes[node, 2] = column, cut, n_nodes
        waiting[depth, 0], waiting[depth, 1], waiting[depth, 2] = n_nodes, first, first + left
        waiting[depth + 1, 0], waiting[depth + 1, 1], waiting[depth + 1, 2] = n_nodes + 1, first + left, last
        depth, n_nodes = depth + 2, n_nodes + 2
    return nodes[:n_nodes].copy(), leaf_labels[:n_entries].copy(), leaf_shares[:n_entries].copy()


@kernel
def _label_lists(Y: Array) -> tuple[Array, Array]:
    n, q = Y.shape
    total = 0
    for i in range(n):
        for c in range(q):
            total += Y[i, c]
    starts, labels = np.zeros(n + 1, np.uint32), np.empty(total + 1, np.uint32)
    count = 0
    for i in range(n):
        for c in range(q):
            labels[count] = c
            count += Y[i, c]
        starts[i + 1] = count
    return starts, labels


@kernel(fastmath=True, inline="always")
def _project(rows: Array, label_starts: Array, labels: Array, signs: Array, targets: Array) -> bool:
    """Fills `targets` with the rows' centred projections. False if the rows all have the same labels."""
    first_print, mixed = 0, False
    for i in range(len(rows)):
        a = b = c = d = np.float32(0)
        fingerprint = 0
        for at in range(label_starts[rows[i]], label_starts[rows[i] + 1]):
            label = labels[at]
            a, b, c, d = a + signs[label, 0], b + signs[label, 1], c + signs[label, 2], d + signs[label, 3]
            fingerprint = fingerprint * 1_000_003 + np.int64(label) + 1
        targets[0, i], targets[1, i], targets[2, i], targets[3, i] = a, b, c, d
        first_print = fingerprint if i == 0 else first_print
        mixed |= fingerprint != first_print
    for plane in range(_PROJECTIONS):
        mean = np.float32(0)
        for i in range(len(rows)):
            mean += targets[plane, i]
        mean /= len(rows)
        for i in range(len(rows)):
            targets[plane, i] -= mean
    return mixed


@kernel(fastmath=True, inline="always")
def _best_split(
    levels: Array, rows: Array, targets: Array, values: Array, candidates: int, state: np.uint64
) -> tuple[int, int, np.uint64]:
    size = len(rows)
    best_gain, best_column, best_cut = -1.0, -1, 0
    for attempt in range(8 * candidates):
        if best_column >= 0 and (attempt >= candidates or size == 2):
            break
        state = _next(state)
        column = _below(state, len(levels))
        for i in range(size):
            values[i] = levels[np.uint32(column), rows[i]]
        low, high = np.uint8(255), np.uint8(0)
        for i in range(size):
            low, high = min(low, values[i]), max(high, values[i])
        if low == high:
            continue
        state = _next(state)
        cut = np.uint8(low + _below(state, high - low))
        right = a = b = c = d = np.float32(0)
        for i in range(size):
            side = np.float32(values[i] > cut)
            right += side
            a, b = a + side * targets[0, i], b + side * targets[1, i]
            c, d = c + side * targets[2, i], d + side * targets[3, i]
        gain = (a * a + b * b + c * c + d * d) / (right * (size - right))
        if gain > best_gain:
            best_gain, best_column, best_cut = gain, column, np.int64(cut)
    return best_column, best_cut, state


@kernel
def _add_votes(
    roots: Array, nodes: Array, leaf_labels: Array, leaf_shares: Array,
    levels: Array, rows: Array, places: Array, sums: Array,
) -> None:  # fmt: skip
    """Rows go down a tree together, a step at a time, so that no row waits on another's memory reads."""
    at, moving = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    for root in roots:
        for i in range(len(rows)):
            at[i], moving[i] = root, i
        count = len(rows) if nodes[root, 0] >= 0 else 0
        while count:
            still = 0
            for m in range(count):
                i = moving[m]
                node = at[i]
                level = levels[np.uint32(nodes[node, 0]), np.uint64(rows[i])]
                at[i] = child = np.uint32(nodes[node, 2] + (level > nodes[node, 1]))
                moving[np.uint32(still)] = i
                still += nodes[child, 0] >= 0
            count = still
        for i in range(len(rows)):
            for entry in range(nodes[at[i], 1], nodes[at[i], 2]):
                sums[places[i], leaf_labels[entry]] += leaf_shares[entry]
