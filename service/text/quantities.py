"""Finds the quantities in a text: each number with its place, and its unit where that is one of the common ones."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from treering.service.text.statements import statement_features

_UNITS = {
    "time": r"ms|s|secs?|(?:milli)?seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|months?|years?"
    r"|毫秒|秒钟?|分钟|个?小时|天|周|个月|年",
    "size": r"[kmgt]i?b|bytes?|兆|字节",
    "share": r"%|percent",
}
_SPELLED = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty|thirty|forty|fifty|sixty|ninety"
_QUANTITY = re.compile(
    rf"(?P<number>(?<![A-Za-z\d_#./-])\d+(?:[.,]\d+)*(?:k\b|[万千])?|\b(?:{_SPELLED})\b"
    r"|(?:[二两三四五六七八九十]|一(?=[十百千万天周年]|分钟|小时|个月))[零一二两三四五六七八九十百千万]*)"
    rf"(?: ?(?:{'|'.join(f'(?P<{kind}>{units})' for kind, units in _UNITS.items())})(?![A-Za-z]))?",
    re.IGNORECASE,
)


class Quantity(NamedTuple):
    """A number in digits, and the words that it was read from."""

    number: str
    kind: str  # of its unit: "time", "size", "share", or "" if it has none of those
    start: int
    number_end: int
    end: int  # after the unit

    def fits(self, other: Quantity) -> bool:
        """Tells whether `other` could be a new value for this one. People often leave the unit out."""
        return other.kind in ("", self.kind)


@lru_cache(maxsize=4_096)
def find(text: str) -> tuple[Quantity, ...]:
    """Returns a text's quantities in order."""
    return tuple(
        Quantity(_digits(found["number"]), next(filter(found.group, _UNITS), ""), *found.span("number"), found.end())
        for found in _QUANTITY.finditer(text)
    )


def _digits(number: str) -> str:
    zeros = {"k": "000", "千": "000", "万": "0000"}.get(number[-1].lower(), "") if number[:-1].isdigit() else ""
    return number[:-1] + zeros if zeros else min(statement_features(number).numbers, default=number)
