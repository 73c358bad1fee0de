"""Growing one extremely randomised tree on features held as bytes, and sending rows down trees."""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel

PROJECTIONS = 4


@kernel(inline="always")
def _next(state: np.uint64) -> np.uint64:
    """Knuth's 64-bit linear congruential generator. Its high bits are the random ones."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@kernel(inline="always")
def _below(state: np.uint64, limit: int) -> int:
    return int(np.int32(((state >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)))


@kernel
def sampled_levels(levels: Array, rows: Array) -> Array:
    """`levels[:, rows]`, which numpy is slow to take from bytes."""
    sample = np.empty((len(levels), len(rows)), np.uint8)
    for column in range(len(levels)):
        for i in range(len(rows)):
            sample[column, i] = levels[column, np.uint64(rows[i])]
    return sample


@kernel(fastmath=True)
def grow(
    levels: Array, label_starts: Array, labels: Array, signs: Array, candidates: int, fewest: int, seed: int
) -> tuple[Array, Array, Array]:
    """One tree's nodes, leaf labels and leaf shares, as `FittedForest` holds them."""
    n, q = levels.shape[1], signs.shape[1]
    nodes = np.empty((2 * n, 3), dtype=np.int32)
    leaf_labels, leaf_shares = np.empty(len(labels), np.int32), np.empty(len(labels), np.float32)
    rows, spare = np.empty(n, np.uint32), np.empty(n, np.uint32)
    for i in range(n):
        rows[i] = i
    targets, values = np.empty((PROJECTIONS, n), np.float32), np.empty(n, np.uint8)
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
            fingerprint = fingerprint * 1_000_003 + int(np.int32(label)) + 1
        targets[0, i], targets[1, i], targets[2, i], targets[3, i] = a, b, c, d
        first_print = fingerprint if i == 0 else first_print
        mixed |= fingerprint != first_print
    for plane in range(PROJECTIONS):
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
            best_gain, best_column, best_cut = float(gain), column, int(np.int32(cut))
    return best_column, best_cut, state


@kernel
def add_votes(
    roots: Array, nodes: Array, leaf_labels: Array, leaf_shares: Array,
    levels: Array, rows: Array, places: Array, sums: Array,
) -> None:  # fmt: skip
    """Adds the leaf shares of each of `rows` to its place in `sums`.

    All rows go down a tree together, a level at a time, so that their memory reads overlap.
    """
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
