"""Reads Codex's rollouts. Only their `response_item` records count, since `event_msg` repeats those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from treering.service.text.transcripts import questions
from treering.service.text.transcripts.messages import (
    Entry,
    PlacedRecord,
    Record,
    TextEntry,
    ToolCall,
    ToolResult,
    as_record,
    entries_of,
    records_in,
    said_in,
    text_of,
)
from treering.service.text.transcripts.own_words import is_markup


def recognises(record: Record) -> bool:
    """Tells whether a record is one that only Codex writes."""
    return record.get("type") in ("session_meta", "response_item") and "payload" in record


def header_of(records: Sequence[PlacedRecord]) -> Record:
    """Returns what a rollout says of its session, or {}."""
    return next((as_record(r.get("payload")) for _, r in records if r.get("type") == "session_meta"), {})


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the conversation. A sub-agent's rollout has none, for its "user" is another agent."""
    header = header_of(records)
    if "subagent" in as_record(header.get("source")) or header.get("thread_source") == "subagent":
        return
    asked: dict[str, list[Record]] = {}
    for place, record in records:
        if record.get("type") != "response_item":
            continue
        item = as_record(record.get("payload"))
        said = said_in({"timestamp": record.get("timestamp"), "uuid": item.get("id")})
        for entry in entries_of(item | {"content": _typed(item)} if item.get("role") == "user" else item, said):
            yield place, entry
            if isinstance(entry, ToolCall) and entry.name == "request_user_input":
                asked[entry.id] = records_in(entry.arguments.get("questions"))
            elif isinstance(entry, ToolResult) and entry.id in asked:
                yield from ((place, each) for each in _answers(asked.pop(entry.id), entry.output, said))


def _typed(message: Record) -> list[object]:
    """Returns the blocks that Codex marks as the user's text. Older versions mark none, and their text has to tell."""
    blocks = content if isinstance(content := message.get("content"), list) else [content]
    kinds = as_record(message.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
    if isinstance(kinds, list):
        return [block for block, kind in zip_longest(blocks, kinds) if kind == "user.text"]
    return [block for block in blocks if not is_markup(text_of(block))]


def _answers(asked: list[Record], output: str, said: TextEntry) -> Iterator[TextEntry]:
    answers = as_record(as_record(output).get("answers"))
    for question in asked:
        if isinstance(given := as_record(answers.get(str(question.get("id")))).get("answers"), list):
            yield from questions.exchange(question, (text_of(a).removeprefix("user_note: ") for a in given), said)
