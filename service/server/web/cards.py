"""The short form in which the page lists any record: an event, a memory, a turn or a commit."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from treering.graph.commits import body_of, is_commit, subject_of
from treering.graph.model import Event, Memory, Priority
from treering.graph.reader import Reader
from treering.service.schemas.common import Reply
from treering.service.text.excerpts import truncate, unwrapped

TEXT_SIZE = 600
_TITLE_SIZE = 200


class Successor(Reply):
    """The memory that replaced another, or the commit that reverted one."""

    id: str
    reason: str


class Card(Reply):
    """A record with what a person needs to place it. A commit's subject is its `heading`."""

    id: str
    project: str
    kind: str
    heading: str
    text: str
    created_at: datetime
    ref: str | None
    author: str | None = None
    shared_by: str | None = None
    priority: Priority | None = None
    paths: tuple[str, ...] = ()
    branch: str | None = None
    current: bool = True
    successor: Successor | None = None


def card(reader: Reader, node: Event | Memory, size: int = TEXT_SIZE) -> Card:
    """Returns a record's card, with at most `size` of its text."""
    place: dict[str, Any] = {"id": node.id, "project": node.project, "created_at": node.created_at, "ref": node.ref}
    if isinstance(node, Event):
        return Card(**place, kind="event", heading=truncate(node.title, _TITLE_SIZE), text="")
    heading, text = (subject_of(node), unwrapped(body_of(node))) if is_commit(node) else (node.heading, node.text)
    if node.role == "answer":  # a card has one paragraph, in which the answer would run into what it answers
        text = text.replace("\n\n", " — ")
    edge = reader.supersession(node.id)
    return Card(
        **place,
        kind="commit" if is_commit(node) else "turn" if is_raw_turn(node) else node.role or node.kind,
        heading=truncate(heading, _TITLE_SIZE),
        text=truncate(text, size),
        author=node.author,
        shared_by=node.shared_by,
        priority=node.priority,
        paths=tuple(node.paths),
        branch=node.branch,
        current=reader.is_current(node.id),
        successor=Successor(id=edge.source, reason=truncate(edge.reason, size)) if edge else None,
    )


def is_raw_turn(memory: Memory) -> bool:
    """Tells whether a memory is only something that was said, and so is not among its project's statements."""
    return bool(memory.thread) and memory.kind == "note" and memory.priority != "P0"
