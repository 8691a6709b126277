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
    def takes_context(self) -> bool:
        """Whether this hook can add text to the model's context."""
        return self.moment in ("start", "prompt", "edit")


def read(agent: str, sent: dict[str, Any]) -> HookCall | None:
    """Parses a hook's JSON; None for an event that needs nothing. A field of the wrong type counts as missing."""
    adapter = adapter_of(agent)
    payload = adapter.translate(sent) or {}

    def text(name: str) -> str:
        return _valid_text(value) if isinstance(value := payload.get(name), str) and value.strip() else ""

    event = text("hook_event_name")
    if (moment := _MOMENTS.get(adapter.event_names.get(event, event).lower())) is None:
        return None
    cwd, path = os.path.abspath(text("cwd") or "."), text("transcript_path")
    transcript = os.path.join(cwd, os.path.expanduser(path)) if path else None
    session = text("session_id").strip() or os.path.basename(path).removesuffix(".jsonl")
    files = _edited_files(adapter.edit_tools, payload) if moment == "edit" else ()
    if moment == "edit" and not files:
        return None
    session = (session or f"{agent}-{os.getppid()}")[:200]
    subagent = text("agent_id")
    return HookCall(
        agent=agent,
        event=event,
        moment=moment,
        session=f"{session}/{subagent}"[:200] if subagent else session,  # a sub-agent has a context of its own
        cwd=cwd,
        transcript=None if subagent else transcript,
        cause=text("source") or text("trigger"),
        prompt=text("prompt"),
        answer=text("last_assistant_message"),
        files=files,
        parent=session if subagent else "",
        is_typed=moment != "prompt" or text("source") in ("", "user", "sdk"),
    )


def _edited_files(tools: str, payload: dict[str, Any]) -> tuple[str, ...]:
    given = payload.get("tool_input")
    if payload.get("tool_name") not in tools.split("|") or not isinstance(given, dict):
        return ()
    patched = re.findall(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.*\S)", str(given.get("command", "")))
    named = [given.get(key) for key in ("file_path", "notebook_path", "path")]
    return tuple(_valid_text(path) for path in [*named, *patched] if isinstance(path, str) and path.strip())


def _valid_text(text: str) -> str:
    """Cuts text to the limit, and replaces the lone surrogates that JSON allows and UTF-8 does not."""
    return text[: limits.TEXT_CHARS].encode(errors="replace").decode()
