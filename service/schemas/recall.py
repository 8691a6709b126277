"""Requests and replies for recall, search and the next event."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from treering.graph.model import Kind
from treering.service.base import limits
from treering.service.schemas.briefs import EventBrief, Replaced
from treering.service.schemas.common import Read, Reply, comma_separated
from treering.service.schemas.events import EventView
from treering.service.schemas.fields import (
    Budget,
    LocalPath,
    Lower,
    Name,
    PageSize,
    ProjectPath,
    Question,
    Title,
    Until,
)
from treering.service.schemas.memories import MemoryFilter

Scope = Annotated[Literal["project", "global", "all"], Lower]
RankingStage = Literal["keyword", "vector", "structure", "graph", "supersede", "diversity", "gate"]


class PlacedRead(Read):
    """A read by someone who may say where they work. What is limited to another place is then left out."""

    folder: ProjectPath | None = None
    """The working folder, from the project's root."""
    branch: Name | None = None
    """The branch that is checked out."""
    checkout: LocalPath | None = None
    """The top of the working tree, as an absolute path on the service's machine. Its shared memory is read first."""
    superproject: Name | None = None
    """In a git submodule, the project of the repository around it, whose rules hold too."""


class ScopedRead(PlacedRead):
    """The base of recall and search."""

    scope: Scope = "project"
    """`project` is the project and `global`; `all` is every project."""
    peek: bool = False
    """Read without reinforcing."""
    without: Annotated[list[RankingStage], Field(max_length=limits.LIST_ITEMS), BeforeValidator(comma_separated)] = []
    """Stages to switch off, to measure what each one gives."""


class SearchQuery(ScopedRead, MemoryFilter):
    """Asks for the nearest memories and events."""

    q: Question
    limit: PageSize = 10
    type: Annotated[Literal["memory", "event"], Lower] | None = None
    superseded: bool = False
    """Return superseded memories as they are, in place of their newest versions."""


class RecallQuery(ScopedRead):
    """Asks what must be known for a task."""

    task: Question
    """An event's id or title, or free text. It may be left out if `file` is given."""
    as_of: Until | None = None
    """What was known then. A day means its end."""
    file: Title | None = None
    """What is known of this file or folder comes first."""
    root: Title | None = None
    """The folder in which named files are checked, if it is not the project's usual one."""
    budget: Budget = limits.DEFAULT_BUDGET
    format: Annotated[Literal["json", "markdown"], Lower] = "json"
    other_lessons: bool = False
    """Also give the lessons of other projects that clearly apply, as hooks and MCP do."""
    explain: bool = False
    """Also list what was left out, and why."""

    @model_validator(mode="before")
    @classmethod
    def _file_as_task(cls, query: object) -> object:
        asks_for_file = isinstance(query, dict) and query.get("file") and not query.get("task")
        return query | {"task": query["file"]} if isinstance(query, dict) and asks_for_file else query


class NextQuery(PlacedRead):
    """Asks for the next event to work on."""

    budget: Budget = limits.DEFAULT_BUDGET
    peek: bool = False


Cause = Literal["budget", "repeat", "superseded", "archived", "irrelevant"]
Section = Literal["rules", "task", "decisions", "rejected", "related"]


class Hit(Reply):
    """One result of a search."""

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
    paths: list[str] = []
    """If there are any, it holds only there."""
    branch: str | None = None
    """It holds only on this branch."""
    personal: bool = False
    weak: bool = False
    """Among the nearest, but too far to be put in a pack."""


class SearchResult(Reply):
    """The hits of a search, best first."""

    hits: list[Hit]
    warnings: list[str] = []


class PackItem(Reply):
    """One line of a pack."""

    id: str
    section: Section
    text: str
    """What the pack shows of it."""
    ref: str | None
    why: str
    detail: Literal["full", "gist", "title"]
    contested: bool = False
    """It may have been reversed, or may reverse another. `review` settles that."""
    project: str = ""
    reason: str = ""
    """With `explain`: `why` in words, without the scores."""


class LikelyFile(Reply):
    """A file in HEAD that the task probably touches."""

    path: str
    why: str


class LeftOut(Reply):
    """Something that nearly came into a pack."""

    id: str
    text: str
    ref: str | None
    cause: Cause
    why: str
    project: str = ""
    title: str = ""
    """Its title, heading or subject, or else the title of the event that produced it."""
    reason: str = ""
    """`why` in words, without the scores."""


class Pack(Reply):
    """What must be known for a task, as Markdown and as items."""

    text: str
    tokens: int
    budget: int
    event: str | None
    items: list[PackItem]
    goal: str = ""
    """The project's goal, as far as the text shows it."""
    omitted: dict[Section, int]
    """How many items of each section found no room."""
    files: list[LikelyFile] = []
    """Best first, up to ten. The text shows the likeliest of them."""
    left_out: list[LeftOut] = []
    """With `explain`: the nearest misses."""
    warnings: list[str] = []


class Alternative(EventBrief):
    """Another event that is ready."""

    unblocks: int
    """How many open events wait for it, directly or not."""


class Next(Reply):
    """The event to work on next, with its pack."""

    event: EventView | None
    unblocks: int = 0
    pack: Pack | None
    alternatives: list[Alternative]
    note: str = ""
    """Why nothing is ready, or whose order was used if an LLM ranks."""
