"""ACkEL's choice of labelsets, by how separable and how balanced the classes that they make are."""

from math import comb
from typing import NamedTuple

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel
from labelweave.core.runner import check_cancelled

TRIES = 5
Labelset = tuple[int, ...]


class Merit(NamedTuple):
    separability: float
    balance: float
    n_classes: int

    def quality(self, beta: float) -> float:
        return beta * self.separability + (1 - beta) * self.balance


class KernelSums(NamedTuple):
    """The kernel minus 1, summed over rows with equal labels. Any labelset can be rated from these sums."""

    patterns: Array  # q × u, the distinct label rows
    sizes: Array  # u
    sums: Array  # u × u
    totals: Array  # u, the row sums of `sums`

    def merit(self, labelset: Labelset) -> Merit:
        return Merit(*_merit(np.array(labelset), self.patterns, self.sizes, self.sums, self.totals))


def label_patterns(Y: Array) -> tuple[Array, Array]:
    """The distinct rows of `Y`, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(Y, axis=1))
    _, first, pattern_of = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
    return Y[first], pattern_of


def kernel_sums(K: Array, Y: Array) -> KernelSums:
    patterns, pattern_of = label_patterns(Y)
    sizes = np.bincount(pattern_of)
    sums = _sum_blocks(K, pattern_of, np.argsort(pattern_of, kind="stable"), sizes)
    return KernelSums(np.ascontiguousarray(patterns.T), sizes, sums, sums.sum(axis=1))


def disjoint_labelsets(sums: KernelSums, k: int, beta: float, rng: np.random.Generator) -> list[Labelset]:
    """Each labelset grows greedily from a random label. The last takes all the labels that remain."""
    unused = list(range(len(sums.patterns)))
    chosen = []
    while len(unused) >= 2 * k:
        check_cancelled()
        labelset = [unused.pop(rng.integers(len(unused)))]
        while len(labelset) < k:
            qualities = [sums.merit((*labelset, label)).quality(beta) for label in unused]
            labelset.append(unused.pop(int(np.argmax(qualities))))
        chosen.append(tuple(sorted(labelset)))
    return [*chosen, tuple(unused)]


def overlapping_labelsets(
    sums: KernelSums, k: int, beta: float, unweighted: bool, rng: np.random.Generator
) -> list[Labelset]:
    """Up to q labelsets that use the labels evenly, each the first candidate to beat the best so far."""
    q = len(sums.patterns)
    k = min(k, q)
    first = tuple(sorted(rng.choice(q, k, replace=False).tolist()))
    chosen, bar = [first], sums.merit(first).quality(beta)
    uses = np.bincount(first, minlength=q)
    passed_over: dict[Labelset, float] = {}
    while len(chosen) < min(q, comb(q, k)):
        check_cancelled()
        candidates = _even_candidates(uses, k, set(chosen), rng)
        for labelset in candidates:
            merit = sums.merit(labelset)
            passed_over[labelset] = merit.separability + merit.balance if unweighted else merit.quality(beta)
            if passed_over[labelset] > bar and merit.n_classes == 2**k:
                break
        else:
            known = list(passed_over)
            as_even = _unevenness(uses, known) <= _unevenness(uses, candidates).min()
            labelset = known[int(np.argmax(np.where(as_even, list(passed_over.values()), -np.inf)))]
        bar = max(bar, passed_over.pop(labelset))
        chosen.append(labelset)
        uses[list(labelset)] += 1
    return chosen


def _unevenness(uses: Array, labelsets: list[Labelset]) -> Array:
    """The most uses of any label less the fewest, were each labelset added."""
    held = uses[np.array(labelsets)]
    fewest = uses.min()
    lifts_all_the_fewest = (held == fewest).sum(axis=1) == (uses == fewest).sum()
    return np.maximum(uses.max(), held.max(axis=1) + 1) - fewest - lifts_all_the_fewest


def _even_candidates(uses: Array, k: int, taken: set[Labelset], rng: np.random.Generator) -> list[Labelset]:
    """A few new labelsets of the least-used labels, drawn without listing all subsets."""
    # Noise below 1 only breaks ties. It grows while every such draw is already taken.
    noise = 1.0
    while True:
        draws = np.argpartition(uses + noise * rng.random((4 * TRIES, len(uses))), k - 1, axis=1)[:, :k]
        fresh = [draw for draw in dict.fromkeys(map(tuple, np.sort(draws).tolist())) if draw not in taken]
        if fresh:
            unevenness = _unevenness(uses, fresh)
            return [fresh[at] for at in np.flatnonzero(unevenness == unevenness.min())[:TRIES]]
        noise += 0.5


@kernel
def _sum_blocks(K: Array, pattern_of: Array, by_pattern: Array, sizes: Array) -> Array:
    sums, line = np.zeros((len(sizes), len(sizes))), np.empty(len(K))
    first = 0
    for pattern in range(len(sizes)):
        line[:] = 0
        for row in by_pattern[first : first + sizes[pattern]]:
            for other in range(len(K)):
                line[other] += K[row, other]
        for other in range(len(K)):
            sums[pattern, pattern_of[other]] += line[other]
        first += sizes[pattern]
    return sums


@kernel
def _classes(labelset: Array, patterns: Array) -> tuple[Array, int]:
    """Numbers the classes by splitting on one label after another, so that no code can overflow."""
    class_of, n_classes = np.zeros(patterns.shape[1], np.int64), 1
    for label in labelset:
        numbers = np.full(2 * n_classes, -1)
        n_classes = 0
        for pattern in range(len(class_of)):
            half = 2 * class_of[pattern] + patterns[label, pattern]
            if numbers[half] < 0:
                numbers[half] = n_classes
                n_classes += 1
            class_of[pattern] = numbers[half]
    return class_of, n_classes


@kernel
def _merit(
    labelset: Array, patterns: Array, sizes: Array, sums: Array, totals: Array
) -> tuple[float, float, int]:
    class_of, c = _classes(labelset, patterns)
    if c == 1:
        return 0.0, 0.0, 1
    rows, members, class_totals = np.zeros(c), np.zeros(c), np.zeros(c)
    for pattern in range(len(sizes)):
        rows[class_of[pattern]] += sizes[pattern]
        members[class_of[pattern]] += 1
        class_totals[class_of[pattern]] += totals[pattern]
    # Most patterns fall in one class. Its sums follow from the totals, so only the others are read.
    largest = int(members.argmax())
    others = np.flatnonzero(class_of != largest)
    block = np.zeros((c, c))
    for at in range(len(others)):
        pattern = int(others[at])
        own = class_of[pattern]
        block[own, own] += sums[pattern, pattern] / 2
        for other in others[:at]:
            block[own, class_of[other]] += sums[pattern, other]
    for a in range(c):
        for b in range(a + 1):
            block[a, b] = block[b, a] = block[a, b] + block[b, a]
    for a in range(c):
        if a != largest:
            block[a, largest] = block[largest, a] = class_totals[a] - block[a].sum()
    block[largest, largest] = class_totals[largest] - block[largest].sum()

    between = within = entropy = 0.0
    n = rows.sum()
    for a in range(c):
        within -= block[a, a] / rows[a] ** 2
        entropy -= rows[a] / n * np.log(rows[a] / n)
        for b in range(a):
            between += block[a, a] / rows[a] ** 2 + block[b, b] / rows[b] ** 2
            between -= 2 * block[a, b] / (rows[a] * rows[b])
    return between / within if within > 1e-6 * abs(between) else 0.0, entropy / np.log(c), c
