"""Requests and replies for what is added to an agent's context."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from treering.service.base import limits
from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import AnyText, Budget, LocalPath, Name, ProjectPath, Prose, Title
from treering.service.schemas.sessions import MOST_MESSAGES


class InjectionRequest(Request):
    """Asks what a hook should add to an agent's context."""

    session: Name
    project: Name
    line: Prose | None = None
    """The line of work whose hand-off is wanted: a worktree's path, `@` and its branch."""
    folder: ProjectPath | None = None
    """The working folder, from the project's root."""
    checkout: LocalPath | None = None
    """The top of the working tree, as an absolute path on the service's machine. Its shared memory is read first."""
    superproject: Name | None = None
    """In a git submodule, the project of the repository around it, whose rules hold too."""
    opening: Literal["start", "resume", "compact"] | None = None
    """Asks for the rules, the hand-off and the current event. Except on `resume`, nothing counts as shown any more."""
    prompt: AnyText = ""
    file: Title | None = None
    """Asks why this path, which is about to be edited, is as it is. It is best given relative to the repository."""
    agent: Name | None = None
    """Such as `claude`. What comes from the rules files that this agent loads by itself is left out."""
    links: Annotated[dict[Name, Prose], Field(max_length=limits.LIST_ITEMS)] = {}
    """The rules files that are symbolic links, each with its target, as in `{"CLAUDE.md": "AGENTS.md"}`."""
    tools: Literal["mcp", "command"] | None = None
    """How the agent can store a memory. With it, an opening says when to, unless the session is only resumed."""
    notices: bool = False
    """The caller shows the reply's `notice` to the user."""
    log: bool = True
    """False keeps the call out of the activity log."""
    deadline: float | None = None
    """When the caller stops listening, in Unix time. What would come later is not counted as shown."""
    within: float | None = None
    """The same in seconds from the request's arrival, for a caller on another machine's clock."""


class Injection(Reply):
    """What a hook adds to an agent's context."""

    text: str
    """Marked for the agent's context, or empty."""
    items: list[str]
    """The ids of the memories and events in it."""
    late: bool = False
    notice: str = ""
    """For the user, not the model: a line for each rule that was learnt or replaced since the last notice."""


Message = dict[str, Any]

DEFAULT_BUDGET = 8_000
_DEEPEST = 60


def _checked(message: Message) -> Message:
    if not (isinstance(role := message.get("role"), str) and role):
        raise ValueError("a message needs a `role`, such as user or assistant")
    if not isinstance(message.get("content"), str | list | None):
        raise ValueError("`content` must be a text or a list of blocks")
    level: list[Any] = [message]
    for _ in range(_DEEPEST):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [item for items in inner for item in items if isinstance(item, dict | list)]):
            return message
    raise ValueError(f"it is nested more than {_DEEPEST} deep")


class ContextQuery(Request):
    """A message history to be fitted into a token budget."""

    messages: Annotated[list[Annotated[Message, AfterValidator(_checked)]], Field(max_length=MOST_MESSAGES)]
    """The whole history, in the plain, OpenAI, Anthropic or pi shape."""
    project: Name | None = None
    """Whose rules, hand-off and memories to add. Without it, only those of `global`."""
    budget: Budget = DEFAULT_BUDGET
    session: Name | None = None
    """With this and a project, the history is also captured as that session."""
    capture: bool = True
    """False if the session is captured in another way, such as by a hook."""
    agent: Name | None = None
    line: Name | None = None
    """The line of work whose hand-off a new session starts from."""
    folder: ProjectPath | None = None
    """The working folder, from the project's root."""
    peek: bool = False
    """Read without reinforcing."""


class FullText(Reply):
    """The original of a text that was compressed."""

    handle: str
    text: str


class Context(Reply):
    """What to send to a model in place of a whole history."""

    messages: list[dict[str, Any]]
    """To send in place of the history, in the same shape."""
    tokens: int
    budget: int
    prefix: int
    """How many of the first messages are the system's, the rules and the hand-off."""
    dropped: int
    """How many messages of the history are not sent."""
    handles: list[str]
    """Of the texts that were compressed, for `treering compress --show`."""
    warnings: list[str]
