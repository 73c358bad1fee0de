"""From 50,000 to 500,000 rows with default settings: 20,000 sparse features and 100 labels."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from scipy import sparse
from sklearn.base import clone

from benchmarks.harness import Row
from benchmarks.projection import large_input
from labelweave import CCkEL
from labelweave.core.methods import make_estimator

MOST_GROWTH = 15
MOST_GIGABYTES = 8


class TenthOfCCkEL(CCkEL):
    """Its trees are independent, and all hundred would take half an hour."""

    def _choose_labelsets(self, Y, runner):
        return super()._choose_labelsets(Y, runner)[::10]


def fit(method: str, rows: int) -> tuple[float, float]:
    """CPU seconds on all cores, and this process's peak memory in GB."""
    model = TenthOfCCkEL(n_jobs=-1) if method == "cckel" else make_estimator(method, {"n_jobs": -1})
    clone(model).fit(*large_input(300, features=3000, labels=4))
    X, Y = large_input(rows)
    start = time.process_time()
    model.fit(X, sparse.csr_array(Y))
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if method == "cckel":
        # The other nine tenths, which are held twice while they are joined.
        peak += 9 * 2 * sum(array.nbytes for array in model.models_.arrays.values()) / 1e9
    return seconds, peak


def growth(method: str, quick: bool) -> list[Row]:
    sizes = (1000, 10_000) if quick else (50_000, 500_000)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (small, _), (large, peak) = pool.map(partial(fit, method), sizes)
    note = f"{small:.0f} and {large:.0f} CPU seconds: {large / small:.1f} times as long, in {peak:.1f} GB."
    if method == "cckel":
        note += " One labelset in ten was fitted, and the others' memory is an estimate."
    room = min(MOST_GROWTH * small / large, MOST_GIGABYTES / peak)
    limits = f"{MOST_GROWTH} times as long, {MOST_GIGABYTES} GB"
    return [Row(f"`{method}`: ten times the rows", limits, 1, {"made-up": room}, note=note)]


BENCHMARKS = {f"growth-{method}": partial(growth, method) for method in ("weave", "iftwle", "cckel")}
