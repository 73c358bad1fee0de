import operator
import pickle
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_info, threadpool_limits

from labelweave.core.arrays import blocks
from labelweave.core.distances import nearest_rows
from labelweave.core.errors import Cancelled
from labelweave.core.parallel.fingerprint import Fingerprints
from labelweave.core.parallel.worker_cache import WorkerCache
from labelweave.core.runner import Gathered, SerialRunner, ThreadRunner, check_cancelled, running


class Recording(SerialRunner):
    grain = 1.0

    def __init__(self):
        self.names = []

    def start(self, task):
        self.names.append(task.name)
        return super().start(task)


@given(costs=st.lists(st.floats(0, 5), max_size=40), n_jobs=st.sampled_from([1, 3]))
def test_a_map_keeps_its_order_and_feeds_later_stages(costs, n_jobs):
    with running(n_jobs) as runner:
        three = runner.submit("add", operator.add, 1, 2)
        products = runner.map("multiply", operator.mul, range(len(costs)), three, seconds=costs)
        nested = runner.submit("collect", list, Gathered([three, runner.submit("copy", list, products)]))
        assert nested.result() == [3, [3 * item for item in range(len(costs))]]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_value_for_each_worker_is_made_once_and_freed_with_its_handle(n_jobs):
    made = []

    def make(size, value):
        array = np.full(size, value)
        made.append(weakref.ref(array))
        return array

    with running(n_jobs) as runner:
        fives = runner.on_each_worker("fives", make, 3, runner.submit("add", operator.add, 2, 3))
        products = runner.map("multiply", np.dot, range(8), fives, seconds=1).result()
    assert [product.tolist() for product in products] == [[5 * item] * 3 for item in range(8)]
    assert len(made) == 1
    del fives
    assert made[0]() is None


def test_a_worker_cache_is_pickled_empty_and_never_answers_for_other_arguments():
    cache, size = WorkerCache(np.ones), 10_000
    assert cache.value([size]) is cache.value([size])
    assert len(pickle.dumps(cache)) < 200
    assert cache.value([2]).tolist() == [1, 1]


def test_tasks_are_grouped_by_cost_and_named_for_what_they_hold():
    runner = Recording()
    runner.concurrently({"fold 2": lambda: runner.map("membership", str, blocks(16, 2), seconds=0.25)})
    assert runner.names == ["fold 2 · membership · labels 1-8", "fold 2 · membership · labels 9-16"]


def test_closing_the_runner_stops_a_running_task():
    started, closed = threading.Event(), threading.Event()

    def work():
        started.set()
        closed.wait(30)
        check_cancelled()

    runner = ThreadRunner(2)
    handle = runner.submit("work", work)
    started.wait(30)
    runner.close()
    closed.set()
    with pytest.raises(Cancelled):
        handle.result()


def test_blas_has_one_thread_in_a_task_and_is_restored_after():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        with running(2) as runner:
            assert runner.submit("count", threads).result() == {1}
        assert threads() == {2}


def test_fingerprints_tell_values_apart_by_content():
    X = np.arange(12.0).reshape(3, 4)
    values = [
        X,
        X.reshape(4, 3),
        X.astype(int),
        X + 1,
        sparse.csr_array(X),
        [1, [2]],
        [[1], 2],
        1,
        1.0,
        "1",
        None,
    ]
    fingerprint = Fingerprints()
    assert len({fingerprint(value) for value in values}) == len(values)
    assert fingerprint(X.copy()) == Fingerprints()(np.asfortranarray(X))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_nearest_rows_break_ties_by_index(container):
    X = (np.random.default_rng(0).random((60, 40)) < 0.05) * 0.1
    distances = cdist(X, X).round(9) + np.diag(np.full(60, np.inf))
    found = nearest_rows(slice(10, 50), container(X), container(X), 5, skip_self=True)
    np.testing.assert_array_equal(found, np.argsort(distances, axis=1, kind="stable")[10:50, :5])
