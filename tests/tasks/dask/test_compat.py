"""Dask's internals still do what `compat` relies on. `test_local_cluster` covers the dashboard."""

import socket
import threading

import pytest
from distributed import Client

from labelweave.tasks.dask import compat
from labelweave.tasks.dask.connection import Connection
from labelweave.tasks.dask.local_cluster import embedded_cluster
from tests.servers import eventually

started, release = threading.Event(), threading.Event()


def block():
    started.set()
    release.wait(60)


@pytest.fixture
def cluster():
    started.clear()
    release.clear()
    with embedded_cluster(1) as cluster:
        yield cluster
    release.set()


def test_the_embedded_cluster_has_a_loopback_name_and_no_web_server(cluster):
    assert cluster.scheduler_address.startswith("inproc://127.0.0.1/")
    assert not any(hasattr(node, "http_server") for node in (cluster.scheduler, *cluster.workers.values()))


def test_tasks_queue_on_the_scheduler_and_a_running_one_sees_that_it_is_abandoned(cluster):
    (worker,) = cluster.workers.values()
    with Client(cluster, set_as_default=False) as client:
        running = client.submit(block)
        assert started.wait(30)
        waiting = client.submit(abs, -1)
        eventually(lambda: [task.key for task in cluster.scheduler.queued] == [waiting.key], 30)
        assert not compat.is_abandoned(worker, running.key)
        running.cancel()
        eventually(lambda: compat.is_abandoned(worker, running.key), 30)
        assert running.key in worker.state.tasks
        release.set()


def test_requests_run_on_the_clients_event_loop(cluster):
    with Client(cluster, set_as_default=False) as client:
        connection = Connection(client)
        assert connection.threads == 1 and not client.amm.running()
        connection.ask(client.amm.start)
        assert client.amm.running()


def test_a_scheduler_that_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(OSError):
        compat.TimeLimitedClient(
            f"tcp://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2, set_as_default=False
        )
