"""Schedules while `labelweave up` is not running."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from labelweave import load_model
from labelweave.core.errors import UserError
from tests.servers import schedule_command, write_tickets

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
    schedule("add", "yearly", "--cron", "0 9 1 1 *", "--timezone", "Asia/Tokyo", *TRAIN, "--out", "m")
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
        (["x", "--cron", "daily", *TRAIN, "--out", "m"], "not a cron expression"),
        (["x", "--every", "often", *TRAIN, "--out", "m"], "not an interval"),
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
