"""Parses transcripts and plain message lists, and hands their records to the reader of their format.

Each reader takes the user's words only from the kinds of record that are known to be a person's.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from treering.service.text.transcripts import claude, codex, copilot, gemini, pi
from treering.service.text.transcripts.messages import (
    Entry,
    PlacedRecord,
    Record,
    as_record,
    entries_of,
    records_in,
    said_in,
)

_NOT_THE_CONVERSATION = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_RECOGNISED_WITHIN_LINES = 200


@dataclass
class Transcript:
    """A file's records, and the numbers of the lines that are not JSON objects."""

    records: list[PlacedRecord] = field(default_factory=list)
    bad_lines: list[int] = field(default_factory=list)


def parse(text: str, max_lines: int | None = None) -> Transcript:
    """Parses JSON lines, one JSON array, or an object with `messages`."""
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        whole = None
    if isinstance(whole, dict):
        messages = whole.get("messages", [whole])
        # Gemini CLI once wrote a chat as one object, whose other fields are its header.
        whole = [whole | {"messages": []}, *records_in(messages)] if "projectHash" in whole else messages
    if isinstance(whole, list):
        return Transcript([(place, record) for place, record in enumerate(whole, 1) if isinstance(record, dict)])
    transcript = Transcript()
    for number, line in islice(enumerate(text.split("\n"), 1), max_lines):
        if record := as_record(line.lstrip("\ufeff")):
            transcript.records.append((number, record))
        elif line.strip():
            transcript.bad_lines.append(number)
    return transcript


def recognises(text: str) -> bool:
    """Tells whether a text has a record of a known format near its start."""
    return any(_agent(record) for _, record in parse(text, _RECOGNISED_WITHIN_LINES).records)


def agent_of(records: Sequence[PlacedRecord]) -> str:
    """Returns the name of the agent that wrote the records, or "messages" for a plain list."""
    return next((agent for _, record in records if (agent := _agent(record))), "messages")


def session_of(records: Sequence[PlacedRecord]) -> str | None:
    """Returns the session's id, which is the one that the agent's hooks give too."""
    headers = [codex.header_of(records), *(record for _, record in records if record.get("type") == "session")]
    # Claude Code may begin a transcript with records of the session before.
    ids = [*(header.get("id") for header in headers), *(record.get("sessionId") for _, record in reversed(records))]
    ids.append(copilot.header_of(records).get("sessionId"))
    return next((found for found in ids if found and isinstance(found, str)), None)


def folder_of(records: Sequence[PlacedRecord]) -> str:
    """Returns the folder in which the session began, or ""."""
    folders = (record.get("cwd") or as_record(record.get("payload")).get("cwd") for _, record in records)
    context = as_record(copilot.header_of(records).get("context"))
    return next((folder for folder in chain(folders, [context.get("cwd")]) if isinstance(folder, str)), "")


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the conversation's entries with their places, without side chains, summaries and abandoned branches."""
    unflagged = [(place, record) for place, record in records if not any(map(record.get, _NOT_THE_CONVERSATION))]
    return _FORMATS[agent_of(records)].entries(unflagged)


def first_branch(records: Sequence[PlacedRecord]) -> str:
    """Returns the branch on which the session began, which is all that Codex notes, or ""."""
    return said_in(as_record(codex.header_of(records).get("git"))).branch


def _agent(record: Record) -> str | None:
    return next((name for name, each in _FORMATS.items() if each.recognises(record)), None)


def _is_message(record: Record) -> bool:
    return "role" in record and bool(record.keys() & {"content", "text", "parts"})


def _plain_entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Reads messages that name their role, or have it as their type. Nothing is taken from inside other records."""
    for place, record in records:
        role = record.get("role") or (record["type"] if record.get("type") in ("user", "assistant") else "")
        inner = as_record(record.get("message")) if role else {}
        yield from ((place, entry) for entry in entries_of(record | inner | {"role": role}, said_in(record)))


class _Format(NamedTuple):
    recognises: Callable[[Record], bool]
    entries: Callable[[Sequence[PlacedRecord]], Iterator[tuple[int, Entry]]]


_FORMATS = {
    "claude": _Format(claude.recognises, claude.entries),
    "codex": _Format(codex.recognises, codex.entries),
    "copilot": _Format(copilot.recognises, copilot.entries),
    "gemini": _Format(gemini.recognises, gemini.entries),
    "pi": _Format(pi.recognises, pi.entries),
    "messages": _Format(_is_message, _plain_entries),
}
