"""Parses transcripts of Claude Code, Codex and pi, and plain message lists. Each record shows its own format."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from treering.service.text.transcripts.messages import Entry, Record, as_record, entries_of, parse_timestamp

_NOT_THE_CONVERSATION = ("isSidechain", "isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isApiErrorMessage")
_RECOGNISED_WITHIN_LINES = 200

# A record with its place: a byte offset or a line number.
PlacedRecord = tuple[int, Record]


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
        whole = whole.get("messages", [whole])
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
    for _, record in records:
        header = as_record(record.get("payload")) if record.get("type") == "session_meta" else record
        found = header.get("id") if record.get("type") in ("session", "session_meta") else record.get("sessionId")
        if found and isinstance(found, str):
            return found
    return None


def folder_of(records: Sequence[PlacedRecord]) -> str:
    """Returns the folder in which the session began, or ""."""
    folders = (record.get("cwd") or as_record(record.get("payload")).get("cwd") for _, record in records)
    return next((folder for folder in folders if isinstance(folder, str)), "")


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the conversation's entries with their places, without side chains, summaries and abandoned branches."""
    abandoned = _abandoned_places(records)
    for place, record in records:
        if place in abandoned or any(record.get(flag) for flag in _NOT_THE_CONVERSATION):
            continue
        kind = record.get("type")
        if kind == "response_item":  # Codex's `event_msg` only repeats these
            message = as_record(record.get("payload"))
        elif kind != "system" and "role" in as_record(record.get("message")):
            message = as_record(record["message"])
        elif kind in ("user", "assistant") and "role" not in record:
            message = {"role": kind} | (as_record(record.get("message")) or {"content": record.get("content")})
        else:
            message = record
        for entry in entries_of(message, parse_timestamp(record.get("timestamp")), _branch(record)):
            yield place, entry


def _branch(record: Record) -> str:
    branch = record.get("gitBranch") or record.get("branch")
    return branch if isinstance(branch, str) and branch != "HEAD" else ""


def first_branch(records: Sequence[PlacedRecord]) -> str:
    """Returns the branch on which the session began, which is all that Codex notes, or ""."""
    headers = (as_record(record.get("payload")) for _, record in records if record.get("type") == "session_meta")
    return _branch(as_record(next(headers, {}).get("git")))


def _agent(record: Record) -> str | None:
    kind = record.get("type")
    if kind in ("session_meta", "response_item") and "payload" in record:
        return "codex"
    if kind in ("user", "assistant") and isinstance(record.get("message"), dict):
        return "claude"
    if (kind == "session" and "cwd" in record) or (kind == "message" and isinstance(record.get("message"), dict)):
        return "pi"
    return "messages" if "role" in record and record.keys() & {"content", "text", "parts"} else None


def _abandoned_places(records: Sequence[PlacedRecord]) -> set[int]:
    """Returns the places in pi's tree layout that are off the path to the last record: the user went back on them."""
    tree = {str(record.get("id")): (place, record["parentId"]) for place, record in records if "parentId" in record}
    node, reached = next(reversed(tree), None), 0
    while node in tree:
        reached, parent = tree.pop(str(node))
        node = None if parent is None else str(parent)
    # Where the path breaks off at a missing record, nothing is known of those before it.
    return {place for place, _ in tree.values() if node is None or place > reached}
