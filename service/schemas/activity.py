"""Requests and replies for the activity log, and for a person's marks on what it shows."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from treering.service.base import limits
from treering.service.schemas.common import InProject, Read, Reply
from treering.service.schemas.fields import AnyText, Lower, Name, PageSize, Since, Until

Verdict = Literal["wrong", "noisy", "useful"]
Occasion = Literal["start", "resume", "compact", "prompt", "edit"]


class ActivityQuery(Read):
    """Asks what the caller's own sessions were shown, and what they taught."""

    session: Name | None = None
    """Its id, or the start of it."""
    since: Since | None = None
    until: Until | None = None
    limit: PageSize = 5
    """How many sessions, from the latest."""
    prompts: Annotated[int, Field(ge=0, le=limits.LOGGED_PROMPTS)] = limits.LOGGED_PROMPTS
    """How many of each session's last prompts."""


class NewMark(InProject):
    """A person's verdict on an item. It replaces their earlier one."""

    mark: Annotated[Verdict, Lower]
    prompt: AnyText | None = None
    """What it is noisy or useful for. By default, the last prompt for which it was shown."""


class ActivityItem(Reply):
    """A memory, an event or a commit as it is now, with the caller's mark on it."""

    id: str
    project: str
    text: str
    """Its start."""
    kind: str
    """`rule` for P0, `turn`, `commit`, `event`, or else the memory's kind."""
    current: bool
    mark: Verdict | None


class ShownItem(ActivityItem):
    """An item that was added to an agent's context."""

    section: str
    tokens: int
    why: str


class PromptActivity(Reply):
    """What was added to an agent's context on one occasion."""

    at: datetime
    occasion: Occasion
    prompt: str
    """Its start, or the path that was edited. Empty at a session's opening, and once it is forgotten."""
    tokens: int
    """Of all that was added."""
    items: list[ShownItem]
    also: list[str]
    """What came beside the items, such as the hand-off."""
    why_nothing: str = ""


class TaughtItem(ActivityItem):
    """A memory that came of a session."""

    at: datetime
    change: Literal["learnt", "replaced", "contested", "proposed"]
    others: list[ActivityItem]
    """What it replaced, or what may have changed because of it."""
    by_tool: bool
    """It was not captured, but stored with `remember` or `supersede` while the session ran."""


class SessionActivity(Reply):
    """One session's prompts and what it taught, each oldest first."""

    session: str
    project: str
    agent: str | None
    last_at: datetime
    prompts: list[PromptActivity]
    earlier_prompts: int
    """How many more the log holds."""
    tokens: int
    """Over all of them."""
    taught: list[TaughtItem]


class Activity(Reply):
    """The caller's sessions, the latest first."""

    sessions: list[SessionActivity]
    more: bool
    """Whether there are earlier ones."""


class MarkedItem(ActivityItem):
    """An item whose mark was set or cleared."""

    at: datetime
    prompts: list[str]
    """For which it is noisy or useful."""
    restored: list[ActivityItem]
    """What it had replaced, and holds again because it was undone."""
    replaces: list[ActivityItem]
    """What it has replaced, which `undo` would restore."""


class MarkList(Reply):
    """The caller's marks, the latest first."""

    marks: list[MarkedItem]
