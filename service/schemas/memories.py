"""Requests and replies for memories."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from treering.graph import commits
from treering.graph.model import Role, Stage
from treering.service.base import limits
from treering.service.schemas.briefs import Challenge, EventBrief, MemoryBrief, Replaced
from treering.service.schemas.common import Batch, InProject, Page, Read, Reply, Request
from treering.service.schemas.fields import (
    Certainty,
    Kind,
    Lower,
    Name,
    Names,
    Paths,
    Priority,
    Since,
    Text,
    Time,
    Title,
    Titles,
    Until,
)


def _not_reserved(source: str) -> str:
    if source == commits.SOURCE:
        raise ValueError("that source marks the commits which `treering import --history` stores; choose another")
    return source


def _branch_name(name: str) -> str:
    if name in (".", "HEAD") or " " in name:
        raise ValueError(f"{name[:80]!r} is no branch's name; give it as `git branch` prints it")
    return name.removeprefix("refs/heads/")


BranchName = Annotated[Name, AfterValidator(_branch_name)]


class NewMemory(Request):
    """A memory to be stored."""

    text: Text
    """What stands in `<private>` tags is left out."""
    project: Name
    """Created if it is new. `global` holds knowledge for all projects."""
    kind: Kind = "note"
    certainty: Certainty = "inferred"
    priority: Priority = "P1"
    """P0 makes it a rule, shown first in every pack."""
    tags: Names = []
    author: Name | None = None
    source: Annotated[Name, AfterValidator(_not_reserved)] | None = None
    created_at: Time | None = None
    thread: Name | None = None
    """Memories with one thread follow each other in the order written."""
    ref: Name | None = None
    """The caller's own key."""
    about: Titles = []
    """The events that it concerns."""
    links: Names = []
    """Memories that should be recalled with it."""
    files: Titles = []
    """The files that it concerns. Their content is noted, and a pack says when it has changed."""
    root: Title | None = None
    """The project's folder, to which `files` are relative. It is remembered."""
    heading: Title | None = None
    """A title, by which `[[links]]` find it."""
    paths: Paths = []
    """Limits it to these folders, files or globs, which start at the project's root."""
    branch: BranchName | None = None
    """Limits it to this branch, until that is merged."""
    personal: bool | None = None
    """Whether it stays with its author. Unless this says otherwise, a preference does and the rest is shared."""


class MemoryBatch(Batch):
    """Memories to be stored in order, all or none."""

    memories: Annotated[list[NewMemory], Field(max_length=limits.BATCH_MEMORIES)]


class MemoryEdit(InProject):
    """Changes what is known of a memory. Its text changes only by superseding it."""

    kind: Kind | None = None
    certainty: Certainty | None = None
    priority: Priority | None = None
    tags: Names | None = None
    paths: Paths | None = None
    """An empty list lifts the limit."""
    branch: BranchName | Literal[""] | None = None
    """An empty name lifts the limit."""
    personal: bool | None = None


class Supersession(InProject):
    """Replaces a memory with a new text, or with another memory."""

    reason: Text
    text: Text | None = None
    by: Name | None = None
    """An existing memory that takes its place."""
    carry: Names = []
    """The constraints and rejections of the old decision that still hold, by id, or `all`. The others end with it."""
    branch: BranchName | None = None
    """The new text holds only on this branch. The old one stays current until that is merged."""
    kind: Kind | None = None
    certainty: Certainty | None = None
    priority: Priority | None = None
    tags: Names | None = None
    author: Name | None = None
    created_at: Time | None = None
    ref: Name | None = None

    @model_validator(mode="after")
    def _one_successor(self) -> Self:
        if (self.text is None) == (self.by is None):
            raise ValueError("give either `text` (the new version) or `by` (an existing memory), and not both")
        if self.by and self.branch:
            raise ValueError("`branch` goes with `text`, since an existing memory has its own")
        return self


class MemoryFilter(Read):
    """The values that a memory must have."""

    kind: Kind | None = None
    certainty: Certainty | None = None
    priority: Priority | None = None
    tag: Name | None = None
    author: Name | None = None
    thread: Name | None = None
    since: Since | None = None
    """A time, a day, `today`, `yesterday`, or a span back from now such as `3d`. Without an offset it is in UTC."""
    until: Until | None = None
    personal: bool | None = None


class MemoryQuery(Page, MemoryFilter):
    """Asks for a page of memories."""

    stage: Annotated[Stage, Lower] | None = None
    superseded: bool = True
    """Whether superseded memories are listed too."""


class MemoryView(Reply):
    """A memory with its standing and its edges."""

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
    paths: list[str] = []
    """If there are any, it holds only there."""
    branch: str | None = None
    """It holds only on this branch."""
    personal: bool = False
    """It stays with its author."""
    owner: str | None = None
    """The name of the token whose personal memory, or whose branch, it is."""
    shared_by: str | None = None
    """Who committed it, if it came from the repository's `.treering/`."""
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
    """A page of memories."""

    memories: list[MemoryView]
    total: int
    next_cursor: str | None = None
