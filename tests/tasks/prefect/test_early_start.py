"""Work that begins while the embedded Prefect server starts."""

import json
import signal
import sqlite3
from contextlib import closing

import pytest
from filelock import FileLock

from tests.servers import PATIENCE, eventually, start_sums
from tests.toy_jobs import expected_sums, marks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "prefect-server").mkdir()
    return home


def recorded(home, folder, query):
    with closing(sqlite3.connect(home / "prefect-server" / "prefect.db")) as database:
        (run,) = database.execute("select id from flow_run where name = ?", [f"sums · {folder.name}"])
        return database.execute(query, run).fetchall()


def test_tasks_from_before_and_after_the_servers_start_are_all_recorded(home, tmp_path):
    (tmp_path / "gate").touch()
    held_back = FileLock(home / "prefect-server" / "start.lock")
    with held_back, start_sums(home, tmp_path, gated_from=6) as job:
        eventually(lambda: marks(tmp_path, "waiting"))
        assert len(marks(tmp_path, "done")) == 6
        eventually(lambda: len(list(home.glob("checkpoints/*"))) >= 6)
        held_back.release()
        eventually(lambda: list(home.glob("runs/*.run")))
        (tmp_path / "gate").unlink()
        assert json.loads(job.succeed()) == pytest.approx(expected_sums())
    tasks = recorded(home, tmp_path, "select state_name, name from task_run where flow_run_id = ?")
    columns = [f"sums · column {number}" for number in range(1, 13)]
    assert sorted(tasks) == sorted(("Completed", name) for name in ("products", *columns, "gather"))
    assert recorded(home, tmp_path, "select data from artifact where flow_run_id = ?") == [(100,)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_work_and_the_run_is_crashed(home, tmp_path, number):
    (tmp_path / "gate").touch()
    with start_sums(home, tmp_path, gated_from=0) as job:
        eventually(lambda: marks(tmp_path, "waiting"))
        job.popen.send_signal(number)
        assert job.popen.wait(PATIENCE) == -number
    assert recorded(home, tmp_path, "select state_name from flow_run where id = ?") == [("Crashed",)]


def test_a_server_that_cannot_start_ends_the_work(tmp_path):
    (tmp_path / "gate").touch()
    database = {"LABELWEAVE_DATABASE_URL": f"sqlite:///{tmp_path}/no-such-folder/prefect.db"}
    with start_sums(tmp_path / "home", tmp_path, variables=database, gated_from=0) as job:
        assert job.popen.wait(PATIENCE) == 1
        assert "The Prefect server did not start" in job.output.splitlines()[-1]
