"""Marks as personal what releases before 0.4.0 captured: the turns of sessions, and the preferences found in them."""

from __future__ import annotations

from collections.abc import Collection

from treering.graph.callers import as_service
from treering.graph.model import Memory
from treering.graph.reach import SESSION, is_turn
from treering.service.store.store import Store
from treering.service.text.reach_cues import is_about_manner


def mark_personal(store: Store, token_names: Collection[str]) -> None:
    """Gives each to the token that wrote it, as the journal tells. A store with no such turn is left as it is."""
    if not store.state.last_member("shared turns"):
        return
    with as_service(), store.transaction("upgrade") as tx:
        captured = (m for m in tx.reader.scan(("memories",)) if (m.source or "").startswith(SESSION) or is_turn(m))
        unmarked = {m.id: m for m in captured if (is_turn(m) or _is_taste(m)) and not (m.personal or m.event)}
        # By source, since the service itself rewrites a turn from which something is forgotten.
        writers: dict[str, str] = {}
        for entry in store.journal.history():
            if (name := entry.get("author", "").partition(" (")[0]) in token_names:
                for op in entry["ops"]:
                    if op["op"] == "put" and "project" in op["set"] and (memory := unmarked.get(op["id"])):
                        writers.setdefault(memory.source or memory.id, name)
        for memory in unmarked.values():
            tx.memory(memory.id, personal=True, owner=writers.get(memory.source or memory.id))


def _is_taste(memory: Memory) -> bool:
    return memory.kind == "preference" or is_about_manner(memory.text)
