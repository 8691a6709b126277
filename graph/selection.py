"""Describes a filtered list of events or memories, which a database can count and page without loading it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from treering.graph.model import Event, Memory

# The name of an indexed list of nodes, followed by what its members have in common. `state.groups_of` has them all.
Group = tuple[str, ...]


@dataclass(frozen=True)
class Selection:
    """What a node must be to be listed. None allows any value. Forgotten nodes are never listed."""

    type: Literal["events", "memories", "commits"]
    project: str | None
    groups: tuple[Group, ...] = ()  # it is in each of them
    since: datetime | None = None  # an event is also within the period if it was finished then
    until: datetime | None = None
    status: str | None = None  # of an event; the fields from here to `seen_by` are a memory's
    kind: str | None = None
    certainty: str | None = None
    priority: str | None = None
    author: str | None = None
    thread: str | None = None
    personal: bool | None = None
    current: bool | None = None
    cohorts: Collection[str] | None = None  # values of `cohort_of`
    seen_by: str | None = None  # leaves out what is personal to anybody else
    readable: Collection[str] | None = None  # leaves out the other projects

    def admits(self, node: Event | Memory) -> bool:
        """Tests all that a node tells by itself: not its type, its groups, or whether it is current."""
        times = (node.created_at, node.finished_at) if isinstance(node, Event) else (node.created_at,)
        if not any((self.since or at) <= at <= (self.until or at) for at in times if at):
            return False
        if self.project not in (None, node.project) or not (self.readable is None or node.project in self.readable):
            return False
        if isinstance(node, Event):
            return self.status in (None, node.status)
        return (
            all(getattr(self, name) in (None, getattr(node, name)) for name in MEMORY_LABELS)
            and not (node.personal and self.seen_by not in (None, node.owner or ""))
            and (self.cohorts is None or cohort_of(node) in self.cohorts)
        )


MEMORY_LABELS = ("kind", "certainty", "priority", "author", "thread", "personal")


def moment_of(time: datetime) -> int:
    """Returns a time in microseconds, by which lists are ordered."""
    return round(time.timestamp() * 1e6)


def cohort_of(memory: Memory) -> str:
    """Returns a key that is equal for memories that age alike, so that one of them can stand for all."""
    times = memory.stored_at or memory.created_at, memory.used_at, memory.hit_at
    days = [time and time.astimezone(UTC).toordinal() for time in times]
    return f"{memory.project} {memory.priority} {memory.certainty} {memory.archived} {memory.confidence} {days}"
