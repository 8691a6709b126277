"""Reads a hook's JSON, which the agent's adapter has put into Claude Code's form, as a `HookCall`."""

from __future__ import annotations

import os
import re
from typing import Any, Literal, NamedTuple

from treering.service.base import limits
from treering.service.hooks.agents import adapter_of

Moment = Literal["start", "prompt", "edit", "stop", "compact", "end"]

# By Claude Code's name for the event in lower case, since some agents spell it with a small first letter.
_MOMENTS: dict[str, Moment] = {
    "sessionstart": "start",
    "userpromptsubmit": "prompt",
    "pretooluse": "edit",
    "posttooluse": "edit",
    "stop": "stop",
    "precompact": "compact",
    "sessionend": "end",
}


class HookCall(NamedTuple):
    """One hook event, in the same form for every agent."""

    agent: str
    event: str
    moment: Moment
    session: str
    cwd: str
    transcript: str | None
    cause: str
    """Why the session starts, or why it is compacted."""
    prompt: str
    answer: str
    files: tuple[str, ...] = ()
    """The paths that an edit changes, as the agent gave them."""
    parent: str = ""
    """The session that started this one, if it is a sub-agent's. Nothing that is said in such a one is captured."""
    is_typed: bool = True
    """False if the agent says that the prompt is no person's: a notification, say, or a timer's."""

    @property
    def main_session(self) -> str:
        """The session in which the user talks."""
        return self.parent or self.session

    @property
    def _valid_text(text: str) -> str:
    """Cuts text to the limit, and replaces the lone surrogates that JSON allows and UTF-8 does not."""
    return text[: limits.TEXT_CHARS].encode(errors="replace").decode()
