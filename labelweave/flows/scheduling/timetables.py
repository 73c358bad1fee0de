"""When a schedule fires: reading --cron and --every, and refusing what would mislead."""

import re
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from tzlocal import get_localzone_name

from labelweave.core.errors import UserError
from labelweave.tasks.prefect.compat import due_times

Timetable = CronSchedule | IntervalSchedule
_CRON_ADVICE = 'Give minute, hour, day, month and weekday: "0 2 * * *".'
_CRON_FIELDS = {"minute": 60, "hour": 24, "day": 31, "month": 12, "weekday": 7}
_UNITS = {
    "s sec second": 1,
    "m min minute": 60,
    "h hr hour": 3600,
    "d day": 86400,
    "w week": 7 * 86400,
}
_SECONDS_IN = {
    word + plural: seconds
    for words, seconds in _UNITS.items()
    for word in words.split()
    for plural in ("", "s" * (len(word) > 1))
}
_LONGEST_INTERVAL = timedelta(days=3660)


def make_timetable(cron: str | None, every: str | None, timezone: str | None) -> Timetable:
    zone = _zone(timezone or get_localzone_name() or "UTC")
    if cron is not None and every is None:
        return _cron(" ".join(cron.split()), zone)
    if every is not None and cron is None:
        return IntervalSchedule(interval=_interval(every), timezone=zone)
    raise UserError('Say when to run, with either --cron "0 2 * * *" or --every 6h.')


def next_runs(timetable: Any, count: int) -> list[datetime]:
    """The next times, in the timetable's own zone. There are none for a date such as 31 April."""
    try:
        return [due.astimezone(ZoneInfo(timetable.timezone or "UTC")) for due in due_times(timetable, count)]
    except (ValueError, OverflowError):
        return []


def in_words(timetable: Any) -> str:
    if isinstance(timetable, IntervalSchedule):
        return f"every {timetable.interval}"
    return f"{getattr(timetable, 'cron', None) or timetable.rrule} ({timetable.timezone})"


def _cron(expression: str, zone: str) -> CronSchedule:
    fields = expression.split()
    if len(fields) > len(_CRON_FIELDS):
        raise UserError(f"{expression!r} has {len(fields)} fields, and cron has five. {_CRON_ADVICE}")
    for field, (name, size) in zip(fields, _CRON_FIELDS.items(), strict=False):
        if any(int(step) > size for step in re.findall(r"/(\d{1,9})", field)):
            raise UserError(
                f"In {expression!r}, the step of {field} is longer than the {name} field, where cron "
                "starts counting again. Use --every for such an interval."
            )
    try:
        timetable = CronSchedule(cron=expression, timezone=zone)
    except ValueError:
        raise UserError(f"{expression!r} is not a cron expression. {_CRON_ADVICE}") from None
    if not next_runs(timetable, 1):
        raise UserError(f"{expression!r} would never run, since there is no such date. {_CRON_ADVICE}")
    return timetable


def _interval(typed: str) -> timedelta:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*", typed)
    if match and match[2] == "M":
        raise UserError(
            f'{typed!r} could mean minutes or months. Write {match[1]}m, or --cron "0 2 1 * *" for monthly.'
        )
    seconds = float(match[1]) * _SECONDS_IN.get(match[2].lower(), 0) if match else 0
    if not 1 <= seconds <= _LONGEST_INTERVAL.total_seconds():
        raise UserError(
            f"{typed!r} is not an interval from a second to ten years. Write it like 30s, 15m, 6h, 1d or 2w, "
            "or use --cron for months and years."
        )
    return timedelta(seconds=seconds)


def _zone(typed: str) -> str:
    wanted = typed.strip().replace(" ", "_").lower()
    for zone in available_timezones():
        if zone.lower() == wanted:
            return zone
    raise UserError(f"There is no time zone {typed!r}. Use a name such as Europe/Paris or UTC.")
