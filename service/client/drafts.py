"""What the typed client takes: the fields of memories and events, and the filters."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict

from treering.graph.model import Certainty, Kind, Priority, Status

Scope = Literal["project", "global", "all"]
EventState = Status | Literal["blocked", "ready", "open"]


class MemoryTraits(TypedDict, total=False):
    kind: Kind
    certainty: Certainty
    priority: Priority
    tags: Sequence[str]


class VersionFields(MemoryTraits, total=False):
    author: str
    created_at: datetime | str
    ref: str


class MemoryFields(VersionFields, total=False):
    project: str
    source: str
    thread: str
    about: Sequence[str]
    links: Sequence[str]
    files: Sequence[str]
    root: str
    heading: str


class MemoryDraft(MemoryFields):
    text: str


class MemoryFilters(TypedDict, total=False):
    kind: Kind
    certainty: Certainty
    priority: Priority
    tag: str
    author: str
    thread: str
    since: datetime | str
    until: datetime | str
    superseded: bool


class EventFields(TypedDict, total=False):
    description: str
    acceptance: Sequence[str]
    depends_on: Sequence[str]
    priority: int
    tags: Sequence[str]
    ref: str | None


class PartDraft(EventFields):
    title: str


class EventChanges(EventFields, total=False):
    title: str
    parent: str | None


class EventDraft(PartDraft, total=False):
    project: str
    parent: str
    created_at: datetime | str
    force: bool


class ContextOptions(TypedDict, total=False):
    project: str
    budget: int
    session: str
    capture: bool
    agent: str
    line: str
    peek: bool


class RejectedOption(TypedDict):
    option: str
    reason: str
