"""Replies of single features. The service and the client both import them, so no engine is imported here."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from treering.graph.model import QuestionKind, Stage
from treering.service.replies import Challenge, EventBrief, EventView, MemoryBrief, Reply


class Leaf(Reply):
    id: str
    essence: str
    confidence: float
    days_left: int | None
    """Days of use until it is archived; null if it already is."""


class Garden(Reply):
    stages: dict[Stage, int]
    falling: list[Leaf]
    """The soonest first."""
    falling_total: int
    soil: list[Leaf]
    """The newest first."""


class Pair(Reply):
    older: MemoryBrief
    newer: MemoryBrief


class Promotion(Reply):
    memories: list[MemoryBrief]
    """One lesson, as several projects learnt it."""


class Review(Reply):
    conflicts: list[Pair]
    conflicts_total: int
    promotions: list[Promotion]


class CaptureReport(Reply):
    session: str
    project: str
    queued: bool = False
    turns: int = 0
    """Those that were new or had grown."""
    created: list[str] = Field(default_factory=list)
    updated: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)


class Handoff(Reply):
    text: str = ""
    """Markdown; empty if no session has been captured."""
    tokens: int = 0
    project: str | None = None
    session: str | None = None
    line: str | None = None


class Context(Reply):
    messages: list[dict[str, Any]]
    """To send in place of the history, in the same shape."""
    tokens: int
    budget: int
    prefix: int
    """How many of the first messages are the system's, the rules and the baton."""
    dropped: int
    """How many messages of the history are not sent."""
    handles: list[str]
    """Of the texts that were compressed, for `treering compress --show`."""
    warnings: list[str]


class Lease(Reply):
    event: EventView
    lease: str
    expires_at: datetime


class Verdict(Reply):
    event: EventView
    accepted: bool
    """False if it counted as a failed attempt."""
    reason: str
    created: list[str]


class Asked(Reply):
    event: EventBrief
    project: str
    kind: QuestionKind
    question: str
    asked_at: datetime
    challenge: Challenge | None
    held: list[EventBrief]
    """The other open events that wait for this review."""


class Answered(EventView):
    memory: str
    """The confirmed memory that holds the answer."""
    verdict: Literal["uphold", "supersede"] | None
    released: list[str]
    """The events that no longer wait for a person."""


class Running(Reply):
    event: EventBrief
    agent: str | None
    since: datetime
    activity: str
    attempt: int


class Reported(Reply):
    event: EventBrief
    result: str
    """A kind of feedback, or `refused`."""
    text: str
    at: datetime


class Runs(Reply):
    running: list[Running]
    recent: list[Reported]
    """Since the service started, newest first."""


class WatchView(Reply):
    project: str
    path: str
    files: int
    problem: str
