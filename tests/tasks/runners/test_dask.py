"""The Dask runner on an embedded cluster, with a list in the place of Prefect."""

import gc
import operator
import pickle
import threading
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pytest
from distributed import Client
from joblib import effective_n_jobs
from threadpoolctl import threadpool_info

from labelweave.core.errors import UserError
from labelweave.core.methods import make_estimator
from labelweave.core.runner import use_runner
from labelweave.tasks.dask import versions
from labelweave.tasks.dask.cluster import connect
from labelweave.tasks.dask.local_cluster import embedded_cluster
from labelweave.tasks.dask.payloads import Payload, pack, unpack
from labelweave.tasks.progress import TaskProgress
from labelweave.tasks.runners.checkpoints import Checkpoints
from labelweave.tasks.runners.dask import DaskRunner
from labelweave.tasks.runners.timeout import attempt
from labelweave.tasks.settings import EngineSettings
from tests import toy_jobs
from tests.samples import dense_problem
from tests.servers import eventually


@contextmanager
def on_dask(checkpoints=None, **settings):
    records = []

    def record(handle, wait):
        final = wait()
        records.append((handle.name, final, handle.report.get("worker_name")))

    with (
        connect(EngineSettings(**settings)) as connection,
        closing(DaskRunner(connection, checkpoints, TaskProgress(), record)) as runner,
        use_runner(runner),
    ):
        runner.records = records
        runner.client = connection.client
        yield runner
        runner.finish()


def held(runner, prefix):
    return [key for key, workers in runner.client.who_has().items() if workers and key.startswith(prefix)]


def test_label_blocks_on_two_workers_reach_the_joint_optimum():
    X, Y = dense_problem(n=300, d=20, q=8)
    delta, eta = 5.0, 2.0
    with on_dask(workers=2) as runner:
        model = make_estimator("llsf", {"delta": delta, "eta": eta, "labels_per_task": 2, "tol": 1e-9}).fit(
            X, Y
        )
    fits = [(name, worker) for name, _, worker in runner.records if name.startswith("label fit")]
    assert len({name for name, _ in fits}) > 1
    assert {worker for _, worker in fits} == {"1", "2"}

    # The optimality conditions of the joint objective, written plainly.
    W, unit = model.coef_.T, Y / np.linalg.norm(Y, axis=0)
    gradient = X.T @ (X @ W + model.intercept_ - Y) + delta * W @ (1 - unit.T @ unit) + model.ridge_ * W
    assert 0 < np.count_nonzero(W) < W.size
    np.testing.assert_allclose(gradient[W != 0], -eta * np.sign(W[W != 0]), atol=1e-5)
    assert np.abs(gradient[W == 0]).max() <= eta + 1e-5


@pytest.mark.parametrize("method", ["iftwle", "cckel", "weave"])
def test_scores_are_the_same_direct_on_one_worker_and_on_two(method):
    X, Y = dense_problem(n=240, q=5)

    def scores():
        return make_estimator(method).fit(X[:200], Y[:200]).predict_scores(X[200:])

    direct = scores()
    assert direct.std() > 0.05
    for workers in (1, 2):
        with on_dask(workers=workers) as runner:
            np.testing.assert_array_equal(scores(), direct)
        assert len(runner.records) > 1


def test_equal_arguments_are_sent_once_and_results_live_as_long_as_their_handles():
    with on_dask(workers=2) as runner:
        handles = [runner.submit("products", toy_jobs.gram, toy_jobs.numbers()) for _ in range(3)]
        trace = runner.submit("trace", np.trace, handles[0])
        assert trace.result() == pytest.approx((toy_jobs.numbers() ** 2).sum())
        runner.finish()
        assert len(held(runner, "data")) == 1 and len(held(runner, "products")) == 3
        gc.disable()  # Freeing must not wait for the collector.
        try:
            del handles
            eventually(lambda: not held(runner, "products"), 30)
        finally:
            gc.enable()


def test_a_value_for_each_worker_reaches_tasks_on_both():
    with on_dask(workers=2) as runner:
        G = runner.on_each_worker("products", toy_jobs.gram, toy_jobs.numbers())
        sums = runner.map("sums", operator.call, [np.sum, np.trace] * 3, G, seconds=1).result()
    X = toy_jobs.numbers()
    assert sums == pytest.approx([(X.T @ X).sum(), (X**2).sum()] * 3)


def test_a_stream_of_blocks_does_not_pile_up_on_the_cluster():
    with on_dask(workers=1) as runner:
        for seed in range(8):
            runner.submit("products", toy_jobs.gram, toy_jobs.numbers(seed)).result()
        eventually(lambda: len(held(runner, "data")) == 2, 30)


@pytest.mark.parametrize(
    ("function", "argument", "kind"),
    [(toy_jobs.refuse, "x", UserError), (int, "x", ValueError), (open, "/no/such/file", FileNotFoundError)],
)
def test_an_error_keeps_its_type_through_later_stages(function, argument, kind):
    with on_dask(workers=2) as runner:
        later = runner.submit("later", str, runner.submit("first", function, argument))
        with pytest.raises(kind) as raised:
            later.result()
    assert type(raised.value) is kind and "In the task first, on worker" in raised.value.__notes__[0]
    assert {name: final.state for name, final, _ in runner.records} == {
        "first": "failed",
        "later": "cancelled",
    }


def test_an_interrupted_job_stops_its_running_tasks_and_leaves_the_users_client_alone(tmp_path):
    (tmp_path / "gate").touch()
    with embedded_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        with pytest.raises(KeyboardInterrupt), on_dask(cluster=client) as runner:
            runner.map("wait", toy_jobs.wait_at_gate, [str(tmp_path)] * 4, seconds=9)
            eventually(lambda: toy_jobs.marks(tmp_path, "waiting"))
            raise KeyboardInterrupt
        assert client.submit(abs, -1).result(timeout=60) == 1
    assert len(toy_jobs.marks(tmp_path, "waiting")) == len(toy_jobs.marks(tmp_path, "left")) == 1
    assert [final.state for _, final, _ in runner.records] == ["cancelled"] * 4


def test_a_rerun_takes_finished_tasks_from_checkpoints_and_tries_failed_ones_again(tmp_path):
    (store := tmp_path / "store").mkdir()
    for _ in range(2):
        with on_dask(Checkpoints(store, 1e9), workers=2) as runner:
            assert toy_jobs.sums.body(str(tmp_path)) == pytest.approx(toy_jobs.expected_sums())
            failed = runner.submit("try", attempt, None, toy_jobs.column_sum, 0, None, None, str(tmp_path), 1)
            assert failed.result().error.startswith("TypeError")
    assert len(toy_jobs.marks(tmp_path, "done")) == 12 + 2
    assert [final.state for name, final, _ in runner.records if "column" in name] == ["cached"] * 12


def test_the_embedded_cluster_opens_no_socket():
    def sockets():
        return {(c.laddr, c.raddr) for c in psutil.Process().net_connections("inet")}

    before = sockets()
    with on_dask(workers=2) as runner:
        runner.submit("step", abs, -1).result()
        assert sockets() <= before
        assert runner.client.scheduler.address.startswith("inproc://127.0.0.1/")


def thread_use():
    return max(pool["num_threads"] for pool in threadpool_info()), effective_n_jobs(-1), threading.get_ident()


def test_a_task_gets_one_thread():
    with on_dask(workers=2) as runner:
        pools, jobs, thread = runner.submit("step", thread_use).result()
    assert (pools, jobs) == (1, 1) and thread != threading.get_ident()


def test_a_worker_that_joins_with_another_version_is_named(monkeypatch):
    with on_dask(workers=1) as runner:
        monkeypatch.setattr("labelweave.__version__", "0.0.1")
        with pytest.raises(UserError, match=r"Worker 1 at inproc.* has labelweave 0\.0\.1") as raised:
            runner.submit("step", abs, -1).result()
    assert versions.REMEDY in str(raised.value)


def test_arrays_arrive_aligned_and_writable():
    def skewed(part):
        return np.frombuffer(b"x" + part.tobytes(), np.uint8)[1:]

    original = {"weights": np.arange(1000.0)}
    assert np.shares_memory(unpack(pack(original))["weights"], original["weights"])
    arrived = unpack([skewed(part) for part in pack(original)])["weights"]
    assert arrived.flags.aligned and arrived.flags.writeable
    np.testing.assert_array_equal(arrived, original["weights"])
    assert pickle.loads(pickle.dumps(Payload("secret", 1))).value == "secret"
    assert "secret" not in repr(Payload("secret", 1))


@pytest.mark.parametrize(
    ("cluster", "with_tls", "message"),
    [
        ("http://127.0.0.1:1/status", False, "looks like a dashboard"),
        ("tls://127.0.0.1:1", False, "needs a certificate"),
        ("tcp://127.0.0.1:1", True, "not encrypted"),
        ("tls://127.0.0.1:1", True, "must hold a matching ca.pem"),
        ("127.0.0.1", False, "not a scheduler's address"),
        (8786, False, "must be an address"),
    ],
)
def test_a_mistaken_cluster_is_refused_before_any_connection(tmp_path, cluster, with_tls, message):
    with (
        pytest.raises(UserError, match=message),
        on_dask(cluster=cluster, tls=tmp_path if with_tls else None),
    ):
        pass
