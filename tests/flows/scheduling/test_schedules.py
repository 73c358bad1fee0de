"""Schedules while `labelweave up` is not running."""

import json
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from labelweave import load_model
from labelweave.core.errors import UserError
from labelweave.tasks.prefect.api import prefect_api
from tests.servers import PATIENCE, schedule_command, write_tickets

TRAIN = ["--", "train", "tickets.csv", "--labels", "tags", "--method", "llsf"]


@pytest.fixture
def schedule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with schedule_command() as run:
        yield run


def test_a_schedule_runs_on_request_in_the_folder_where_it_was_added(schedule, tmp_path, monkeypatch):
    write_tickets(tmp_path / "tickets.csv")
    options = ["--ignore", "a", "--set", "eta=0.5", "--delimiter", ",", "--out", "my model", "--workers", "1"]
    assert "only while `labelweave up`" in schedule("add", "daily", "--every", "1d", *TRAIN, *options)
    monkeypatch.chdir(tmp_path.parent)
    schedule("run", "daily")
    estimator = load_model(tmp_path / "my model").estimator
    assert (estimator.eta, estimator.coef_.shape) == (0.5, (3, 5))
    (row,) = json.loads(schedule("list", "--json"))
    assert (row["when"], row["last_state"], row["folder"]) == (
        "every 1 day, 0:00:00",
        "Completed",
        str(tmp_path),
    )
    assert "--out 'my model'" in row["command"]


def test_a_new_schedule_shows_its_next_run(schedule):
    before = datetime.now(UTC).replace(microsecond=0)
    schedule("add", "interval", "--every", "6h", *TRAIN, "--out", "m")
    after = datetime.now(UTC)
    said = schedule("add", "yearly", "--cron", "0 9 1 1 *", "--timezone", "Asia/Tokyo", *TRAIN, "--out", "m")
    assert re.findall(r"(\d+)-01-01 09:00:00 JST", said) == [str(after.year + n) for n in (1, 2, 3)]
    interval, yearly = json.loads(schedule("list", "--json"))
    schedule("remove", "interval")
    schedule("remove", "yearly")
    assert before <= datetime.fromisoformat(interval["next_run"]) - timedelta(hours=6) <= after
    # At nine in Tokyo it is midnight in UTC.
    assert yearly["next_run"] == f"{after.year + 1}-01-01 09:00:00+09:00"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["x", *TRAIN, "--out", "m"], "Say when"),
        (["x", "--cron", "0 2 31 4 *", *TRAIN, "--out", "m"], "would never run"),
        (["x", "--every", "1d", "--tz", "Mars", *TRAIN, "--out", "m"], "no time zone"),
        (["x", "--every", "1d", *TRAIN, "--out", "m", "--direct"], "cannot be --direct"),
        (["a/b", "--every", "1d", *TRAIN, "--out", "m"], "cannot be called"),
        (["x", "--every", "1d", "--", "up"], "cannot be scheduled"),
    ],
)
def test_a_mistaken_schedule_is_refused(schedule, words, message):
    with pytest.raises(UserError, match=message):
        schedule("add", *words)
    assert json.loads(schedule("list", "--json")) == []


@contextmanager
def stored(name):
    """A client of the server, and the schedule's deployment."""
    with prefect_api():
        from prefect import get_client

        with get_client(sync_client=True) as client:
            yield client, client.read_deployment_by_name(f"train/{name}")


def edit_timetable(client, deployment, **changes):
    client.request(
        "PATCH", f"/deployments/{deployment.id}/schedules/{deployment.schedules[0].id}", json=changes
    )


def test_a_stored_date_that_does_not_exist_is_listed_without_a_next_run(schedule):
    schedule("add", "april", "--every", "1d", *TRAIN, "--out", "m")
    with stored("april") as (client, deployment):
        edit_timetable(client, deployment, schedule={"cron": "0 2 31 4 *", "timezone": "UTC"})
    (row,) = json.loads(schedule("list", "--json"))
    assert (row["when"], row["next_run"]) == ("0 2 31 4 * (UTC)", None)


def test_an_older_schedule_gets_the_new_form_and_loses_only_its_nulls(schedule):
    schedule("add", "old", "--every", "1d", *TRAIN, "--out", "m")
    with stored("old") as (client, deployment):
        from labelweave.flows.deployed import deployed_flow
        from labelweave.flows.scheduling.deployments import update_forms

        with_nulls = deployed_flow("train").parameters.model_dump_for_openapi()
        client.request(
            "PATCH", f"/deployments/{deployment.id}", json={"parameter_openapi_schema": with_nulls}
        )
        edit_timetable(client, deployment, parameters={"labels": None, "id": None, "seed": 3})
        update_forms(client)
        updated = client.read_deployment(deployment.id)
    assert updated.parameter_openapi_schema == deployment.parameter_openapi_schema != with_nulls
    assert (updated.parameters, updated.job_variables) == (deployment.parameters, deployment.job_variables)
    (entry,) = updated.schedules
    assert (entry.parameters, entry.schedule) == ({"seed": 3}, deployment.schedules[0].schedule)


@pytest.mark.slow
def test_a_run_outlives_failed_renewals_of_its_lease_and_gives_it_back(schedule, tmp_path, monkeypatch):
    write_tickets(tmp_path / "tickets.csv")
    schedule("add", "leased", "--every", "1d", *TRAIN, "--out", "m", "--workers", "1")
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.states import Pending

    from labelweave.flows import training
    from labelweave.flows.deployed import deployed_flow
    from labelweave.tasks.prefect import lease
    from labelweave.tasks.prefect.compat import execute_run

    # Prefect's own renewal gives up, and ends the run, at the third failure.
    failures, load = threading.Semaphore(0), training.load

    renewers = set()

    def refuse(*_, **__):
        renewers.add(threading.current_thread().name)
        failures.release()
        raise httpx.ConnectError("The server is away.")

    def load_after_failures(*arguments, **keywords):
        assert all(failures.acquire(timeout=PATIENCE) for _ in range(5))
        return load(*arguments, **keywords)

    monkeypatch.setattr(SyncPrefectClient, "renew_concurrency_lease", refuse)
    monkeypatch.setattr(lease, "SECONDS_BETWEEN_RENEWALS", 0.05)
    monkeypatch.setattr(training, "load", load_after_failures)
    with stored("leased") as (client, deployment):
        run = client.create_flow_run_from_deployment(deployment.id)
        client.set_flow_run_state(run.id, Pending())  # As a worker does, which takes the schedule's slot.
        assert client.read_deployment(deployment.id).global_concurrency_limit.active_slots == 1
        execute_run(deployed_flow("train"), client.read_flow_run(run.id))
        assert client.read_flow_run(run.id).state.is_completed()
        assert renewers == {"labelweave-lease"}
        assert client.read_deployment(deployment.id).global_concurrency_limit.active_slots == 0
