"""A min-heap in two arrays, with which kernels keep the best few of many scores."""

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import inlined


@inlined
def offer(scores: Array, items: Array, score: float, item: int) -> None:
    """Puts the item in place of the one with the least score, if its own is greater."""
    if not len(scores) or score <= scores[0]:
        return
    at = 0
    while 2 * at + 1 < len(scores):
        child = 2 * at + 1
        child += child + 1 < len(scores) and scores[child + 1] < scores[child]
        if scores[child] >= score:
            break
        scores[at], items[at], at = scores[child], items[child], child
    scores[at], items[at] = score, item
