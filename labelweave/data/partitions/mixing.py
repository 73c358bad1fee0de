"""Makes partitions alike where the files are sorted, as by label or time.

A model that met one topic after another would remember the last best. So each partition to learn from then
takes every k-th row of k others, from all over the source. That reads each k times, and needs no shuffle.
"""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.data.partitions.source import Partition, Source
from labelweave.data.partitions.survey import Tally

_MOST_MIXED = 16
# Partitions are alike if, beyond chance, at most this share of one's labels or weight is out of place.
_MOST_DIFFERENCE = 0.1


def alike_partitions(
    source: Source, tallies: dict[int, Tally], total: Tally
) -> tuple[list[Partition], list[int]]:
    """Partitions that together hold each row once, and about how many rows each has."""
    numbers = list(tallies)
    if all(_is_like(tally.aligned(total.names), total) for tally in tallies.values()):
        return [source.partitions[number] for number in numbers], [tally.rows for tally in tallies.values()]
    count = -(-len(numbers) // _MOST_MIXED)
    parts: list[Partition] = []
    sizes = []
    for group in (numbers[first::count] for first in range(count)):
        pieces = [piece for number in group for piece in source.partitions[number]]
        for offset in range(len(group)):
            if part := [taken for piece in pieces if (taken := piece.every(len(group), offset)).rows]:
                parts.append(part)
                sizes.append(max(1, sum(tallies[number].rows for number in group) // len(group)))
    return parts, sizes


def _is_like(part: Tally, total: Tally) -> bool:
    share = part.rows / total.rows
    expected: Array = total.positives * share
    misplaced = np.maximum(np.abs(part.positives - expected) - 3 * np.sqrt(expected) - 1, 0)
    # A rare label that lies in one partition is little of the whole, and would be forgotten all the same.
    is_gathered = (part.positives > 5 * expected + 20).any()
    weighs_alike = abs(part.weight / (total.weight * share) - 1) <= _MOST_DIFFERENCE
    return bool(misplaced.sum() <= _MOST_DIFFERENCE * expected.sum() and weighs_alike and not is_gathered)
