"""Requests and replies for renaming, merging and deleting projects."""

from __future__ import annotations

from pydantic import Field

from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Name


class ProjectDeletion(Request):
    """Names a project to delete."""

    name: Name
    confirm: bool = False
    """Without it, the reply is a preview and nothing changes."""


class ProjectMove(ProjectDeletion):
    """Names a project, and the name or the project that it is to become."""

    to: Name


class ProjectReport(Reply):
    """What a rename, a merge or a deletion takes with it."""

    name: str
    to: str | None = None
    events: int
    memories: int
    personal: int
    """How many of the memories are personal, anybody's turns included."""
    commits: int
    duplicates: int = 0
    """How many of the memories and commits both projects have. One of each pair stays current."""
    warnings: list[str] = Field(default_factory=list)
    done: bool = False
