"""Filters lists of events and memories, and cuts them into pages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

from treering.errors import InvalidInput
from treering.graph.model import Event, Memory
from treering.service.schemas.common import Page
from treering.service.schemas.memories import MemoryFilter

N = TypeVar("N", Event, Memory)


def paginate(nodes: Sequence[N], keep: Callable[[N], bool], query: Page) -> tuple[list[N], int, str | None]:
    """Returns a page of the nodes that pass, their total and the next cursor. Writes never shift a later page."""
    ordered = sorted(nodes, key=lambda node: node.created_at)
    matching = [node for node in ordered if keep(node) and query.ref in (None, node.ref)]
    rest = matching
    if query.cursor:
        moment, _, last = query.cursor.partition("_")
        if not (moment.removeprefix("-").isdecimal() and last):
            raise InvalidInput(f"{query.cursor[:60]!r} is not a cursor.", "Pass a list's `next_cursor` unchanged.")
        ties = [node.id for node in ordered if _moment(node) == int(moment)]
        seen = set(ties[: ties.index(last) + 1]) if last in ties else set()
        rest = [node for node in matching if _moment(node) >= int(moment) and node.id not in seen]
    shown = rest[: query.limit]
    return shown, len(matching), f"{_moment(shown[-1])}_{shown[-1].id}" if len(rest) > len(shown) else None


def _moment(node: Event | Memory) -> int:
    return round(node.created_at.timestamp() * 1e6)


def matches_filter(memory: Memory, wanted: MemoryFilter) -> bool:
    """Tells whether a memory has every value that a filter names."""
    return (
        wanted.kind in (None, memory.kind)
        and wanted.certainty in (None, memory.certainty)
        and wanted.priority in (None, memory.priority)
        and wanted.author in (None, memory.author)
        and wanted.thread in (None, memory.thread)
        and wanted.personal in (None, memory.personal)
        and wanted.tag in (None, *memory.tags)
        and (wanted.since is None or memory.created_at >= wanted.since)
        and (wanted.until is None or memory.created_at <= wanted.until)
    )


def event_in_period(event: Event, since: datetime | None, until: datetime | None) -> bool:
    """Tells whether an event was added or finished between two times, of which either may be left open."""
    return any((since or at) <= at <= (until or at) for at in (event.created_at, event.finished_at) if at)
