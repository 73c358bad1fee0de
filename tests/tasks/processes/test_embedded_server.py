"""When the embedded Prefect server is started. `test_flow_run` has the real one."""

import subprocess
import sys
from unittest.mock import Mock

import pytest

from labelweave.tasks.processes import embedded_server
from labelweave.tasks.processes.embedded_server import embedded_url, start_ahead, stop_if_unused
from tests.servers import environment


@pytest.fixture
def next_command(tmp_path, monkeypatch):
    """Forgets what a process knows, and returns the list of the servers that start from then on."""
    monkeypatch.setenv("LABELWEAVE_HOME", str(tmp_path))

    def next_command():
        started = []

        def start_server(embedded):
            started.append(Mock(alive=True, wait_until_ready=Mock(return_value="url")))
            return started[-1]

        for name, value in {"_servers": {}, "_urls": {}, "start_server": start_server}.items():
            monkeypatch.setattr(embedded_server, name, value)
        return started

    return next_command


def test_it_starts_ahead_only_after_a_job_that_needed_it(next_command, monkeypatch):
    started = next_command()
    start_ahead()
    assert not started and embedded_url() == "url"

    started = next_command()
    with monkeypatch.context() as patch:
        patch.setenv("PREFECT_API_URL", "http://host.invalid/api")
        start_ahead()
    assert not started
    start_ahead()
    (server,) = started
    assert embedded_url() == embedded_url() == "url"
    stop_if_unused()
    assert started == [server] and server.wait_until_ready.call_count == 1 and not server.stop.called


def test_a_job_that_finds_another_server_stops_it_and_the_next_does_not_start_it(next_command):
    next_command()
    embedded_url()
    started = next_command()
    start_ahead()
    stop_if_unused()
    assert started[0].stop.called
    started = next_command()
    start_ahead()
    assert not started


def test_a_command_starts_it_before_any_large_library(next_command, tmp_path):
    next_command()
    embedded_url()
    script = """
import sys
from labelweave.cli.main import main
from labelweave.tasks.processes import embedded_server
large = {"numpy", "prefect"}
embedded_server.start_server = lambda embedded: sys.exit(str(large & set(sys.modules) or "early"))
main()"""
    command = [sys.executable, "-c", script, "train", "tickets.csv", "--out", "tickets.model"]
    done = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    assert done.stderr == "early\n"
