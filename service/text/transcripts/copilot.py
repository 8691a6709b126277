"""Reads GitHub Copilot's sessions, which its command and VS Code write in one format."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from treering.service.text.transcripts.messages import (
    Entry,
    PlacedRecord,
    Record,
    TextEntry,
    ToolCall,
    ToolResult,
    as_record,
    said_in,
    text_of,
    without_command,
)

_TYPES = ("session.start", "user.message", "assistant.message", "tool.execution_start", "tool.execution_complete")


def recognises(record: Record) -> bool:
    """Tells whether a record is one that only Copilot writes."""
    return record.get("type") in _TYPES and "data" in record


def header_of(records: Sequence[PlacedRecord]) -> Record:
    """Returns what a session says of itself, or {}."""
    return next((as_record(r.get("data")) for _, r in records if r.get("type") == "session.start"), {})


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the conversation, without the sub-agents', whose records lie between its own."""
    for place, record in records:
        if not record.get("agentId") and (entry := _entry(record, as_record(record.get("data")))):
            yield place, entry


def _entry(record: Record, data: Record) -> Entry | None:
    said = said_in({"timestamp": record.get("timestamp"), "uuid": record.get("id")})
    text, call = text_of(data.get("content")), str(data.get("toolCallId", ""))
    match record.get("type"):
        # A skill's body, another agent's message and a nudge to go on all name their origin.
        case "user.message" if data.get("source") in (None, "user") and not data.get("isAutopilotContinuation"):
            return replace(said, text=without_command(text), is_mid_turn=data.get("delivery") == "steering")
        case "assistant.message" if text:
            return TextEntry("assistant", text, said.at)
        case "tool.execution_start":
            given = data.get("arguments")
            arguments = as_record(given) or {"input": text_of(given)}
            return ToolCall(call, text_of(data.get("toolName")), {"path": arguments.get("filePath")} | arguments)
        case "tool.execution_complete":
            output = as_record(data.get("result")).get("content") or as_record(data.get("error")).get("message")
            code = as_record(data.get("shellExecution")).get("exitCode")
            return ToolResult(call, text_of(output), data.get("success") is False or bool(code))
    return None
