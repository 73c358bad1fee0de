"""Dates as people write them, as seconds since 1970 in UTC."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelweave.core.arrays import Array
from labelweave.data.cells import matches, to_numpy

DAY = 86_400
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\pZ?[ap]\.?m\.?)?"
_TIME = rf"(?:(?:T|,? +|,? at ){_CLOCK}(?: ?(?:Z|UTC|GMT))?(?: ?[-+][\d:]+)?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_YEAR_FIRST = rf"\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?{_TIME}|[12]\d{{3}}-[01]\d|\d{{8}}T\d{{4,6}}Z?"
# 1.2.10 is more likely a version than a date.
_YEAR_LAST = rf"(?:\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d){_TIME}"
_IN_WORDS = rf"{_WEEKDAY}(?:{_DAY}[- /]?{_MONTH}[-, /]*{_YEAR}|{_MONTH}[- ](?:{_DAY}[-, ]+)?\d{{4}}){_TIME}"
_PARTS = r"^(?P<first>\d+)(?P<mark>[-/.]) ?(?P<second>\d+)[-/.] ?(?P<year>\d+)(?P<time>.*)$"
# Spreadsheets count days from the end of 1899. These are the years 1954 to 2119.
_SERIAL_DAYS, _SERIAL_1970 = r"[2-7]\d{4}([.,]\d+)?", 25_569


def looks_like_date(text: pa.Array) -> Array:
    return matches(text, f"{_YEAR_FIRST}|{_YEAR_LAST}|{_IN_WORDS}")


def date_orders(text: pa.Array) -> set[str]:
    """The orders of day and month that some cell leaves no doubt about."""
    parts = _year_last_parts(text.filter(matches(text, _YEAR_LAST)))
    shown = {"dmy": parts["first"].between(13, 31), "mdy": parts["second"].between(13, 31)}
    return {order for order, rows in shown.items() if rows.any()}


def parse_dates(text: pa.Array, settle: Callable[[int], str]) -> Array:
    """Seconds, with NaN for a cell that is null or no date.

    `settle` gets the first row whose day and month could be either way round, and says which it is.
    """
    written = pc.if_else(looks_like_date(text) | matches(text, r"(19|20)\d{6}"), text, None)
    written = pc.replace_substring_regex(
        written, r"^(\d{4})[/.年](\d+)[/.月](\d+)日?", r"\1-\2-\3"
    ).to_pandas()
    rows = np.flatnonzero(matches(text, _YEAR_LAST))
    if len(rows):
        written.iloc[rows] = _year_first(text.take(rows), lambda row: settle(int(rows[row])))
    seconds = _seconds(written, "ISO8601")
    left = np.isnan(seconds) & written.notna().to_numpy()
    # The general parser would turn the impossible 2024-13-01 into the 13th of January.
    left &= ~written.str.match(r"\d{4}-(1[3-9]|[2-9]\d)", na=False).to_numpy()
    if left.any():
        seconds[left] = _seconds(written[left], "mixed")
    serial = matches(text, _SERIAL_DAYS)
    days = to_numpy(pc.replace_substring(text.filter(serial), ",", ".").cast(pa.float64()))
    seconds[serial] = np.round((days - _SERIAL_1970) * DAY)
    return seconds


def typed_seconds(cells: pa.Array) -> Array:
    """The seconds of an Arrow column of dates or timestamps."""
    moments = cells.cast(pa.timestamp("ms", getattr(cells.type, "tz", None)), safe=False)
    return to_numpy(moments.cast(pa.int64())) / 1000


def _year_last_parts(text: pa.Array) -> pd.DataFrame:
    parts = pa.Table.from_struct_array(pc.extract_regex(text, _PARTS)).to_pandas()
    return parts.astype({"first": int, "second": int, "year": int})


def _year_first(text: pa.Array, settle: Callable[[int], str]) -> Array:
    parts = _year_last_parts(text)
    first, second, year = parts["first"], parts["second"], parts["year"]
    # Nobody puts the month first in a date with dots.
    doubtful = (first <= 12) & (second <= 12) & (first != second) & (parts["mark"] != ".")
    month_first = second > 12
    if doubtful.any() and settle(int(doubtful.argmax())) == "mdy":
        month_first |= doubtful
    year = year + np.select([year < 69, year < 100], [2000, 1900], 0)
    month, day = first.where(month_first, second), second.where(month_first, first)
    return (year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str) + parts["time"]).to_numpy()


def _seconds(written: pd.Series, form: str) -> Array:
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(written, format=form, errors="coerce", utc=True)
    return typed_seconds(pa.array(moments))
