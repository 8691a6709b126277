"""Replies whose models the service keeps beside its engines, where a client cannot import them."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from treering.graph.model import QuestionKind, Stage
from treering.service.replies import Challenge, EventBrief, EventView, MemoryBrief, Reply


class Leaf(Reply):
    id: str
    essence: str
    confidence: float
    days_left: int | None


class Garden(Reply):
    stages: dict[Stage, int]
    falling: list[Leaf]
    falling_total: int
    soil: list[Leaf]


class Pair(Reply):
    older: MemoryBrief
    newer: MemoryBrief


class Promotion(Reply):
    memories: list[MemoryBrief]


class Review(Reply):
    conflicts: list[Pair]
    conflicts_total: int
    promotions: list[Promotion]


class CaptureReport(Reply):
    session: str
    project: str
    queued: bool
    turns: int
    created: list[str]
    updated: list[str]
    warnings: list[str]


class Handoff(Reply):
    text: str
    tokens: int
    project: str | None
    session: str | None
    line: str | None


class Context(Reply):
    messages: list[dict[str, Any]]
    tokens: int
    budget: int
    prefix: int
    dropped: int
    handles: list[str]
    warnings: list[str]


class Lease(Reply):
    event: EventView
    lease: str
    expires_at: datetime


class Verdict(Reply):
    event: EventView
    accepted: bool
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


class Answered(EventView):
    memory: str
    verdict: Literal["uphold", "supersede"] | None
    released: list[str]


class Running(Reply):
    event: EventBrief
    agent: str | None
    since: datetime
    activity: str
    attempt: int


class Reported(Reply):
    event: EventBrief
    result: str
    text: str
    at: datetime


class Runs(Reply):
    running: list[Running]
    recent: list[Reported]


class Watch(Reply):
    project: str
    path: str
    files: int
    problem: str
