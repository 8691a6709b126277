"""The turns that every transcript format is read into, and the findings that distillation takes from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from treering.graph.model import Certainty, Kind, Priority


@dataclass(frozen=True)
class ToolUse:
    """A tool call together with its result."""

    name: str
    command: str = ""  # a shell command, or a short account of the arguments
    changed_files: tuple[str, ...] = ()
    output: str = ""
    failed: bool = False
    id: str = ""


@dataclass(frozen=True)
class Turn:
    """One thing that the user said, and all that the agent did about it. Redacted, and free of injected text."""

    key: str  # the same whenever the turn is read
    prompt: str
    steps: tuple[str | ToolUse, ...]  # the agent's own words and its tool calls, in order
    at: datetime | None = None
    folder: str = ""  # where the agent worked; paths are relative to it
    late_results: tuple[ToolUse, ...] = ()  # of calls that were made before these messages begin
    branch: str = ""  # the git branch on which it was said; "" if that is unknown, or there was none
    record_id: str = ""  # of the transcript's record that holds the prompt; a forked session copies it

    @property
    def tool_uses(self) -> list[ToolUse]:
        """The steps that are tool calls."""
        return [step for step in self.steps if isinstance(step, ToolUse)]

    @property
    def agent_texts(self) -> list[str]:
        """The steps that are the agent's own words."""
        return [step for step in self.steps if isinstance(step, str)]


def changed_files(steps: Iterable[str | ToolUse]) -> tuple[str, ...]:
    """Returns the files that these steps changed, each once and in order."""
    return tuple(dict.fromkeys(file for step in steps if isinstance(step, ToolUse) for file in step.changed_files))


@dataclass(frozen=True)
class Finding:
    """A candidate memory. Only the user or a check that passed makes it `confirmed`, and only the user makes a rule."""

    text: str
    kind: Kind
    certainty: Certainty
    origin: Literal["user", "agent"]
    priority: Priority = "P1"
    files: tuple[str, ...] = ()
    links: tuple[str, ...] = ()  # ids of stored memories
    supersedes: str | None = None  # the id of a stored memory
    reason: str = ""  # why it supersedes that one
    paths: tuple[str, ...] = ()  # globs from the project's root, if it holds only there
    branch: str | None = None  # if it holds only on this branch
    personal: bool | None = None  # whether it stays with its author; None means that only a preference does
