"""Parsing a column of text as times: dates in any order, clock times, Unix times or spreadsheet days."""

import datetime as dt
from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
import pandas as pd
from dateutil import parser

from scenedata.errors import unknown
from scenedata.options import option
from scenedata.userfiles.values import as_float, is_number, present, refuse

TimeFormat = Literal["dmy", "mdy", "ymd", "seconds", "excel"]
Refuse = Callable[[pd.Series | np.ndarray, str], None]
"""Raises for the first of a column's distinct values that a mask marks, with the problem given."""

_DATE = r"^(?P<first>\d{1,4})[./-] ?(?P<second>\d{1,2})[./-] ?(?P<third>\d{1,4})\.?(?P<rest>[ T,_].*)?$"
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?"
_ZONE = r"^.{16}.*?(Z|[+-]\d\d(?::?\d\d)?)?$"
_CLOCK = r"\d+:\d\d:\d\d([.,]\d+)?"
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?"
_EXCEL_DAYS = (30_000, 60_000)  # 1982 to 2064
_EXCEL_DAYS_TO_1970 = 25_569
# From 1973 on, the size of a Unix time tells its unit. Anything smaller is seconds on the user's own clock.
_UNIX_FROM = 1e8
_US_PER_UNIT = {1e11: 1e6, 1e14: 1e3, 1e17: 1.0, np.inf: 1e-3}
_LAST_US = 7e15  # the year 2191
_EPOCH = pd.Timestamp(0, tz="UTC")


def read_times(source: object, column: pd.Series, time_format: TimeFormat | None = None) -> pd.DataFrame:
    """Give ``time`` (UTC), ``utc_offset_min`` and ``clock_us`` for each row, empty where unknown.

    ``clock_us`` orders the rows and gives durations, also where the column has no date. A time without
    a zone is kept as the clock showed it, with no offset.
    """
    if time_format not in (None, *get_args(TimeFormat)):
        raise unknown("time format", str(time_format), get_args(TimeFormat))
    codes, distinct = pd.factorize(column)
    text = present(pd.Series(distinct, dtype="str"))

    def reject(bad: pd.Series | np.ndarray, problem: str) -> None:
        refuse(source, column, np.asarray(bad)[codes], problem)

    filled = text[text != ""]
    if filled.str.fullmatch(_CLOCK).all():
        times = _dateless(pd.to_timedelta(text.str.replace(",", ".")).dt.total_seconds().to_numpy())
    elif is_number(filled).all() and (time_format == "seconds" or not filled.str.fullmatch(_COMPACT).all()):
        times = _from_numbers(as_float(text), time_format, reject)
    else:
        times = _from_dates(text, time_format, reject)
    return times.iloc[codes].reset_index(drop=True)


def _dateless(seconds: np.ndarray) -> pd.DataFrame:
    """The result for seconds on a clock of the user's own, which give order and durations but no date."""
    return _times(np.full(len(seconds), np.nan), np.nan).assign(clock_us=np.round(seconds * 1e6))


def _times(clock_us: np.ndarray, offset_min: np.ndarray | float) -> pd.DataFrame:
    instants = pd.Series(clock_us.astype("datetime64[us]")).dt.tz_localize("UTC")
    offsets = pd.Series(np.where(np.isnan(clock_us), np.nan, offset_min)).astype("Int64")
    return pd.DataFrame({"time": instants, "utc_offset_min": offsets, "clock_us": clock_us})


def _from_numbers(values: np.ndarray, time_format: TimeFormat | None, reject: Refuse) -> pd.DataFrame:
    reject(np.abs(values) > _LAST_US * 1e3, "is too large to be a time.")
    if time_format == "excel":
        reject((values < 0) | (values > 2 * _EXCEL_DAYS[1]), "is not a spreadsheet's day number.")
        return _times(np.round((values - _EXCEL_DAYS_TO_1970) * 86_400e3) * 1e3, np.nan)
    if time_format is None and _EXCEL_DAYS[0] <= np.nanmin(values) <= np.nanmax(values) <= _EXCEL_DAYS[1]:
        problem = f"may be seconds or a spreadsheet's days; set {option('time_format')} to seconds or excel."
        reject(~np.isnan(values), problem)
    if time_format == "seconds" or np.nanmax(values) < _UNIX_FROM:
        reject(np.abs(values) > _LAST_US / 1e6, "is too large to be seconds.")
        return _dateless(values)
    clock_us = np.round(values * np.select([values < end for end in _US_PER_UNIT], [*_US_PER_UNIT.values()]))
    out_of_range = (values < _UNIX_FROM) | (clock_us > _LAST_US)
    reject(out_of_range, "is not a Unix time from 1973 to 2190, as others are.")
    return _times(clock_us, 0)


def _from_dates(text: pd.Series, time_format: TimeFormat | None, reject: Refuse) -> pd.DataFrame:
    iso = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    # dateutil would read UTC+2 the POSIX way, as two hours west.
    iso = iso.str.replace(r"(UTC|GMT) ?([+-])", r"\2", regex=True)
    odd = (iso != "") & ~iso.str.fullmatch(_ISO)
    if odd.any():
        iso = _with_iso_dates(iso, time_format, reject)
        odd = (iso != "") & ~iso.str.fullmatch(_ISO)
        iso = iso.mask(odd, iso[odd].map(_spelled_out))
    instants = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce")
    unread = (text != "") & instants.isna()
    reject(unread, "is not a whole, unambiguous date and time; write it like 2019-05-10T18:58:44-07:00.")
    zones = iso.str.extract(_ZONE)[0]
    offsets_min = {zone: _offset_min(zone) for zone in zones.dropna().unique()}
    clock_us = ((instants.dt.as_unit("us") - _EPOCH.as_unit("us")) / pd.Timedelta(1, "us")).to_numpy()
    offsets = zones.map(offsets_min).to_numpy(np.float64, na_value=np.nan)
    reject(np.abs(offsets) > 14 * 60, "is more than 14 hours from UTC.")
    return _times(clock_us, offsets)


def _offset_min(zone: str) -> float:
    return pd.Timestamp(f"2000-01-01T00:00{zone}").utcoffset() / dt.timedelta(minutes=1)


def _with_iso_dates(text: pd.Series, time_format: TimeFormat | None, reject: Refuse) -> pd.Series:
    """Rewrite dates of three numbers as year-month-day, in the one order that fits the whole column."""
    parts = text.str.extract(_DATE)
    year_first = parts["first"].str.len() == 4
    open_order = parts["first"].notna() & ~year_first
    orders = [str(time_format)] if time_format in ("dmy", "mdy", "ymd") else ["dmy", "mdy", "ymd"]
    readings = {order: _dates(parts, order).mask(year_first, _dates(parts, "ymd")) for order in orders}
    misfits = {order: open_order & dates.isna() for order, dates in readings.items()}
    best = min(orders, key=lambda order: misfits[order].sum())
    reject(misfits[best], f"is not a date in the order {best}, which fits this column best.")
    rivals = [order for order in orders if not misfits[order].any()]
    for rival in rivals[1:]:
        choices = " or ".join(rivals)
        problem = f"is an ambiguous date. Set {option('time_format')} to {choices}, or write YYYY-MM-DD."
        reject(open_order & (readings[rival] != readings[best]), problem)
    clock = parts["rest"].fillna("").str.replace("^[T,_] *", " ", regex=True)
    return text.mask(parts["first"].notna(), (readings[best] + clock).fillna("?"))


def _dates(parts: pd.DataFrame, order: str) -> pd.Series:
    """The dates as YYYY-MM-DD when their three numbers are in ``order``; empty where that is no date."""
    year, month, day = (parts[("first", "second", "third")[order.index(unit)]] for unit in "ymd")
    century = pd.Series("20", index=year.index).mask(year >= "69", "19")
    dates = year.mask(year.str.len() == 2, century + year) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
    valid = pd.to_datetime(dates, format="%Y-%m-%d", errors="coerce").notna()
    return dates.where(valid & (dates.str.len() == len("YYYY-MM-DD")))


def _spelled_out(text: str) -> str:
    """ISO text for a date with a month's name, a 12-hour clock or the like; empty if a part is unknown."""

    def zone(name: str | None, offset_s: int | None) -> dt.tzinfo | None:
        if name and offset_s is None:
            raise ValueError(f"{name} names several zones")
        return None if offset_s is None else dt.timezone(dt.timedelta(seconds=offset_s))

    try:
        # A part that is missing, or a day that could be the month, makes the two readings differ.
        one = parser.parse(text[:100], default=dt.datetime(2000, 1, 1), tzinfos=zone)
        day_first = not text[:4].isdigit()
        other = parser.parse(text[:100], default=dt.datetime(2004, 3, 2), tzinfos=zone, dayfirst=day_first)
        return one.isoformat() if one == other else ""
    except (ValueError, OverflowError):
        return ""
