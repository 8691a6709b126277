"""Reads Claude Code's transcripts, in which most records of the type `user` are not a person's."""

from __future__ import annotations

from collections import deque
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
    entries_of,
    records_in,
    said_in,
    text_of,
)
from treering.service.text.transcripts.own_words import is_markup

_REJECTED = "The user doesn't want to proceed with this tool use."
_FEEDBACK = "To tell you how to proceed, the user said:\n"
_GENERATED_FEEDBACK = "The user wants to clarify these questions."


def recognises(record: Record) -> bool:
    """Tells whether a record is one that only Claude Code writes."""
    kind = record.get("type")
    if kind in ("attachment", "queue-operation", "api-request-blob"):
        return "sessionId" in record or "role" not in record
    return kind in ("user", "assistant") and isinstance(record.get("message"), dict)


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the agent's words and tools, and what a person typed: as a prompt, meanwhile, or in a dialog."""
    only_queued = _only_queued(records)
    tools: dict[str, str] = {}
    for place, record in records:
        kind, message = record.get("type"), as_record(record.get("message")) or record
        found: list[Entry] = []
        if kind == "assistant":
            found += entries_of(message | {"role": kind}, said_in(record))
            tools |= {call.id: call.name for call in found if isinstance(call, ToolCall)}
        elif kind == "user":
            found += _user_entries(record, message.get("content"), tools)
        elif text := text_of(record.get("content")) if place in only_queued else _queued_prompt(record):
            found.append(replace(said_in(record), text=text, is_mid_turn=True))
        yield from ((place, entry) for entry in found)


def _is_from_person(record: Record) -> bool:
    """Tells whether a record names a person as its origin. Older versions name none, and their text has to tell."""
    if "planContent" in record or record.get("isMeta"):
        return False
    if record.get("origin"):
        return as_record(record["origin"]).get("kind") == "human"
    return record.get("turnOrigin") in (None, "human", "sdk") and record.get("promptSource") != "system"


def _typed(record: Record, content: object) -> str:
    if not _is_from_person(record):
        return ""
    texts = map(text_of, content if isinstance(content, list) else [content])
    return text_of([text for text in texts if record.get("origin") or not is_markup(text)])


def _user_entries(record: Record, content: object, tools: dict[str, str]) -> Iterator[Entry]:
    said = said_in(record)
    blocks = {"role": "user", "content": records_in(content)}
    results = [entry for entry in entries_of(blocks) if isinstance(entry, ToolResult)]
    # A hook or a rule can answer a dialog in the user's place.
    decided_by = str(as_record(record.get("permissionDecision")).get("source", "user"))
    for result in results:
        is_rejected = result.failed and result.output.startswith(_REJECTED)
        yield replace(result, output=_REJECTED) if is_rejected else result
        if not decided_by.startswith("user"):
            continue
        feedback = text_of(record.get("userFeedback")) or result.output.partition(_FEEDBACK)[2]
        if is_rejected and feedback and not feedback.startswith(_GENERATED_FEEDBACK):
            yield replace(said, text=feedback, is_mid_turn=True)
        elif tools.get(result.id, "AskUserQuestion") == "AskUserQuestion":
            yield from _answers(as_record(record.get("toolUseResult")), said)
    if (text := _typed(record, content)) or not results:
        yield replace(said, text=text, is_mid_turn=bool(results))


def _answers(result: Record, said: TextEntry) -> Iterator[TextEntry]:
    for question in records_in(result.get("questions")):
        asked = str(question.get("question"))
        notes = as_record(as_record(result.get("annotations")).get(asked)).get("notes")
        yield from questions.exchange(question, [as_record(result.get("answers")).get(asked), notes], said)


def _queued_prompt(record: Record) -> str:
    """Returns what the user typed while the agent worked, if the record holds that."""
    queued = as_record(record.get("attachment")) if record.get("type") == "attachment" else {}
    is_prompt = queued.get("type") == "queued_command" and queued.get("commandMode", "prompt") == "prompt"
    return _typed(queued, queued.get("prompt")) if is_prompt else ""


def _only_queued(records: Sequence[PlacedRecord]) -> set[int]:
    """Returns the places of prompts that the agent took while it worked, where the queue's log alone has them.

    Versions that write a `queued_command` also say in that log which prompt was taken, and older ones do neither.
    """
    if any(as_record(record.get("attachment")).get("type") == "queued_command" for _, record in records):
        return set()
    prompts = {text_of(as_record(r.get("message")).get("content")) for _, r in records if r.get("type") == "user"}
    waiting: deque[tuple[int, str]] = deque()
    taken = set()
    for place, record in records:
        operation = record.get("operation") if record.get("type") == "queue-operation" else None
        if operation == "enqueue":
            waiting.append((place, text_of(record.get("content"))))
        elif operation == "popAll":  # the user took them back
            waiting.clear()
        elif operation and waiting:
            queued_at, text = waiting.popleft()
            # The same queue carries commands, and notices as JSON or markup.
            if operation == "remove" and "content" not in record and text not in prompts and text[:1] not in "/{<":
                taken.add(queued_at)
    return taken
