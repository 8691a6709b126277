"""Projects, events and memories as they arrive from a file: every field is checked and cleaned."""

from __future__ import annotations

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, ValidationError
from pydantic_core import from_json

from treering.errors import InvalidInput, TreeringError
from treering.graph.model import QuestionKind, Role, Status
from treering.service import limits
from treering.service.fields import (
    Certainty,
    Kind,
    Name,
    Names,
    Priority,
    Prose,
    Text,
    Texts,
    Time,
    Title,
    Titles,
    Urgency,
    clean,
    describe,
)
from treering.service.requests import Request

EventId = Annotated[str, StringConstraints(pattern=r"^e[0-9]{12}$")]
MemoryId = Annotated[str, StringConstraints(pattern=r"^m[0-9]{12}$")]
NodeId = Annotated[str, StringConstraints(pattern=r"^[em][0-9]{12}$")]
_Digest = Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z]{0,64}$")]
_Digests = Annotated[dict[Title, _Digest], Field(max_length=limits.LIST_ITEMS)]
_Line = Literal[""] | Title

# These fields of an event make sense only together, so a merge takes them all from one side.
PROGRESS = ("status", "agent", "finished_at", "result_id", "reopened_because")


class ProjectFields(Request):
    created_at: Time | None = None
    goal: Prose = ""
    root: _Line = ""
    active_on: date | None = None


class _NodeFields(Request):
    project: Name | None = None
    created_at: Time | None = None
    ref: Name | None = None
    tags: Names = Field(default_factory=list)
    forgotten: bool = False


class _Question(Request):
    kind: QuestionKind
    text: Text
    at: Time
    decision: MemoryId | None = None


class EventFields(_NodeFields):
    title: _Line = ""
    description: Prose = ""
    acceptance: Texts = Field(default_factory=list)
    priority: Urgency = 2
    status: Status = "todo"
    agent: Name | None = None
    finished_at: Time | None = None
    result_id: MemoryId | None = None
    split: bool = False
    reopened_because: Prose = ""
    # Only the store that gave a lease can end it, so none comes from a file.
    lease: Literal[""] = ""
    lease_seconds: Literal[0] = 0
    attempts: Annotated[int, Field(ge=0)] = 0
    failure: Prose = ""
    question: _Question | None = None
    imported: _Digests | None = None


class MemoryFields(_NodeFields):
    text: Prose = ""
    heading: _Line = ""
    kind: Kind = "note"
    certainty: Certainty = "inferred"
    priority: Priority = "P1"
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.7
    author: Name | None = None
    source: Title | None = None
    thread: Name | None = None
    files: Titles = Field(default_factory=list)
    file_hashes: _Digests | None = None
    event: EventId | None = None
    role: Role | None = None
    retracted: bool = False
    archived: bool = False
    stored_at: Time | None = None
    used_at: Time | None = None
    hit_at: Time | None = None


FIELDS: dict[str, type[Request]] = {"project": ProjectFields, "event": EventFields, "memory": MemoryFields}


def parse(text: str) -> dict[str, Any]:
    try:
        value = from_json(text.strip("\ufeff \t\r\n").encode(), allow_inf_nan=False)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise InvalidInput("It is not a whole JSON object.")
    return value


def fault(error: ValidationError | TreeringError) -> str:
    """The message may quote the input, so it is cleaned too."""
    return clean(describe(error.errors()) if isinstance(error, ValidationError) else error.cause)
