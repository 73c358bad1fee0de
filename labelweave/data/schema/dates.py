"""Dates as people write them, as seconds since 1970."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.arrays import Array
from labelweave.data.schema.cells import matches, to_numpy

DAY = 86_400
# The version of these rules, which a model stores. A model without it moves times to UTC, and takes
# the last number of 24/01/31 for the year.
DATE_RULES = 2
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[ap]\.?m\.?)?"
_ZONE = r"(?: ?(?:Z|UTC|GMT))?(?: ?[-+][\d:]+)?"
_TIME = rf"(?:(?:T|,? +|,? at ){_CLOCK}{_ZONE})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_YEAR_FIRST = rf"\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?{_TIME}|[12]\d{{3}}-[01]\d|\d{{8}}T\d{{4,6}}Z?"
# 1.2.10 is more likely a version than a date.
_YEAR_LAST = rf"(?:\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d){_TIME}"
_IN_WORDS = rf"{_WEEKDAY}(?:{_DAY}[- /]?{_MONTH}[-, /]*{_YEAR}|{_MONTH}[- ](?:{_DAY}[-, ]+)?\d{{4}}){_TIME}"
_PARTS = r"^(?P<first>\d+)(?P<mark>[-/.]) ?(?P<second>\d+)[-/.] ?(?P<last>\d+)(?P<time>.*)$"
# Spreadsheets count days from the end of 1899. These are the years 1954 to 2119.
_SERIAL_DAYS, _SERIAL_1970 = r"[2-7]\d{4}([.,]\d+)?", 25_569


def looks_like_date(text: pa.Array) -> Array:
    return matches(text, f"{_YEAR_FIRST}|{_YEAR_LAST}|{_IN_WORDS}")


def date_orders(text: pa.Array, year_may_lead: bool = True) -> set[str]:
    """The orders of day, month and year that these cells leave no doubt about."""
    parts = _numbered_parts(text.filter(matches(text, _YEAR_LAST)), year_may_lead)
    if parts["leads"].any():
        return {"ymd"}
    if len(parts) and parts["may_lead"].all():
        return _order_by_spread(parts["first"], parts["last"])
    has_day_first = parts["first"].between(13, 31) | (parts["may_lead"] & (parts["mark"] == "."))
    shown = {"dmy": has_day_first, "mdy": parts["second"].between(13, 31)}
    return {order for order, rows in shown.items() if rows.any()}


def parse_dates(
    text: pa.Array, settle: Callable[[int], str], local: bool = False, year_may_lead: bool = True
) -> Array:
    """Seconds, with NaN for a cell that is null or no date. If `local`, a time's zone is disregarded.

    `settle` gets the first row whose numbers could be in several orders, and says which it is.
    """
    written = pc.if_else(looks_like_date(text) | matches(text, r"(19|20)\d{6}"), text, None)
    if local:
        written = pc.replace_substring_regex(written, rf"(?i)({_CLOCK}){_ZONE}$", r"\1")
    rows = np.flatnonzero(matches(text, _YEAR_LAST))
    year_last = written.take(rows)
    written = pc.replace_substring_regex(
        written, r"^(\d{4})[/.年](\d+)[/.月](\d+)日?", r"\1-\2-\3"
    ).to_pandas()
    if len(rows):
        parts = _numbered_parts(year_last, year_may_lead)
        written.iloc[rows] = _year_first(parts, lambda row: settle(int(rows[row])))
    seconds = _seconds(written, "ISO8601")
    left = np.isnan(seconds) & written.notna().to_numpy()
    # The general parser would turn the impossible 2024-13-01 into the 13th of January.
    if left.any():
        left &= ~written.str.match(r"\d{4}-(1[3-9]|[2-9]\d)", na=False).to_numpy()
        seconds[left] = _seconds(written[left], "mixed")
    if (serial := matches(text, _SERIAL_DAYS)).any():
        days = to_numpy(pc.replace_substring(text.filter(serial), ",", ".").cast(pa.float64()))
        seconds[serial] = np.round((days - _SERIAL_1970) * DAY)
    return seconds


def typed_seconds(cells: pa.Array, local: bool = False) -> Array:
    """The seconds of an Arrow column of dates or timestamps: in UTC, or by the `local` clock of its zone."""
    if local and getattr(cells.type, "tz", None):
        cells = pc.local_timestamp(cells)
    moments = cells.cast(pa.timestamp("ms", getattr(cells.type, "tz", None)), safe=False)
    return to_numpy(moments.cast(pa.int64())) / 1000


def _numbered_parts(text: pa.Array, year_may_lead: bool) -> pd.DataFrame:
    """The three numbers of each date, and whether the first `may_lead` as its year or surely `leads`."""
    parts = pa.Table.from_struct_array(pc.extract_regex(text, _PARTS)).to_pandas()
    is_short = (parts["first"].str.len() == 2) & (parts["last"].str.len() == 2) & year_may_lead
    parts = parts.astype({"first": int, "second": int, "last": int})
    may_lead = is_short & (parts["second"] <= 12) & parts["last"].between(1, 31)
    return parts.assign(may_lead=may_lead, leads=may_lead & ~parts["first"].between(1, 31))


def _order_by_spread(first: pd.Series, last: pd.Series) -> set[str]:
    """Of dates such as 24/01/31, which end is the day: it ranges widely, while the years stay close."""

    def is_day(days: pd.Series, years: pd.Series) -> bool:
        return days.nunique() >= 5 and np.ptp(days) >= max(10, np.ptp(years) + 6) and years.max() > 1

    # Years reach no further than a month's days, so a part that stops early may be a run of years.
    if is_day(last, first) and last.max() >= 28:
        return {"ymd"}
    return {"dmy"} if is_day(first, last) and first.max() > 12 else set()


def _year_first(parts: pd.DataFrame, settle: Callable[[int], str]) -> Array:
    first, second, last = parts["first"], parts["second"], parts["last"]
    # Nobody puts the month first in a date with dots.
    either_way = (first <= 12) & (second <= 12) & (first != second) & (parts["mark"] != ".")
    doubtful = (either_way | (parts["may_lead"] & (first != last))) & ~parts["leads"]
    order = settle(int(doubtful.argmax())) if doubtful.any() else None
    leads = parts["leads"] | (parts["may_lead"] & (order == "ymd"))
    month_first = (second > 12) | (either_way & (order == "mdy"))
    year, month = first.where(leads, last), first.where(month_first & ~leads, second)
    day = last.where(leads, second.where(month_first, first))
    year = year + np.select([year < 69, year < 100], [2000, 1900], 0)
    dates = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str) + parts["time"]
    # That the year comes first says nothing about 01/02/2024.
    return dates.mask(either_way & ~leads & (order == "ymd")).to_numpy()


def _seconds(written: pd.Series, form: str) -> Array:
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(written, format=form, errors="coerce", utc=True)
    return typed_seconds(pa.array(moments))
