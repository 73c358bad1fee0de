"""Runs that have grown old."""

import os
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from labelweave.core.errors import UserError
from labelweave.tasks.prefect.api import prefect_api
from tests.servers import PATIENCE, Prefect

pytestmark = pytest.mark.slow


@pytest.fixture
def prefect(private_home):
    with prefect_api() as api:
        yield Prefect(api.url, private_home)


def add_past_run(prefect, home, name, state, due, ended=None):
    """A run with an artifact, which was due and ended so many days ago. The API accepts no past times."""
    flow = prefect.post("/flows/", name="past")
    run = prefect.post("/flow_runs/", flow_id=flow["id"], name=name, state={"type": state})
    prefect.post("/artifacts/", key="past", type="markdown", data=name, flow_run_id=run["id"])
    times = [days and f"{datetime.now(UTC) - timedelta(days=days):%F %T.%f}" for days in (due, ended)]
    with closing(sqlite3.connect(home / "prefect-server" / "prefect.db", PATIENCE)) as database, database:
        database.execute(
            "update flow_run set expected_start_time = ?, end_time = ? where id = ?", [*times, run["id"]]
        )


def test_old_runs_go_but_not_on_the_day_of_an_upgrade(prefect, private_home, monkeypatch):
    from labelweave.tasks.prefect.history import delete_old_runs

    def left():
        delete_old_runs()
        runs = {run["name"] for run in prefect.post("/flow_runs/filter", flows={"name": {"any_": ["past"]}})}
        artifacts = prefect.post("/artifacts/filter", artifacts={"key": {"any_": ["past"]}})
        assert {artifact["data"] for artifact in artifacts} == runs
        return runs

    add_past_run(prefect, private_home, "old", "COMPLETED", 400, 399)
    add_past_run(prefect, private_home, "skipped", "CANCELLED", 400)
    add_past_run(prefect, private_home, "long", "FAILED", 400, 10)
    add_past_run(prefect, private_home, "recent", "COMPLETED", 40, 40)
    add_past_run(prefect, private_home, "running", "RUNNING", 400)
    assert left() == {"old", "skipped", "long", "recent", "running"}

    since = private_home / "prefect-server" / "history-bounded-since"
    os.utime(since, (time.time() - 366 * 86400,) * 2)
    monkeypatch.setenv("LABELWEAVE_HISTORY_DAYS", "0")
    assert len(left()) == 5
    monkeypatch.delenv("LABELWEAVE_HISTORY_DAYS")
    assert left() == {"long", "recent", "running"}

    since.unlink()
    monkeypatch.setenv("LABELWEAVE_HISTORY_DAYS", "30")
    assert left() == {"long", "running"}
    monkeypatch.setenv("LABELWEAVE_HISTORY_DAYS", "-1")
    with pytest.raises(UserError, match="LABELWEAVE_HISTORY_DAYS must be"):
        left()
