"""Requests and replies for events."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from treering.graph.model import Status
from treering.service.base import limits
from treering.service.schemas.briefs import Challenge, DeferralView, EventBrief, StaleBasis
from treering.service.schemas.common import Batch, InProject, Page, Reply, Request
from treering.service.schemas.fields import (
    Certainty,
    Lower,
    Many,
    Name,
    Names,
    Prose,
    Since,
    Text,
    Texts,
    Time,
    Title,
    Titles,
    Until,
    Urgency,
)
from treering.service.text.future_times import parse_future

_State = Literal["todo", "doing", "done", "abandoned", "blocked", "ready", "open", "deferred"]


class Part(Request):
    """The fields of a new event, apart from its place."""

    title: Title
    description: Prose = ""
    acceptance: Texts = []
    depends_on: Titles = []
    priority: Urgency = 2
    """0 is the most urgent, 4 the least."""
    tags: Names = []
    ref: Name | None = None
    created_at: Time | None = None


class NewEvent(Part):
    """An event to be created."""

    project: Name
    parent: Title | None = None


class Proposal(NewEvent):
    """An event to be created unless it repeats one."""

    force: bool = False
    """Create it even if it repeats an open or abandoned event."""


class EventBatch(Batch):
    """Events to be created in order, all or none."""

    events: Annotated[list[Proposal], Field(max_length=limits.LIST_ITEMS)]
    """An event may name an earlier one by its title."""


class EventEdit(InProject):
    """Only the fields that are sent change. A null `parent` or `ref` removes it."""

    title: Title | None = None
    description: Prose | None = None
    acceptance: Texts | None = None
    parent: Title | None = None
    depends_on: Titles | None = None
    priority: Urgency | None = None
    tags: Names | None = None
    ref: Name | None = None


class Claim(InProject):
    """Takes an event for an agent."""

    agent: Name


class Rejection(Request):
    option: Text
    reason: Prose = ""


class Report(InProject):
    """The base of the requests that finish or defer an event."""

    agent: Name | None = None
    """If another agent holds the event, the report is refused."""


class Completion(Report):
    """Finishes an event with its outcome."""

    outcome: Text
    """What was chosen, and why."""
    constraints: Texts = []
    rejected: Annotated[list[Text | Rejection], Field(max_length=limits.LIST_ITEMS), Many] = []
    certainty: Certainty = "inferred"


class Abandonment(Report):
    """Gives an event up."""

    reason: Text


class Reopening(InProject):
    """Makes an event to do again."""

    reason: Prose = ""
    agent: Name | None = None


class Postponement(Report):
    """Defers an event and its parts."""

    until: Annotated[Time, BeforeValidator(lambda value: parse_future(value))] | None = None
    """A time, a day, `tomorrow` or a span such as `3d`. Without it, the event waits until it is reopened."""
    reason: Prose = ""


class Split(InProject):
    """Divides an event into parts."""

    into: Annotated[
        list[Annotated[Part, BeforeValidator(lambda part: {"title": part} if isinstance(part, str) else part)]],
        Field(min_length=1, max_length=limits.LIST_ITEMS),
    ]
    """Titles, or whole parts. A part may depend on an earlier one by its title."""


class EventQuery(Page):
    """Asks for a page of events."""

    status: Annotated[_State, Lower] | None = None
    since: Since | None = None
    """Only those added or finished from this time on. It may be a span back from now, such as `3d`."""
    until: Until | None = None


class EventView(Reply):
    """An event with its edges and its results."""

    id: str
    project: str
    title: str
    description: str
    acceptance: list[str]
    priority: int
    status: Status
    blocked: bool
    ready: bool
    """To do, not blocked, without open parts, not deferred, and not waiting for a person."""
    deferred: DeferralView | None = None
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
    """A page of events."""

    events: list[EventView]
    total: int
    next_cursor: str | None = None
