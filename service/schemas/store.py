"""Requests and replies for the service's state, projects and history."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Name, Prose, Title
from treering.service.schemas.memories import MemoryView


class ProjectChange(Request):
    """Creates a project, or changes it."""

    name: Name
    goal: Prose | None = None
    root: Title | None = None
    """Its folder on this machine."""


class Health(Reply):
    """Whether the service can answer."""

    status: Literal["starting", "ok", "degraded"]
    version: str
    detail: str = ""
    """What it is doing while it starts, or what is wrong."""
    answering: bool = False
    """It takes requests. It does so while it is still `starting` if the model is being downloaded or converted."""


class DistillerStatus(Reply):
    """The LLM that distils sessions in the background, and how much of its daily cap it has used."""

    llm: str
    model: str = ""
    calls_today: int = 0
    """The day is counted in UTC."""
    daily_calls: int = 0
    waiting: int = 0
    """Turns that are stored, and that the LLM has yet to read."""
    problem: str = ""
    """Why the latest call failed, if it did."""


class ServiceStatus(Health):
    """The service's process, model and counts."""

    pid: int
    home: str
    model: str
    projects: int
    events: int
    memories: int
    unindexed: int
    """Passages that still wait for their vectors."""
    unindexed_commits: int = 0
    """How many of those are commits', which are found by keyword meanwhile."""
    notices: list[str]
    """Repairs made at this start."""
    backend: str = ""
    """`Kùzu and LanceDB`, or `PostgreSQL` with its host and database."""
    distiller: DistillerStatus | None = None
    """Null if there is no LLM, and for a caller with a token."""


class ProjectView(Reply):
    """A project with its counts."""

    name: str
    goal: str
    events: int
    memories: int
    former_names: list[str] = []
    """Each of them still means this project."""


class ProjectList(Reply):
    """Every project that the caller may read."""

    projects: list[ProjectView]


class Resolved(Reply):
    """The event or memory that a name means."""

    id: str
    type: Literal["event", "memory"]


class Change(Reply):
    """One write to an event or a memory."""

    at: datetime
    action: str
    author: str | None
    details: list[dict[str, Any]]
    """The journal's operations on this event or memory."""


class History(Reply):
    """How an event or a memory came to be as it is."""

    id: str
    versions: list[MemoryView]
    """A memory's supersede chain, or all that an event produced; oldest first."""
    changes: list[Change]


class Ready(Reply):
    """Whether a load balancer should send requests here. Anyone may ask, so it tells nothing of the store."""

    status: Literal["ready", "starting", "draining", "no database"]
