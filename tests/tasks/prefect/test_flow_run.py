"""Jobs on the embedded Prefect API and Dask cluster."""

import json
import logging
import socket
import sqlite3
from contextlib import closing

import httpx
import pandas as pd
import psutil
import pytest
from sklearn.linear_model import LogisticRegression

from labelweave.core.errors import UserError
from labelweave.flows.job import job
from labelweave.tasks.prefect import artifacts
from labelweave.tasks.prefect.api import prefect_api
from tests.servers import Prefect, eventually, is_alive, start_sums
from tests.toy_jobs import expected_sums, marks, refuse, single, sums


@pytest.fixture
def prefect(private_home):
    with prefect_api() as api:
        assert api.embedded
    return Prefect(api.url, private_home)


def test_every_task_is_recorded_by_name_with_its_inputs(prefect, tmp_path):
    assert sums(str(tmp_path), workers=2) == pytest.approx(expected_sums())
    (run,) = prefect.runs(f"sums · {tmp_path.name}")
    tasks = {task["name"]: task for task in prefect.of_run("task_runs", run)}
    columns = [f"sums · column {number}" for number in range(1, 13)]
    assert set(tasks) == {"products", *columns, "gather"}
    assert {entry["state_type"] for entry in (run, *tasks.values())} == {"COMPLETED"}

    def inputs(name):
        return {entry["id"] for entry in tasks[name]["task_inputs"]["inputs"]}

    assert inputs(columns[0]) == {tasks["products"]["id"]}
    assert inputs("gather") == {tasks[name]["id"] for name in columns}
    assert [a["data"] for a in prefect.of_run("artifacts", run) if a["type"] == "progress"] == [100]


def test_prefect_learns_the_cause_of_a_failure_but_no_data_or_credential(prefect, private_home):
    @job
    def leaky(data, table, method, rows):
        logging.getLogger("labelweave").info("Reading %s", data)
        artifacts.markdown("Where from", f"From {data}")
        artifacts.table("Figures", [{"source": data, "score": float("nan")}])
        artifacts.event("read", data, {"source": data})
        single(refuse, table.iloc[0, 0])

    secret = "Zx9" + "plugh"
    table, method = pd.DataFrame({"name": [secret]}), LogisticRegression(solver=secret)
    with pytest.raises(UserError, match=secret):
        leaky(f"https://ann:{secret}@host.invalid/d.csv?key={secret}", table, method, [[secret]])

    run = prefect.run_in("FAILED", "leaky · LogisticRegression · d.csv")
    (task,) = prefect.of_run("task_runs", run)
    assert "column 'age' holds “…”" in run["state"]["message"] and "on worker" in task["state"]["message"]
    assert "Reading https://***@host.invalid/d.csv" in json.dumps(prefect.of_run("logs", run))
    assert {"where-from", "figures"} <= {artifact["key"] for artifact in prefect.of_run("artifacts", run)}
    eventually(
        lambda: prefect.post("/events/filter", filter={"event": {"name": ["labelweave.read"]}})["events"]
    )
    for path in private_home.glob("prefect*/**/*"):
        assert path.is_dir() or secret.encode() not in path.read_bytes(), path


def test_the_embedded_api_is_private(prefect):
    with httpx.Client(base_url=prefect.url, trust_env=False) as stranger:
        assert stranger.post("/flow_runs/filter").status_code == 401
        assert stranger.post("/flow_runs/filter", auth=("admin", "guess")).status_code == 401
        asking = {"Origin": "https://site.invalid", "Access-Control-Request-Method": "POST"}
        assert (
            "access-control-allow-origin" not in stranger.options("/flow_runs/filter", headers=asking).headers
        )
    port = httpx.URL(prefect.url).port
    for child in psutil.Process().children():
        listening = [c.laddr for c in child.net_connections() if c.status == psutil.CONN_LISTEN]
        if ("127.0.0.1", port) in listening:
            assert len(listening) == 1
            assert child.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
            return
    pytest.fail("No child of this process is the server")


def test_a_prefect_server_that_is_not_there_is_named(prefect):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        with (
            temporary_settings({PREFECT_API_URL: url}),
            pytest.raises(UserError, match=f"Cannot reach .*{url}"),
        ):
            single(abs, -1)


@pytest.mark.slow
def test_two_first_runs_at_once_are_quiet_recorded_and_leave_nothing(tmp_path):
    home = tmp_path / "home"
    (tmp_path / "gate").touch()
    with (
        start_sums(home, tmp_path, "first", seed=1, gated_from=11) as first,
        start_sums(home, tmp_path, "second", seed=2, gated_from=11) as second,
    ):
        eventually(
            lambda: (
                len(marks(tmp_path, "waiting")) == 2 or None not in (first.popen.poll(), second.popen.poll())
            )
        )
        family = first.family() + second.family()
        (tmp_path / "gate").unlink()
        assert json.loads(first.succeed()) == pytest.approx(expected_sums(1))
        assert json.loads(second.succeed()) == pytest.approx(expected_sums(2))
        assert len(family) == 4 and not any(map(is_alive, family))
    with closing(sqlite3.connect(home / "prefect-server" / "prefect.db")) as database:
        states = database.execute("select state_name, count(*) from task_run group by 1").fetchall()
    assert states == [("Completed", 28)]


def test_a_job_in_a_users_own_flow_is_its_subflow(prefect):
    with prefect_api():
        from prefect import flow

        assert flow(lambda: single(abs, -3, workers=1), name="mine", flow_run_name="outer")() == 3
    (outer,) = prefect.runs("outer")
    (link,) = prefect.of_run("task_runs", outer)
    assert prefect.runs("single")[0]["parent_task_run_id"] == link["id"]
