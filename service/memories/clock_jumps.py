"""Keeps ageing on course when the clock jumps far ahead and comes back."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import replace
from datetime import datetime
from typing import Any

from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.graph.selection import Selection, cohort_of
from treering.service.memories.decay import day_of
from treering.service.store.store import Store

# Clocks that differ by less than this do little harm, and may both be right about the order of events.
_JUMP_DAYS = 30
# With more days of use after today than this, it is today's date that is wrong.
_WRONG_DAYS = 3


def may_be_ahead(reader: Reader, project: str, today: int) -> bool:
    """Tells whether today is long after a project's last use. Until a second day agrees, the clock may be wrong."""
    days = reader.active_days(project)
    earlier = bisect_left(days, today)
    return earlier > 0 and today - days[earlier - 1] > _JUMP_DAYS


def repair(store: Store, today: int, *, wait: bool) -> None:
    """Dates back the memories that were stored, used or returned while the clock was ahead, which would not age."""
    limit = today + _JUMP_DAYS
    with store.snapshot() as reader:
        found = [
            m for name in reader.project_names() if _was_ahead(reader, name, today) for m in _later(reader, name, limit)
        ]
    for memory in found:
        confidence, hit_at = _before_jump(store, memory, limit)
        with store.transaction("correct the clock", "treering", wait=wait) as tx:
            values: dict[str, Any] = {"confidence": confidence, "hit_at": hit_at}
            if _is_after(memory.used_at, limit):
                values = {"used_at": tx.at, "hit_at": hit_at}
            if _is_after(memory.stored_at or memory.created_at, limit):
                values["stored_at"] = tx.at
            if tx.reader.node(memory.id):
                tx.memory(memory.id, **values)


def _was_ahead(reader: Reader, project: str, today: int) -> bool:
    days = reader.active_days(project)
    wrong = len(days) - bisect_right(days, today + _JUMP_DAYS)
    return 0 < wrong <= _WRONG_DAYS and day_of(reader.project(project).created_at) <= today


def _later(reader: Reader, project: str, limit: int) -> list[Memory]:
    current = Selection("memories", project, current=True)
    cohorts = {
        cohort_of(memory)
        for memory, _ in reader.cohorts(current)
        if any(_is_after(at, limit) for at in (memory.stored_at or memory.created_at, memory.used_at, memory.hit_at))
    }
    return list(reader.select(replace(current, cohorts=cohorts))) if cohorts else []


def _before_jump(store: Store, memory: Memory, limit: int) -> tuple[float, datetime | None]:
    """Returns a memory's confidence and last hit as the journal had them while the clock was right."""
    values: dict[str, Any] = {"confidence": memory.confidence, "hit_at": None}
    for entry in store.history(memory.id):
        if not _is_after(datetime.fromisoformat(entry["at"]), limit):
            for op in entry["ops"]:
                values |= op["set"] if op.get("id") == memory.id else {}
    hit_at = values["hit_at"]
    return values["confidence"], datetime.fromisoformat(hit_at) if isinstance(hit_at, str) else hit_at


def _is_after(moment: datetime | None, day: int) -> bool:
    return moment is not None and day_of(moment) > day
