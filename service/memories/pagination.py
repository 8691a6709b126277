"""Filters lists of events and memories, and cuts them into pages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any

from treering.errors import InvalidInput
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.graph.selection import MEMORY_LABELS, Selection, moment_of
from treering.service.schemas.common import Page
from treering.service.schemas.memories import MemoryFilter


def paginate(
    reader: Reader, wanted: Selection, query: Page, keep: Callable[[Any], bool] | None = None
) -> tuple[list[str], int, str | None]:
    """Returns the ids on a page of the selected nodes, their total and the next cursor. Writes shift no later page.

    With `keep`, a further filter, the total takes a look at every selected node.
    """
    if query.ref is not None:
        wanted = replace(wanted, groups=(*wanted.groups, ("ref", query.ref)))
    after = None
    if query.cursor:
        moment, _, last = query.cursor.partition("_")
        if not (moment.removeprefix("-").isdecimal() and last):
            raise InvalidInput(f"{query.cursor[:60]!r} is not a cursor.", "Pass a list's `next_cursor` unchanged.")
        after = int(moment), last
    rest = list(islice(filter(keep, reader.select(wanted, after=after)), query.limit + 1))
    shown = rest[: query.limit]
    cursor = f"{moment_of(shown[-1].created_at)}_{shown[-1].id}" if len(rest) > len(shown) else None
    if not (after or cursor):
        total = len(shown)
    else:
        total = sum(map(keep, reader.select(wanted))) if keep else reader.count(wanted)
    return [node.id for node in shown], total, cursor


def selection_for(project: str | None, wanted: MemoryFilter) -> Selection:
    """Returns the selection of a project's memories that pass a filter."""
    values = {name: getattr(wanted, name) for name in (*MEMORY_LABELS, "since", "until")}
    return Selection("memories", project, () if wanted.tag is None else (("tag", wanted.tag),), **values)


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
