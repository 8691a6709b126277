"""The typed client's keyword arguments: the fields of memories and events, and the filters."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict

from treering.graph.model import Certainty, Kind, Priority, Status

Scope = Literal["project", "global", "all"]
EventState = Status | Literal["blocked", "ready", "open", "deferred"]


class MemoryReach(TypedDict, total=False):
    """Where a memory holds, and whose it is. A new version keeps these."""

    paths: Sequence[str]
    branch: str
    personal: bool


class MemoryTraits(TypedDict, total=False):
    """A memory's labels."""

    kind: Kind
    certainty: Certainty
    priority: Priority
    tags: Sequence[str]


class MemoryChanges(MemoryTraits, MemoryReach, total=False):
    """The fields of a memory that can be edited in place."""


class VersionFields(MemoryTraits, total=False):
    """The fields of a memory that supersedes another."""

    author: str
    created_at: datetime | str
    ref: str
    branch: str


class MemoryFields(VersionFields, MemoryReach, total=False):
    """The optional fields of a new memory."""

    project: str
    source: str
    thread: str
    about: Sequence[str]
    links: Sequence[str]
    files: Sequence[str]
    root: str
    heading: str


class MemoryDraft(MemoryFields):
    """One new memory in a batch."""

    text: str


class Period(TypedDict, total=False):
    """A stretch of time. Each end is a time, a day in this machine's zone, `today`, or a span such as `3d`."""

    since: datetime | str
    until: datetime | str


class MemoryFilters(Period, total=False):
    """The conditions that a search or a list can put on memories."""

    kind: Kind
    certainty: Certainty
    priority: Priority
    tag: str
    author: str
    thread: str
    superseded: bool
    personal: bool


class EventFields(TypedDict, total=False):
    """The optional fields of a new event."""

    description: str
    acceptance: Sequence[str]
    depends_on: Sequence[str]
    priority: int
    tags: Sequence[str]
    ref: str | None


class PartDraft(EventFields):
    """One part of an event that is being split."""

    title: str


class EventChanges(EventFields, total=False):
    """The fields of an event that can be edited."""

    title: str
    parent: str | None


class EventDraft(PartDraft, total=False):
    """One new event in a batch."""

    project: str
    parent: str
    created_at: datetime | str
    force: bool


class ContextOptions(TypedDict, total=False):
    """The options of `Client.context`."""

    project: str
    budget: int
    session: str
    capture: bool
    agent: str
    line: str
    folder: str
    peek: bool


class RejectedOption(TypedDict):
    """An option that was considered for an event, and why it was not chosen."""

    option: str
    reason: str
