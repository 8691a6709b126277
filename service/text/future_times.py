"""Reads a time to come as people write it: a date, `tomorrow`, or a span from now such as `3d`."""

from __future__ import annotations

import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any

from treering.service.text.times import parse_bound, parse_time

_SPAN = re.compile(r"(?:in |\+)?(\d{1,6}(?:\.\d{1,3})? ?[^\W\d]+?)后?")
_DAYS_AHEAD = {"tomorrow": 1, "明天": 1, "后天": 2}


def parse_future(value: Any, zone: tzinfo | None = UTC) -> Any:
    """Reads a time to come. A day means its start, and `zone` says when tomorrow begins: None for this machine's."""
    if not isinstance(value, str):
        return value
    words = " ".join(value.lower().split())
    if words in _DAYS_AHEAD:
        return datetime.combine(datetime.now(zone).date() + timedelta(days=_DAYS_AHEAD[words]), time.min)
    if span := _SPAN.fullmatch(words):
        ago, now = parse_bound(span[1]), datetime.now(UTC)
        return (now + (now - ago.astimezone(UTC))).replace(microsecond=0)
    return parse_time(value)


def local_future(value: datetime | str | None) -> str | None:
    """Returns a time to come with its offset, by default this machine's. The service reports a bad one."""
    try:
        moment = parse_future(value, None)
        return None if moment is None else str((moment if moment.tzinfo else moment.astimezone()).isoformat())
    except (ValueError, OverflowError, OSError):
        return str(value)
