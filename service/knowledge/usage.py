"""Confidence: how being found, used and confirmed raises it, and the stage that follows from it."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime

from treering.graph.model import Memory, Stage
from treering.graph.store import Store

HIT = 0.03
USE = 0.08
CONFIRMED = 0.95
SPROUT = 0.7


def raised(memory: Memory, gain: float) -> float:
    return round(min(1.0, memory.confidence + gain), 4)


def stage(memory: Memory) -> Stage:
    if memory.confidence >= 0.8:
        return "green"
    return "sprout" if memory.confidence >= SPROUT else "yellow"


class Usage:
    """Counts one hit a day at most. Hits are gathered and written together, so that no read waits for the disk."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._hits: dict[str, datetime] = {}

    def hit(self, node_ids: Iterable[str]) -> None:
        with self._store.lock:
            at = self._store.clock()
            for node_id in node_ids:
                memory = self._store.state.memories.get(node_id)
                if memory and (memory.hit_at is None or memory.hit_at.date() < at.date()):
                    self._hits[node_id] = at

    def flush(self) -> None:
        if not self._hits:
            return
        with self._store.transaction("hit") as tx:
            hits, self._hits = self._hits, {}
            for memory_id, at in hits.items():
                if not (memory := tx.state.memories[memory_id]).forgotten:
                    tx.memory(memory_id, confidence=raised(memory, HIT), hit_at=at)
