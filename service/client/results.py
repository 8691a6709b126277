"""Replies whose models the service keeps beside its engines, where a client cannot import them."""

from __future__ import annotations

from typing import Any

from treering.graph.model import Stage
from treering.service.replies import MemoryBrief, Reply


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
