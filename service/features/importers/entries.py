"""The entry that every Markdown reader produces, and the parsers of its kind, date and tags."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from treering.graph.model import Kind
from treering.service.text.markdown import fenced_blocks
from treering.service.text.times import parse_time

_DAY = re.compile(r"(\d{4})\s?[-/.年]\s?(\d{1,2})\s?[-/.月]\s?(\d{1,2})(?!\d)")
_DAY_IN_NAME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?!\d)")
_DAY_IN_HEADING = re.compile(r"^\W{0,3}\d{4}\D.{3,}|(?<=[(（])\d{4}\D.{3,8}[)）]$")
DATE_KEYS = (
    "date",
    "日期",
    "决策日期",
    "decision date",
    "date decided",
    "decided",
    "created",
    "created at",
    "date created",
)
# The first that fits wins.
_KINDS: tuple[tuple[Kind, str], ...] = (
    (
        "lesson",
        r"\b(?:lessons?|learn(?:ed|t|ings?)|gotchas?|pitfalls?|troubleshooting|mistakes?)\b|教训|踩坑|经验|故障排",
    ),
    (
        "constraint",
        r"\b(?:never|must|always|do not|don['’]t|forbidden|avoid|required)\b"
        r"|^\W*no\b|必须|禁止|严禁|不[要能得许]|务必|一定要",
    ),
    ("preference", r"\b(?:prefer(?:s|red|ences?)?|style|conventions?|instead of)\b|偏好|喜欢|优先|风格|习惯"),
    ("decision", r"\b(?:decisions?|decided|chose|chosen)\b|决[定策]|选用|改用"),
    ("constraint", r"\b(?:rules?|guidelines?|requirements?|should|before)\b|^\W*(?:use|run|keep)\b|规[范则]|要求|约束"),
)
_KIND_CUES = [(kind, re.compile(pattern, re.IGNORECASE)) for kind, pattern in _KINDS]


@dataclass
class ImportEntry:
    """A piece of a Markdown file that is to become a memory, not yet cleaned or stored."""

    text: str
    heading: str = ""
    section: str = ""
    """The section's title, which follows the `#` in the memory's `ref`."""
    owns_heading: bool = True
    """True if no other entry shares its heading, so that it is the same entry however much its text changes."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The memory's other fields. It is `retracted` if the file itself says that the entry no longer holds."""
    warnings: list[str] = field(default_factory=list)


def guess_kind(text: str, heading: str) -> Kind:
    """Guesses an entry's kind from cue words in its heading and in the prose before its first code block."""
    prose = text[: next((block.start for block in fenced_blocks(text[:600])), 600)]
    return next((kind for kind, cue in _KIND_CUES if cue.search(prose) or cue.search(heading)), "fact")


def parse_day(text: str) -> datetime | None:
    """Parses a date as people write it, such as `2024-5-7` or `2024年5月7日`. Returns None if there is none."""
    text = text[:100].strip("{}[]*`\"' ")
    text = re.sub(r"^([^\W\d]{3,9})\W+(\d{4})$", r"1 \1 \2", text)  # a month stands for its first day
    try:
        day = _DAY.search(text)
        moment: datetime = datetime(int(day[1]), int(day[2]), int(day[3]), tzinfo=UTC) if day else parse_time(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC) if 1900 < moment.year < 3000 else None


def day_of(properties: dict[str, str], path: str) -> datetime | None:
    """Returns the day on which a file was written, by its properties or else by how its name begins."""
    named = _DAY_IN_NAME.match(posixpath.basename(path))
    written = [properties.get(key, "") for key in DATE_KEYS] + ["-".join(named.groups()) if named else ""]
    return next(filter(None, map(parse_day, written)), None)


def heading_day(*headings: str) -> datetime | None:
    """Returns the past day that the lowest of these headings begins with, or ends with in brackets."""
    written = (found[0][:14] for found in map(_DAY_IN_HEADING.search, reversed(headings)) if found)
    days = (parse_day(text) for text in written if _DAY.search(text))
    return next((day for day in days if day and day <= datetime.now(UTC)), None)


def parse_tags(value: str) -> list[str]:
    """Splits a list of tags that is written with commas, brackets or `#`."""
    return [tag for part in re.split(r"[,，、]|\s#", value) if (tag := part.strip("[]#`\"' \t"))]
