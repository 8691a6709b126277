"""Reads a time as people write it: a date, a word such as `yesterday`, or a span back from now such as `3d`."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

_CHINESE_DATE = re.compile(r"(\d{4})\s*年\s*(\d{1,2})\s*月\s*(\d{1,2})\s*[日号]")
# dateutil knows only UTC and this machine's zone. Names with several meanings, such as CST and IST, are not here.
_ZONE_HOURS = {"PST": -8, "PDT": -7, "MDT": -6, "EST": -5, "EDT": -4, "CET": 1, "CEST": 2, "HKT": 8, "JST": 9, "KST": 9}
_ZONES = {name: hours * 3600 for name, hours in _ZONE_HOURS.items()}
_DAYS_AGO = {"today": 0, "yesterday": 1, "今天": 0, "昨天": 1, "前天": 2}
_UNITS = {
    "s sec second 秒": timedelta(seconds=1),
    "m min minute 分 分钟": timedelta(minutes=1),
    "h hr hour 小时 个小时": timedelta(hours=1),
    "d day 天": timedelta(days=1),
    "w week 周 星期 个星期": timedelta(weeks=1),
    "mo month 个月": timedelta(days=30),
    "y year": timedelta(days=365),
}
_LENGTHS = {name: length for names, length in _UNITS.items() for name in names.split()}
_SPAN = re.compile(rf"(\d{{1,6}}(?:\.\d{{1,3}})?) ?({'|'.join(_LENGTHS)})(?:(?<=[a-z]{{2}})s)?(?: ago|前)?")


def parse_time(value: Any) -> Any:
    """Reads the date spellings that have one meaning, and refuses those that have two."""
    if not isinstance(value, str):
        return value
    text = _CHINESE_DATE.sub(r"\1-\2-\3 ", value).strip()
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    from dateutil import parser as dates  # the command line seldom needs it

    year_first = bool(re.match(r"\d{4}\D", text))
    try:
        # Two readings with different defaults and day order agree only when the text settles both.
        one = dates.parse(text, default=datetime(2000, 1, 1), tzinfos=_ZONES)
        other = dates.parse(text, default=datetime(2004, 3, 3), dayfirst=not year_first, tzinfos=_ZONES)
    except (ValueError, OverflowError):
        raise ValueError(f"{value[:60]!r} is not a date; write it like 2026-03-02 or 2026-03-02T14:30:00Z") from None
    if one != other:
        raise ValueError(f"{value[:60]!r} could mean more than one day; write it like 2026-03-02")
    return one


def parse_bound(value: Any, *, end: bool = False, zone: tzinfo | None = UTC) -> Any:
    """Reads the start of a period, or its `end`, for which a day means that day's end.

    `zone` says when today began. With None it is this machine's.
    """
    if not isinstance(value, str):
        return value
    words = " ".join(value.lower().split())
    if span := _SPAN.fullmatch(words):
        try:
            return datetime.now(UTC) - float(span[1]) * _LENGTHS[span[2]]
        except OverflowError:
            raise ValueError(f"{value[:60]!r} is too long ago") from None
    if words in _DAYS_AGO:
        moment = datetime.combine(datetime.now(zone).date() - timedelta(days=_DAYS_AGO[words]), time.min)
    else:
        try:
            moment = parse_time(value)
        except ValueError as error:
            raise ValueError(f"{error}, or give a span such as 2h or 3d") from None
    is_a_day = ":" not in value and moment.time() == time.min
    return datetime.combine(moment.date(), time.max, moment.tzinfo) if end and is_a_day else moment


def in_local_zone(value: datetime | str | None, *, end: bool = False) -> str | None:
    """Returns a time with its offset, taking this machine's zone if it names none, since a server would take UTC.

    What cannot be read is passed on as it is, and the service says what is wrong with it.
    """
    if value is None:
        return None
    try:
        moment = parse_bound(value if isinstance(value, str) else value.isoformat(), end=end, zone=None)
        return str((moment if moment.tzinfo else moment.astimezone()).isoformat())
    except (ValueError, OverflowError, OSError):
        return str(value)


def local_period(filters: Any) -> dict[str, Any]:
    """Returns a mapping of filters with `since` and `until` read by `in_local_zone`."""
    bounds = {name: in_local_zone(filters.get(name), end=name == "until") for name in ("since", "until")}
    return {**filters, **bounds}


def local_day(value: datetime | str) -> date:
    """Returns the day of a stored time as its user would name it.

    The service stamps times in UTC, and those get this machine's zone. One with another offset is in its writer's zone
    already, and midnight stands for a date that came without a time.
    """
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return (moment if moment.utcoffset() or moment.time() == time.min else moment.astimezone()).date()
