"""Short forms of events and memories, which other replies embed."""

from __future__ import annotations

from datetime import datetime

from treering.graph.model import Priority, Status
from treering.service.schemas.common import Reply


class DeferralView(Reply):
    """Why an event that is to do is not offered at present."""

    event: str
    """The event that was deferred: this one, or one that it is part of."""
    until: datetime | None
    reason: str


class EventBrief(Reply):
    """An event's title and status."""

    id: str
    title: str
    status: Status
    blocked: bool
    ref: str | None
    needs_person: bool = False
    """It has a question, or is held for the review of a decision."""
    deferred: DeferralView | None = None


class MemoryBrief(Reply):
    """A memory's text and date."""

    id: str
    project: str
    text: str
    created_at: datetime
    heading: str = ""
    priority: Priority = "P1"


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
