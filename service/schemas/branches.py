"""The request and reply by which a client says what became of its repository's branches."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from treering.service.base import limits
from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Name, Time


class BranchEnd(Request):
    """How a branch ended."""

    name: Name
    fate: Literal["merged", "deleted"]
    into: Name | None = None
    """The branch that it was merged into or renamed to, if that is not the default one."""
    pushed: bool = False
    """It was on the remote, so its merge also counts for what teammates said on it."""
    revived: bool = False
    """It was reported as deleted before its merge was seen, so what lapsed then holds again."""
    before: Time | None = None
    """When a new branch took its name. Later memories are that one's."""


class BranchReport(Request):
    """The branches that have ended. With none, it only asks which ones memories wait for."""

    project: Name
    ended: Annotated[list[BranchEnd], Field(max_length=limits.LIST_ITEMS)] = []


class BranchResult(Reply):
    """What a report changed."""

    joined: int = 0
    lapsed: int = 0
    waiting: list[str] = Field(default_factory=list)
    """The branches to which memories are still limited."""
