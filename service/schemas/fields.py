"""Field types for requests: the one place where incoming text is checked and cleaned."""

from __future__ import annotations

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from treering.graph import model
from treering.service.base import limits
from treering.service.text.conflict_markers import marker_lines, quote_conflicts
from treering.service.text.private_text import without_private
from treering.service.text.redaction import is_redacted, redact
from treering.service.text.sanitize import clean, strip_controls
from treering.service.text.times import parse_bound, parse_time


def _filled(text: str) -> str:
    if not text:
        raise ValueError("it is empty")
    return text


def _public(text: str) -> str:
    if (public := without_private(text).strip()) == "" != text:
        raise ValueError("all of it is in <private> tags, and so may not be stored")
    return public


def _resolved(text: str) -> str:
    """Refuses an unresolved merge. A single line has no sides, so it can only be talk of a marker."""
    if "\n" in text and (lines := marker_lines(text)):
        raise ValueError(f"line {lines[0]} has merge conflict markers; resolve them, or quote them in a code block")
    return text


def _one_line(text: str) -> str:
    line = unicodedata.normalize("NFC", " ".join(text.split()))
    # Joining lines can bring a name and its secret together.
    return line if line == text else redact(line)


def _kept_apart(name: str) -> str:
    """Cleans a name, and adds a checksum if that removed a key, so that two names stay two.

    A password gets none, since it could be guessed from one.
    """
    line = _one_line(clean(name))
    lost_key = is_redacted(line) and not is_redacted(name) and "[redacted-password]" not in line
    return f"{line}-{hashlib.sha256(name.strip().encode(errors='replace')).hexdigest()[:8]}" if lost_key else line


def _aware(moment: datetime) -> datetime:
    if not 1000 <= moment.year <= 9000:
        raise ValueError(f"the year {moment.year} is out of range")
    return moment if moment.utcoffset() is not None else moment.replace(tzinfo=UTC)


def _cased(change: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: change(value.strip()) if isinstance(value, str) else value)


def _as_list(value: Any) -> Any:
    if value is None or value == "":
        return []
    return [value] if isinstance(value, str | dict) else value


def _urgency(value: Any) -> Any:
    return value.strip().lstrip("Pp") if isinstance(value, str) else value


def _inside_project(path: str) -> str:
    tidy = posixpath.normpath(path)
    if re.match(r"[/~]|[A-Za-z]:[/\\]|\.\.(?:/|$)", tidy) or "\\" in tidy:
        raise ValueError(f"{path[:80]!r} does not start at the project's root; write it like packages/web")
    return tidy


def _limiting(paths: list[str]) -> list[str]:
    return [] if {".", "*", "**", "**/*"}.intersection(paths) else list(dict.fromkeys(paths))


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    """Returns pydantic's errors as a sentence that names each field."""
    faults = []
    for error in errors[:5]:
        steps = error["loc"][1:] if error["loc"][:1] in (("body",), ("query",), ("path",)) else error["loc"]
        # Pydantic also puts the names of a union's members in the path.
        named = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps if "(" not in str(step))
        place = "".join(named).lstrip(".")[:200]
        message = {"missing": "is required", "extra_forbidden": "is not a known field"}.get(error["type"])
        said = str(error["msg"]).removeprefix("Value error, ")
        subject = f"`{place}`" if place else "The request"
        faults.append(f"{subject} {message}" if message else f"{subject}: {said[:1].lower()}{said[1:]}")
    return "; ".join(faults) + (f"; and {len(errors) - 5} more" if len(errors) > 5 else "")


Lower = _cased(str.lower)
# Put on a list field: one value stands for a list of one.
Many = BeforeValidator(_as_list)

# What is not kept as knowledge, such as a prompt, may hold conflict markers.
AnyText = Annotated[str, StringConstraints(max_length=limits.TEXT_CHARS), AfterValidator(clean)]
Prose = Annotated[AnyText, AfterValidator(without_private), AfterValidator(_resolved)]
# Text that its sender cannot correct, such as a program's output, gets a conflict put into a code block.
QuotedProse = Annotated[AnyText, AfterValidator(quote_conflicts)]
Text = Annotated[AnyText, AfterValidator(_public), AfterValidator(_resolved), AfterValidator(_filled)]
_Line = tuple(map(AfterValidator, (clean, _public, _resolved, _one_line, _filled)))
Title = Annotated[str, StringConstraints(max_length=limits.TITLE_CHARS), *_Line]
Name = Annotated[
    str, StringConstraints(max_length=limits.NAME_CHARS), AfterValidator(_kept_apart), AfterValidator(_filled)
]
# It is only looked up, so it is neither cleaned nor redacted.
LocalPath = Annotated[str, StringConstraints(max_length=4_096, pattern=r"^[^\x00]*$")]
Question = Annotated[
    str, StringConstraints(max_length=limits.QUERY_CHARS), AfterValidator(strip_controls), AfterValidator(_filled)
]
Texts = Annotated[list[Text], Field(max_length=limits.LIST_ITEMS, fail_fast=True), Many]
Titles = Annotated[list[Title], Field(max_length=limits.LIST_ITEMS, fail_fast=True), Many]
Names = Annotated[list[Name], Field(max_length=limits.LIST_ITEMS, fail_fast=True), Many]
ProjectPath = Annotated[Name, AfterValidator(_inside_project)]
Paths = Annotated[
    list[ProjectPath], Field(max_length=limits.LIST_ITEMS, fail_fast=True), Many, AfterValidator(_limiting)
]
Time = Annotated[datetime, BeforeValidator(parse_time), AfterValidator(_aware)]
Since = Annotated[datetime, BeforeValidator(lambda value: parse_bound(value)), AfterValidator(_aware)]
Until = Annotated[datetime, BeforeValidator(lambda value: parse_bound(value, end=True)), AfterValidator(_aware)]
Urgency = Annotated[int, Field(ge=0, le=4), BeforeValidator(_urgency)]
Budget = Annotated[int, Field(ge=1, le=limits.BUDGET_TOKENS)]
PageSize = Annotated[int, Field(ge=1, le=limits.PAGE_ITEMS)]
Kind = Annotated[model.Kind, Lower]
Certainty = Annotated[model.Certainty, Lower]
Priority = Annotated[model.Priority, _cased(str.upper)]
