"""A flow, a scheduler and two workers, each on a network of its own, with Prefect on PostgreSQL."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pandas as pd
import pytest

from labelweave import flows
from tests.servers import ROOT, Process, Up, environment, eventually, is_alive, start_postgres, write_tickets

pytestmark = pytest.mark.slow
HOSTS = {"scheduler": "10.77.0.1", "flow": "10.77.0.2", "ada": "10.77.0.3", "bea": "10.77.0.4"}
SCHEDULER = "tls://10.77.0.1:8786"


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def on():
    """The prefix that runs a command on a host. Their one bridge has no link to this machine's network."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("Network namespaces need root and iproute2")
    names = {host: f"labelweave-{os.getpid()}-{host}" for host in HOSTS}
    hub = names["scheduler"]
    with ExitStack() as stack:
        for host, name in names.items():
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            if name == hub:
                ip("-n", hub, "link", "add", "lan", "type", "bridge")
            else:
                ip(
                    "-n",
                    hub,
                    "link",
                    "add",
                    f"to-{host}",
                    "type",
                    "veth",
                    "peer",
                    "name",
                    "lan",
                    "netns",
                    name,
                )
                ip("-n", hub, "link", "set", f"to-{host}", "master", "lan", "up")
            ip("-n", name, "address", "add", f"{HOSTS[host]}/24", "dev", "lan")
            ip("-n", name, "link", "set", "lan", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield lambda host: ["ip", "netns", "exec", names[host]]


@pytest.fixture
def postgres(on, tmp_path):
    with start_postgres(tmp_path) as folder:
        yield folder


def query(postgres, sql):
    command = ["psql", "-h", postgres, "-U", "postgres", "-Atc", sql]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()


@pytest.fixture
def cluster(on, tmp_path):
    """The folder of the certificate. The cluster sees an empty folder in the place of the user's."""
    tls = tmp_path / "tls"
    (hidden := tmp_path / "user").mkdir()
    subprocess.run([ROOT / "deploy" / "make-certificate.sh", tls], check=True, capture_output=True)
    blind = ["sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', hidden]
    secure = ["--tls-ca-file", tls / "ca.pem", "--tls-cert", tls / "cert.pem", "--tls-key", tls / "key.pem"]

    def dask(host, *words):
        command = [*on(host), *blind, sys.executable, "-m", "dask", *words, "--host", HOSTS[host], *secure]
        return Process(command, tmp_path / f"{host}-log", env=environment(tmp_path / host), cwd=tmp_path)

    with ExitStack() as stack:
        stack.enter_context(dask("scheduler", "scheduler", "--no-dashboard")).wait_for_line("Scheduler at")
        options = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--local-directory", tmp_path]
        workers = [
            stack.enter_context(dask(name, "worker", SCHEDULER, "--name", name, *options))
            for name in ("ada", "bea")
        ]
        for worker in workers:
            worker.wait_for_line("Registered to")
        yield tls


def test_many_nodes_predict_as_direct_does_and_a_schedule_survives_a_restart(on, postgres, cluster, tmp_path):
    folder = tmp_path / "user"
    data = write_tickets(folder / "tickets.csv")
    flows.train(data, folder / "direct.model", method="cckel", labels="tags", direct=True)
    flows.predict(folder / "direct.model", data, folder / "direct.csv", scores=True, direct=True)

    def start_up(*options):
        url = f"postgresql://postgres@/postgres?host={postgres}"
        return Up(folder / "home", folder, *options, prefix=on("flow"), LABELWEAVE_DATABASE_URL=url)

    def assert_stops(up, how):
        family = up.family()
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if how == signal.SIGINT else os.kill)(up.popen.pid, how)
        assert "Traceback" not in up.succeed()
        eventually(lambda: not any(map(is_alive, family)), 20)
        assert not (up.home / "up.json").exists()

    remote = ["--cluster", SCHEDULER, "--tls", cluster]
    with start_up("--workers", "1") as up:
        up.labelweave(
            "train", data, "--labels", "tags", "--method", "cckel", "--out", "nodes.model", "--fresh", *remote
        )
        predict = ["predict", "nodes.model", "tickets.csv", "--scores", "--out", "nodes.csv"]
        up.labelweave("schedule", "add", "yearly", "--cron", "0 0 1 1 *", "--", *predict)
        assert_stops(up, signal.SIGINT)
    with start_up(*remote) as up:
        up.labelweave("schedule", "run", "yearly")
        assert_stops(up, signal.SIGTERM)

    direct = pd.read_csv(folder / "direct.csv")
    assert direct["labels"].nunique() > 3
    pd.testing.assert_frame_equal(pd.read_csv(folder / "nodes.csv"), direct, check_exact=True)
    assert (
        query(postgres, "select state_name from flow_run where start_time is not null") == ["Completed"] * 2
    )
    endings = query(postgres, "select message from task_run_state where type = 'COMPLETED'")
    assert {ending.split()[-1] for ending in endings} == {"ada.", "bea."}
