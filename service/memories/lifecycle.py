"""Raises the confidence of memories that are used, and archives each day those whose confidence has run out."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

from treering.errors import StorageError
from treering.graph import traverse
from treering.graph.callers import as_service
from treering.graph.chain import decisions_of
from treering.graph.commits import is_commit
from treering.graph.model import GLOBAL, Memory
from treering.graph.reach import working_at
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.graph.selection import Selection, cohort_of
from treering.graph.transaction import Transaction
from treering.service.base.config import Config
from treering.service.memories import clock_jumps
from treering.service.memories.decay import WITHERED, Decay, day_of, is_active, last_used
from treering.service.store.store import Store, StoreBusy

log = logging.getLogger("treering")

# Of one answer, this many count as hit. Those further down were mostly there because there was room.
LEADING_HITS = 5
_SMALL_STORE = 5_000  # events and memories
_ARCHIVED_AT_ONCE = 500
_BOOKKEEPING = {"confidence", "hit_at", "archived", "active_on"}


class Lifecycle:
    """Hits and days of use are buffered and written together, so that no read waits for the disk."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._config = store, config
        self._hits: dict[str, datetime] = {}
        self._visits: set[tuple[int, str]] = set()
        self._buffers = threading.Lock()
        self._decayed_on = self._offered_on = 0
        self.decay = Decay(store.state, config)
        store.subscribe(self._on_write)

    @property
    def today(self) -> int:
        """The ordinal of the present day, by the store's clock."""
        return day_of(self._store.clock())

    def visit(self, project: str | None) -> None:
        """Notes that a project was used today. Use of any project is use of `global`."""
        with self._store.read() as reader:
            today = self.today
            for name in (project, GLOBAL):
                if name and reader.find_project(name) and not is_active(reader, name, today):
                    with self._buffers:
                        self._visits.add((today, name))

    def hit(self, node_ids: Iterable[str]) -> None:
        """Notes that a query returned these nodes.

        One hit a day counts, and only for a time after the last real use, so that being returned keeps nothing alive.
        """
        with self._store.read() as reader:
            at = self._store.clock()
            today = day_of(at)
            for memory in filter(None, map(reader.find_memory, node_ids)):
                if is_commit(memory):  # history does not age
                    continue
                used = last_used(memory)
                if not (
                    _hit_since(memory, today)
                    or memory.archived
                    or not 0 <= today - used <= self._config.hits_count_for_days
                ):
                    with self._buffers:
                        self._hits[memory.id] = at

    def trust(self, node_id: str) -> float:
        """Returns the confidence that ranks a memory today, less that of a new one. Call it inside a `read`.

        A hit changes no rank until the next day, so that the same question keeps giving the same pack.
        """
        if (memory := self._store.state.find_memory(node_id)) is None:
            return 0.0
        confidence = self.decay.unprotected(memory, today := self.today)
        if (at := memory.hit_at) and day_of(at) == today and at >= (memory.used_at or at):
            confidence = round(confidence - self._config.hit_gain, 4)
        return max(confidence, WITHERED) - self._config.new_confidence

    def use(self, tx: Transaction, memory: Memory) -> Memory:
        """Raises a memory's confidence because it was used. An archived one is restored."""
        if memory.archived:
            return self.restore(tx, memory)
        return tx.memory(memory.id, confidence=self._raised(memory, self._config.use_gain, tx.at), used_at=tx.at)

    def confirm(self, tx: Transaction, memory: Memory) -> Memory:
        """Marks a memory as vouched for by a person."""
        confidence = self._config.confirmed_confidence
        return tx.memory(memory.id, confidence=confidence, certainty="confirmed", used_at=tx.at, archived=False)

    def restore(self, tx: Transaction, memory: Memory) -> Memory:
        """Takes a memory out of the archive, with at least a new memory's confidence."""
        confidence = max(self.decay.confidence(memory, day_of(tx.at)), tx.new_confidence)
        return tx.memory(memory.id, confidence=confidence, used_at=tx.at, archived=False)

    def flush(self) -> None:
        """Writes the buffered hits and days of use."""
        if not (self._hits or self._visits):
            return
        with suppress(StoreBusy), as_service(), self._store.transaction("hit", "treering", wait=False) as tx:
            with self._buffers:
                hits, visits, self._hits, self._visits = self._hits, self._visits, {}, set()
            for day, project in sorted(visits):
                if day <= day_of(tx.at) and not is_active(tx.reader, project, day):
                    tx.project(project, active_on=date.fromordinal(day))
            for memory_id, at in hits.items():
                # Another node may have counted today's hit meanwhile.
                memory = tx.reader.memory(memory_id)
                if not (memory.forgotten or _hit_since(memory, day_of(at)) or day_of(at) > day_of(tx.at)):
                    tx.memory(memory_id, confidence=self._raised(memory, self._config.hit_gain, at), hit_at=at)

    def flush_if_free(self) -> None:
        """Writes the buffered hits and days of use before a read, unless that would make the read wait."""
        if (self._hits or self._visits) and self._store.is_free():
            self.flush()

    def run_daily_decay(self) -> None:
        """Archives what has withered, once a day. Call it before anything that reads or raises a confidence.

        A large store is left to `maintain`, and so is any while others use it, so that no request waits.
        """
        if self._offered_on != (today := self.today):
            size = self._store.state.size("memories") + self._store.state.size("events")
            if size <= _SMALL_STORE and self._store.is_free():
                self._decay(today, wait=False)
            self._offered_on = today

    def maintain(self) -> None:
        """Archives what has withered, unless that has been done today."""
        self._decay(self.today, wait=True)

    def _decay(self, today: int, *, wait: bool) -> None:
        if self._decayed_on == today:
            return
        try:
            with as_service(), working_at(None):
                self.flush()
                clock_jumps.repair(self._store, today, wait=wait)
                with self._store.snapshot() as reader:
                    changes = self._archive_changes(reader, today)
                for start in range(0, len(changes), _ARCHIVED_AT_ONCE):
                    with self._store.transaction("wither", "treering", wait=wait) as tx:
                        for memory_id, archived in changes[start : start + _ARCHIVED_AT_ONCE]:
                            self._set_archived(tx, tx.reader.memory(memory_id), archived, today)
        except StoreBusy:
            return
        except StorageError as error:
            log.warning("Withered memories could not be archived today: %s", error.cause)
        self._decayed_on = today

    def _archive_changes(self, reader: Reader, today: int) -> list[tuple[str, bool]]:
        """Returns the ids of the memories that go into the archive or come out of it, each with which."""
        current = Selection("memories", None, current=True)
        withered = [m for m, _ in reader.cohorts(current) if self.decay.unprotected(m, today) < WITHERED]
        protected = protected_memories(reader) if withered else set()
        changes = [(memory_id, False) for memory_id in sorted(protected) if reader.memory(memory_id).archived]
        for project in dict.fromkeys(memory.project for memory in withered):
            if clock_jumps.may_be_ahead(reader, project, today):
                continue
            if due := {cohort_of(m) for m in withered if m.project == project and not m.archived}:
                found = reader.select(replace(current, project=project, cohorts=due))
                changes += [(memory.id, True) for memory in found if memory.id not in protected]
        return changes

    def _set_archived(self, tx: Transaction, memory: Memory, archived: bool, today: int) -> None:
        """Leaves a memory alone if it has been used, replaced or forgotten since the snapshot."""
        if tx.reader.is_current(memory.id) and self.decay.unprotected(memory, today) < WITHERED:
            # The stored figure does not say on which day the round happened to run.
            figure = {"confidence": round(WITHERED - 0.01, 4)} if archived and not memory.archived else {}
            tx.memory(memory.id, archived=archived, **figure)

    def _raised(self, memory: Memory, gain: float, at: datetime) -> float:
        return round(min(1.0, self.decay.confidence(memory, day_of(at)) + gain), 4)

    def _on_write(self, ops: list[Op]) -> None:
        reader, projects = self._store.state, set()
        for op in ops:
            if op["op"] == "put" and not _BOOKKEEPING.issuperset(op["set"]) and (node := reader.node(op["id"])):
                projects.add(node.project)
        for project in projects:
            self.visit(project)


def protected_memories(reader: Reader) -> set[str]:
    """Returns the ids of the memories that open events rest on, which are never archived."""

    def neighbours(event_id: str) -> list[str]:
        parents, parts = reader.targets("part_of", event_id), reader.sources("part_of", event_id)
        return [*reader.targets("depends_on", event_id), *parents, *parts]

    events = traverse.reachable((event.id for event in reader.open_events(None)), neighbours)
    memories = (memory for event in events for memory in (*reader.produced_by(event), *decisions_of(reader, event)))
    return {newest.id for memory in memories if (newest := reader.newest(memory.id))}


def _hit_since(memory: Memory, day: int) -> bool:
    return memory.hit_at is not None and day_of(memory.hit_at) >= day
