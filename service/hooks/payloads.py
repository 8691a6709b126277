"""Reads each agent's hook JSON as a `HookCall`, and writes the reply in that agent's format."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from treering.service.base import limits

AGENTS = ("claude", "codex", "cursor", "gemini", "pi")

Moment = Literal["start", "prompt", "edit", "stop", "compact", "end"]

# By the event's name in lower case, since Cursor spells the same events with a small first letter.
_MOMENTS: dict[str, Moment] = {
    "sessionstart": "start",
    "userpromptsubmit": "prompt",
    "beforesubmitprompt": "prompt",
    "beforeagent": "prompt",
    "pretooluse": "edit",
    "posttooluse": "edit",
    "aftertool": "edit",
    "stop": "stop",
    "afteragent": "stop",
    "afteragentresponse": "stop",
    "precompact": "compact",
    "precompress": "compact",
    "sessionend": "end",
}
# Gemini CLI's is read if it is in the present format. Otherwise turns are taken from the hooks' own fields.
_READABLE_TRANSCRIPTS = ("claude", "codex", "pi")
_HEAD_BYTES = 65_536
# The names of each agent's tools that change a file, joined as a hook's matcher is.
EDIT_TOOLS = {
    "claude": "Edit|Write|MultiEdit|NotebookEdit",
    "codex": "apply_patch",
    "cursor": "Write",
    "gemini": "write_file|replace",
    "pi": "edit|write",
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


def read(agent: str, payload: dict[str, Any]) -> HookCall | None:
    """Parses a hook's JSON; None for an event that needs nothing. A field of the wrong type counts as missing."""

    def text(*names: str) -> str:
        found = next((value for name in names if isinstance(value := payload.get(name), str) and value.strip()), "")
        return _valid_text(found)

    event = text("hook_event_name")
    moment = _MOMENTS.get(event.lower())
    # Cursor also runs the hooks in Claude Code's settings, which would do everything twice.
    if moment is None or (agent != "cursor" and "cursor_version" in payload):
        return None
    roots = payload.get("workspace_roots")
    root = _valid_text(roots[0]) if isinstance(roots, list) and roots and isinstance(roots[0], str) else ""
    cwd = os.path.abspath(text("cwd") or root or ".")
    path = text("transcript_path") if agent in _READABLE_TRANSCRIPTS else ""
    transcript = os.path.join(cwd, os.path.expanduser(path)) if path else None
    session = text("conversation_id", "session_id").strip() or os.path.basename(path).removesuffix(".jsonl")
    answer = text("last_assistant_message", "prompt_response", "text")
    # Only Gemini CLI's transcript tells what was typed from a command's body, and it is written before the hook runs.
    if agent == "gemini" and text("trigger") != "auto" and _is_gemini_chat(chat := text("transcript_path")):
        transcript, answer = os.path.abspath(chat), ""
    files = _edited_files(agent, payload) if moment == "edit" else ()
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
        cause=text("source", "trigger"),
        prompt=text("prompt"),
        answer=answer,
        files=files,
        parent=session if subagent else "",
        is_typed=moment != "prompt" or text("source") in ("", "user", "sdk"),
    )


def head_of(transcript: str | None) -> bytes:
    """Returns the beginning of a transcript, or nothing if it is no file that can be read."""
    with suppress(OSError, ValueError):
        if transcript and os.path.isfile(transcript):
            with open(transcript, "rb") as file:
                return file.read(_HEAD_BYTES)
    return b""


def size_of(transcript: str | None) -> int:
    """Returns a transcript's length in bytes, or 0 if there is none."""
    with suppress(OSError, ValueError):
        return os.path.getsize(transcript or "")
    return 0


def _is_gemini_chat(path: str) -> bool:
    header, _, messages = head_of(path).partition(b"\n")
    return b'"projectHash"' in header and b'"user"' in messages


def _edited_files(agent: str, payload: dict[str, Any]) -> tuple[str, ...]:
    given = payload.get("tool_input")
    if payload.get("tool_name") not in EDIT_TOOLS[agent].split("|") or not isinstance(given, dict):
        return ()
    patched = re.findall(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.*\S)", str(given.get("command", "")))
    named = [given.get(key) for key in ("file_path", "notebook_path", "path")]
    return tuple(_valid_text(path) for path in [*named, *patched] if isinstance(path, str) and path.strip())


def takes_context(call: HookCall) -> bool:
    """Whether the agent lets this hook add text to the model's context."""
    return call.moment in ("start", "edit") or (call.moment == "prompt" and call.agent != "cursor")


def loses_context(call: HookCall) -> bool:
    """Whether the agent is about to compact its context.

    Gemini CLI announces an automatic compression before it has decided whether one is needed.
    """
    return call.moment == "compact" and (call.agent, call.cause) != ("gemini", "auto")


def reply(agent: str, event: str = "", context: str = "", notice: str = "") -> str:
    """Returns what the hook prints, with `context` as the text to add and `notice` as a message to the user.

    Codex refuses keys that it does not know, and Cursor and Gemini CLI want JSON even when there is nothing to add.
    """
    if agent == "cursor":
        if event == "beforeSubmitPrompt":
            return json.dumps({"continue": True})
        return json.dumps({"additional_context": context} if context else {})
    fields: dict[str, object] = {"systemMessage": notice} if notice else {}
    if context:
        fields["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
    return json.dumps(fields) if fields or agent == "gemini" else ""


def _valid_text(text: str) -> str:
    """Cuts text to the limit, and replaces the lone surrogates that JSON allows and UTF-8 does not."""
    return text[: limits.TEXT_CHARS].encode(errors="replace").decode()
