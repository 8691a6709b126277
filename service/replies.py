"""What the service gives."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from treering.graph.model import Certainty, Kind, Priority, Role, Stage, Status

Cause = Literal["budget", "repeat", "superseded", "archived", "irrelevant"]
Section = Literal["rules", "task", "decisions", "rejected", "related"]


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Problem(Reply):
    """An error, as RFC 9457 problem+json. Some add `path` (a cycle), `holder` (a claim) or `candidates`."""

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The cause, then the fix."""
    cause: str
    fix: str


class Health(Reply):
    status: Literal["starting", "ok", "degraded"]
    version: str
    detail: str = ""
    """What it is doing while it starts, or what is wrong."""


class ServiceStatus(Health):
    pid: int
    home: str
    model: str
    projects: int
    events: int
    memories: int
    unindexed: int
    """Passages that still wait for their vectors."""
    notices: list[str]
    """Repairs made at this start."""
    backend: str = ""
    """`Kùzu and LanceDB`, or `PostgreSQL` with its host and database."""


class ProjectView(Reply):
    name: str
    goal: str
    events: int
    memories: int


class ProjectList(Reply):
    projects: list[ProjectView]


class Resolved(Reply):
    id: str
    type: Literal["event", "memory"]


class EventBrief(Reply):
    id: str
    title: str
    status: Status
    blocked: bool
    ref: str | None
    needs_person: bool = False
    """It has a question, or is held for the review of a decision."""


class MemoryBrief(Reply):
    id: str
    project: str
    text: str
    created_at: datetime


class Replaced(Reply):
    """A memory that a newer one superseded."""

    id: str
    text: str
    reason: str
    at: datetime | None


class StaleBasis(Reply):
    """A decision that an event was built on, and that has since been superseded."""

    id: str
    text: str
    superseded_by: str | None
    reason: str


class Challenge(Reply):
    """A decision that an executor found not to hold, and that waits for a person's review."""

    decision: str
    text: str
    reason: str
    event: str
    """The event with the question."""


class MemoryView(Reply):
    id: str
    project: str
    text: str
    heading: str
    kind: Kind
    certainty: Certainty
    priority: Priority
    confidence: float
    stage: Stage
    tags: list[str]
    author: str | None
    source: str | None
    created_at: datetime
    thread: str | None
    ref: str | None
    files: list[str]
    stale_files: dict[str, Literal["changed", "gone"]]
    """Those of its files that are no longer as they were."""
    about: list[str]
    links: list[str]
    """What it links to, by `links` or in its text."""
    unresolved_links: list[str]
    backlinks: list[str]
    related: list[str]
    """Linked automatically."""
    conflicts: list[MemoryBrief]
    """Memories that it seems to contradict: candidates to supersede."""
    duplicate: bool = False
    """In the reply to a write: it was there already, and has been reinforced."""
    event: str | None
    """The event that produced it."""
    role: Role | None
    current: bool
    """False once it is superseded, or its event is reopened."""
    superseded_by: str | None
    """The next version. `GET /history/{id}` has them all."""
    supersedes: list[Replaced]
    built_on_it: list[EventBrief] = []
    """Events built on this memory if it is superseded, or on the ones it replaced. Not filled in lists."""
    challenge: Challenge | None = None
    indexed: bool = True
    """False while it is stored and found by keyword, but has no vector yet."""
    forgotten: bool = False
    warnings: list[str] = []


class MemoryList(Reply):
    memories: list[MemoryView]
    total: int
    next_cursor: str | None = None


class EventView(Reply):
    id: str
    project: str
    title: str
    description: str
    acceptance: list[str]
    priority: int
    status: Status
    blocked: bool
    ready: bool
    """To do, not blocked, without open parts, and not waiting for a person."""
    needs_person: bool = False
    """It has a question, or is held for the review of a decision."""
    question: str | None = None
    held_for: Challenge | None = None
    """The challenged decision that it rests on."""
    challenged: list[Challenge] = []
    """Those of its own decisions that are under review."""
    attempts: int = 0
    """Those that have failed since a person last stepped in."""
    failure: str | None = None
    """Why the last attempt failed."""
    answers: list[str] = []
    duplicate: bool = False
    """In the reply to a write: it was there already."""
    agent: str | None
    ref: str | None
    tags: list[str]
    created_at: datetime
    finished_at: datetime | None
    parent: str | None
    parts: list[str]
    depends_on: list[str]
    blocked_by: list[str]
    """Its unfinished dependencies, and those of its parents."""
    dependants: list[str]
    outcome_id: str | None
    """The newest version of its outcome."""
    outcome: str | None
    reason: str | None
    """Why it was abandoned."""
    constraints: list[str]
    rejected: list[str]
    built_on_superseded: list[StaleBasis] = []
    """Not filled in lists."""
    built_on_it: list[EventBrief] = []
    """Events built on a decision of this one that has been superseded. Not filled in lists."""
    backlinks: list[str] = []
    """Memories that link to it. Not filled in lists."""
    related_events: list[EventBrief] = []
    """The title and status of each event that the other fields name. Not filled in lists."""
    warnings: list[str] = []


class EventList(Reply):
    events: list[EventView]
    total: int
    next_cursor: str | None = None


class Change(Reply):
    at: datetime
    action: str
    author: str | None
    details: list[dict[str, Any]]
    """The journal's operations on this event or memory."""


class History(Reply):
    id: str
    versions: list[MemoryView]
    """A memory's supersede chain, or all that an event produced; oldest first."""
    changes: list[Change]


class Hit(Reply):
    id: str
    type: Literal["memory", "event"]
    text: str
    score: float
    project: str
    ref: str | None
    title: str | None
    """The event's title, for an event or what it produced."""
    kind: Kind | None
    created_at: datetime
    superseded_by: str | None = None
    replaces: list[Replaced] = []
    why: str
    archived: bool = False
    """Then `text` is its essence, and `restore` brings it back whole."""
    weak: bool = False
    """Among the nearest, but too far to be put in a pack."""


class SearchResult(Reply):
    hits: list[Hit]
    warnings: list[str] = []


class PackItem(Reply):
    id: str
    section: Section
    text: str
    """What the pack shows of it."""
    ref: str | None
    why: str
    detail: Literal["full", "gist", "title"]


class LeftOut(Reply):
    id: str
    text: str
    ref: str | None
    cause: Cause
    why: str


class Pack(Reply):
    text: str
    tokens: int
    budget: int
    event: str | None
    items: list[PackItem]
    omitted: dict[Section, int]
    """How many items of each section found no room."""
    left_out: list[LeftOut] = []
    """With `explain`: the nearest misses."""
    warnings: list[str] = []


class Alternative(EventBrief):
    unblocks: int
    """How many open events wait for it, directly or not."""


class Next(Reply):
    event: EventView | None
    unblocks: int = 0
    pack: Pack | None
    alternatives: list[Alternative]
    note: str = ""
    """Why nothing is ready, or whose order was used if an LLM ranks."""


class ImportProblem(Reply):
    file: str
    line: int | None
    message: str


class ImportReport(Reply):
    format: str
    project: str
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: int = 0
    """Records that the source marks as deleted, or that are not of a kind to import."""
    edges: int = 0
    problems: list[ImportProblem] = []
    warnings: list[str] = []
