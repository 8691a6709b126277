"""What capture takes and gives."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from treering.graph.callers import Caller
from treering.service.capture.batons import DEFAULT_BUDGET
from treering.service.fields import Budget, Name, Title
from treering.service.requests import Request

MOST_MESSAGES = 20_000

_MaybeName = Annotated[Name | None, BeforeValidator(lambda value: value or None)]


class NewMessages(Request):
    project: Name
    messages: Annotated[list[dict[str, Any]], Field(max_length=MOST_MESSAGES)]
    """Plain (`role`, `content`), or in the style of OpenAI, Anthropic or pi. The whole history or its new turns."""
    agent: _MaybeName = None
    line: _MaybeName = None
    """The line of work, such as a worktree and its branch."""
    cwd: Title | None = None
    """The folder that the agent works in, to which the files of its findings are relative."""
    wait: bool = True
    """With false the reply comes once the messages are queued on disk."""

    @field_validator("messages")
    @classmethod
    def _have_roles(cls, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for position, message in enumerate(messages):
            if not isinstance(message.get("role") or message.get("type"), str):
                raise ValueError(f"message {position} has no `role`")
        return messages


class Spooled(BaseModel):
    """A file in the spool."""

    format: Literal[1] = 1
    session: Name
    project: Name
    agent: _MaybeName = None
    line: _MaybeName = None
    cwd: str | None = None
    transcript: str | None = None
    messages: list[dict[str, Any]] | None = None
    last_assistant_message: str | None = None
    # Whose request queued it, and the name that they gave. A hook's own file is the owner's.
    caller: Caller | None = None
    author: str | None = None


class HandoffQuery(Request):
    project: Name | None = None
    """Without it, the project that was worked on last."""
    line: _MaybeName = None
    session: _MaybeName = None
    budget: Budget = DEFAULT_BUDGET
