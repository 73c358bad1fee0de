import pytest

from labelweave.core.errors import UserError
from labelweave.flows.scheduling.timetables import make_timetable, next_runs


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("30s", 30), ("15m", 900), ("15 MIN", 900), ("1.5h", 5400), ("1D", 86400), ("2 weeks", 1209600)],
)
def test_an_interval_is_read(typed, seconds):
    assert make_timetable(None, typed, "UTC").interval.total_seconds() == seconds


@pytest.mark.parametrize(
    "typed", ["1M", "15", "1mo", "1y", "1500ms", "0h", "-1h", "often", "", "9" * 400 + "d"]
)
def test_an_interval_that_could_mislead_is_refused(typed):
    with pytest.raises(UserError, match=r"minutes or months|not an interval"):
        make_timetable(None, typed, "UTC")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("0 2 31 4 *", "never run"),
        ("0 2 30 2 *", "never run"),
        ("0 0 2 * * *", "6 fields"),
        ("*/90 * * * *", "minute field"),
        ("0 */36 * * *", "hour field"),
        ("0 2 * *", "not a cron expression"),
        ("daily", "not a cron expression"),
    ],
)
def test_a_cron_expression_that_could_mislead_is_refused(typed, message):
    with pytest.raises(UserError, match=message):
        make_timetable(typed, None, "UTC")


def test_a_rare_date_is_accepted():
    runs = next_runs(make_timetable("0 2 29 2 *", None, "Europe/Paris"), 3)
    assert [(run.year % 4, run.month, run.day, run.hour) for run in runs] == [(0, 2, 29, 2)] * 3
