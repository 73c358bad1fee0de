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
from labelweave.core.methods import make_estimator

MOST_GROWTH = 15
MOST_GIGABYTES = 8


def fit(method: str, rows: int) -> tuple[float, float]:
    """CPU seconds on all cores, and this process's peak memory in GB."""
    model = make_estimator(method, {"n_jobs": -1})
    clone(model).fit(*large_input(300, features=3000, labels=4))
    X, Y = large_input(rows)
    start = time.process_time()
    model.fit(X, sparse.csr_array(Y))
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def growth(method: str, quick: bool) -> list[Row]:
    sizes = (1000, 10_000) if quick else (50_000, 500_000)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (small, _), (large, peak) = pool.map(partial(fit, method), sizes)
    note = f"{small:.0f} and {large:.0f} CPU seconds: {large / small:.1f} times as long, in {peak:.1f} GB."
    room = min(MOST_GROWTH * small / large, MOST_GIGABYTES / peak)
    limits = f"{MOST_GROWTH} times as long, {MOST_GIGABYTES} GB"
    return [Row(f"`{method}`: ten times the rows", limits, 1, {"made-up": room}, note=note)]


BENCHMARKS = {f"growth-{method}": partial(growth, method) for method in ("weave", "iftwle", "cckel")}
