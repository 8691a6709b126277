"""Reads pi's sessions. Only their `message` records count, which leaves out summaries and what extensions add."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from treering.service.text.transcripts.messages import (
    Entry,
    PlacedRecord,
    Record,
    as_record,
    entries_of,
    said_in,
    text_of,
    without_command,
)

# pi stores a template's body, or an extension's prompt, as the user's. Our extension notes what was typed for it.
_TYPED = "treering-typed"


def recognises(record: Record) -> bool:
    """Tells whether a record is one that only pi writes."""
    kind = record.get("type")
    return (kind == "session" and "cwd" in record) or (kind == "message" and isinstance(record.get("message"), dict))


def entries(records: Sequence[PlacedRecord]) -> Iterator[tuple[int, Entry]]:
    """Yields the conversation, without the branches that the user went back on."""
    abandoned = _abandoned_places(records)
    notes = (as_record(record.get("data")) for _, record in records if record.get("customType") == _TYPED)
    typed = {str(note.get("timestamp")): text_of(note.get("text")) for note in notes}
    for place, record in records:
        if record.get("type") == "message" and place not in abandoned:
            message = as_record(record.get("message"))
            if message.get("role") == "user" and (sent_at := str(message.get("timestamp"))) in typed:
                message = message | {"content": without_command(typed[sent_at])}
            said = said_in({"timestamp": record.get("timestamp"), "uuid": record.get("id")})
            yield from ((place, entry) for entry in entries_of(message, said))


def _abandoned_places(records: Sequence[PlacedRecord]) -> set[int]:
    """Returns the places in pi's tree layout that are off the path to the last record: the user went back on them."""
    tree = {str(record.get("id")): (place, record["parentId"]) for place, record in records if "parentId" in record}
    node, reached = next(reversed(tree), None), 0
    while node in tree:
        reached, parent = tree.pop(str(node))
        node = None if parent is None else str(parent)
    # Where the path breaks off at a missing record, nothing is known of those before it.
    return {place for place, _ in tree.values() if node is None or place > reached}
