"""Splits one message, in the format of OpenAI, Anthropic or pi or as plain text, into the entries of a turn."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

Record = dict[str, Any]
# A record with its place: a byte offset or a line number.
PlacedRecord = tuple[int, Record]

_USER, _AGENT = ("user", "human"), ("assistant", "ai", "model", "agent")
_CALLS = ("tool_use", "toolCall", "function_call", "custom_tool_call", "local_shell_call")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
_EXIT = re.compile(r"^(?:exit code:?|(?:process|command) exited with code) (-?\d{1,3})\b", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class TextEntry:
    """Something that the user or the agent said."""

    role: Literal["user", "assistant"]
    text: str
    at: datetime | None = None
    branch: str = ""
    record_id: str = ""
    is_mid_turn: bool = False  # the user said it while the agent was at work on an earlier prompt


@dataclass(frozen=True)
class ToolCall:
    """The agent's request to run a tool."""

    id: str
    name: str
    arguments: Record


@dataclass(frozen=True)
class ToolResult:
    """A tool's output, with the id of the call that it answers."""

    id: str
    output: str
    failed: bool


Entry = TextEntry | ToolCall | ToolResult


def said_in(record: Record) -> TextEntry:
    """Returns an entry of the user's without text, with the time, the branch and the id that a record gives."""
    branch = text_of(record.get("gitBranch") or record.get("branch"))
    at = parse_timestamp(record.get("timestamp"))
    return TextEntry("user", "", at, "" if branch == "HEAD" else branch, text_of(record.get("uuid")))


def entries_of(message: Record, said: TextEntry | None = None) -> Iterator[Entry]:
    """Yields a message's entries. `said` is what the record around it tells of them.

    Unknown roles and blocks give nothing: system prompts, summaries, thinking, what an extension added.
    """
    role = str(message.get("role", "")).strip().lower()
    content = message.get("content", message.get("text", message.get("parts")))
    if role in ("tool", "toolresult", "function"):
        yield _result(message)
        return
    if role not in _USER + _AGENT:
        yield from _tool_entries(message)
        return
    said = said or said_in(message)
    at = said.at or parse_timestamp(message.get("timestamp") or message.get("created_at"))
    blocks = content if isinstance(content, list) else [content]
    for block in blocks:
        if isinstance(block, dict):
            yield from _tool_entries(block)
        if role in _AGENT and (text := text_of(block)):
            yield TextEntry("assistant", text, at)
    # An empty message with an id is the beginning of a session that a program opened.
    if role in _USER and ((text := text_of(blocks)) or (content == "" and said.record_id)):
        yield replace(said, text=text, at=at)
    for call in calls if isinstance(calls := message.get("tool_calls"), list) else ():
        if isinstance(call, dict):
            yield _call(call | as_record(call.get("function")))


def as_record(value: object) -> Record:
    """Returns a value as a JSON object, also when it is written as a string, or {} if it is none."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}


def records_in(value: object) -> list[Record]:
    """Returns the JSON objects in a list, or none if the value is no list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def without_command(typed: str) -> str:
    """Returns a slash command's arguments, and any other text as it is."""
    return re.sub(r"^/[\w:.-]+(?:\s+|$)", "", typed)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Returns a copy of a JSON value with `change` applied to every string in it but the keys."""
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def parse_timestamp(value: object) -> datetime | None:
    """Reads ISO 8601, or seconds or milliseconds since 1970, as a time in UTC. An implausible one gives None."""
    try:
        if isinstance(value, int | float):
            found = datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        else:
            found = datetime.fromisoformat(str(value))
        found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return found if 1990 < found.year < 9000 else None


def _tool_entries(block: Record) -> Iterator[Entry]:
    if block.get("type") in _CALLS:
        yield _call(block)
    elif block.get("type") in _RESULTS:
        yield _result(block)


def _call(block: Record) -> ToolCall:
    given = block.get("input") or block.get("arguments") or block.get("action")
    arguments = as_record(given) or ({"input": given} if isinstance(given, str) else {})
    return ToolCall(str(block.get("call_id") or block.get("id") or ""), str(block.get("name") or "shell"), arguments)


def _result(block: Record) -> ToolResult:
    call = next((block[key] for key in ("tool_use_id", "tool_call_id", "toolCallId", "call_id") if key in block), "")
    output = text_of(block.get("content", block.get("output")))
    failed = block.get("is_error") is True or block.get("isError") is True
    # Codex wraps a command's output together with its exit code.
    if output.startswith('{"output"') and (wrapped := as_record(output)):
        output, failed = text_of(wrapped.get("output")), bool(as_record(wrapped.get("metadata")).get("exit_code"))
    elif status := _EXIT.search(f"{output[:200]}\n{output[-60:]}"):
        failed = failed or int(status[1]) != 0
    return ToolResult(str(call), output, failed)


def text_of(content: object) -> str:
    """Returns the text of a string, a block or a list of blocks, without thinking, images and the like."""
    if isinstance(content, list):
        return "\n\n".join(text for block in content if not isinstance(block, list) and (text := text_of(block)))
    if isinstance(content, dict) and content.get("type", "text") in ("text", "input_text", "output_text"):
        content = None if content.get("thought") else content.get("text")
    return content if isinstance(content, str) else ""
