"""Reads Gemini CLI's chats, which note what the user typed beside what was sent for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from treering.service.text.transcripts import questions
from treering.service.text.transcripts.messages import (
    Entry,
    PlacedRecord,
    Record,
    TextEntry,
    ToolCall,
    ToolResult,
    as_record,
    records_in,
    said_in,
    text_of,
    without_command,
)

_FAILED = re.compile(r"^Exit Code: [1-9]", re.MULTILINE)


def recognises(record: Record) -> bool:
    """Tells whether a record is one that only Gemini CLI writes."""
    return record.get("type") == "gemini" or bool(record.keys() & {"projectHash", "displayContent", "$set"})


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the conversation. A sub-agent's chat has none, for its "user" is another agent."""
    if any(record.get("kind") == "subagent" for _, record in records):
        return
    last_typed = ""
    for place, message in _messages(records):
        said = said_in({"timestamp": message.get("timestamp"), "uuid": message.get("id")})
        parts = message.get("content")
        if message.get("type") == "gemini":
            yield place, TextEntry("assistant", text_of(parts), said.at)
            for call in records_in(message.get("toolCalls")):
                yield from ((place, entry) for entry in _tool_entries(call, said))
        elif message.get("type") == "user" and not any("functionResponse" in part for part in records_in(parts)):
            sent = text_of(parts)
            typed = text_of(message.get("displayContent")) or sent
            # A hook's feedback, or a nudge to go on, is shown as the prompt that led to it.
            if typed in sent or typed != last_typed or typed.startswith("/"):
                yield place, replace(said, text=typed if typed == sent else without_command(typed))
            last_typed = typed


def _messages(records: Sequence[PlacedRecord]) -> list[PlacedRecord]:
    """Returns each message's last version at its first place, without those that the user went back on."""
    latest: dict[str, PlacedRecord] = {}
    for place, record in records:
        if "type" in record:
            key = str(record.get("id", place))
            latest[key] = latest.get(key, (place, record))[0], record
        while str(record.get("$rewindTo")) in latest and "$rewindTo" in record:
            latest.popitem()
    return list(latest.values())


def _tool_entries(call: Record, said: TextEntry) -> Iterator[Entry]:
    key, arguments = str(call.get("id", "")), as_record(call.get("args"))
    yield ToolCall(key, str(call.get("name", "")), arguments)
    for part in records_in(call.get("result"))[:1]:
        response = as_record(as_record(part.get("functionResponse")).get("response"))
        output = text_of(response.get("output") or response.get("error"))
        yield ToolResult(key, output, call.get("status") != "success" or bool(_FAILED.search(output)))
        if call.get("name") == "ask_user":
            answers = as_record(as_record(output).get("answers"))
            for number, question in enumerate(records_in(arguments.get("questions"))):
                yield from questions.exchange(question, [answers.get(str(number))], said)
