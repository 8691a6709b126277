"""Mirrors a tracker's notes as memories: the comments on a task, or what the tracker was asked to remember."""

from __future__ import annotations

from typing import Any

from treering.graph import rules
from treering.graph.model import Memory, new_id
from treering.graph.transaction import Transaction
from treering.service.base import limits
from treering.service.features.importers.local_changes import EDITED, is_edit, with_local_changes
from treering.service.store.store import Store

Note = dict[str, Any]  # the fields of a memory


def notes_source(tracker: str, origin: str) -> str:
    """Returns the `source` of the notes that a tracker was asked to remember."""
    return f"{tracker}:{origin}"[: limits.NAME_CHARS]


def merge_notes(
    store: Store, tx: Transaction, project: str, created: set[str], seed: str, notes: list[Note], stored: list[Memory]
) -> dict[str, bool]:
    """Makes notes current in place of those `stored`, and returns their ids, each with whether it has changed.

    The ids derive from `seed` and the text. Those of the notes that are new, and no edit, are added to `created`.
    """
    reader, held = tx.reader, dict[str, bool]()
    for note in notes:
        memory_id = new_id("m", seed, "comment", note["text"])
        # A text that an edit had replaced comes back as a new version.
        while is_edit(reader.supersession(memory_id)):
            memory_id = new_id("m", memory_id)
        if (memory := reader.find_memory(memory_id)) is None:
            created.add(tx.memory(memory_id, project=project, **note).id)
        elif memory.forgotten:
            continue
        elif memory.retracted or (memory.source, memory.ref) != (note["source"], note["ref"]):
            kept = with_local_changes(store, reader, {"retracted": False, "tags": []}, memory_id)
            tx.memory(memory_id, source=note["source"], ref=note["ref"], retracted=kept["retracted"])
        held[memory_id] = reader.memory(memory_id) != memory
    new = {_identity(reader.memory(key)): reader.memory(key) for key in held if key in created}
    for old in (memory for memory in stored if memory.id not in held and reader.is_current(memory.id)):
        if edited := new.pop(_identity(old), None):
            tx.memory(edited.id, **with_local_changes(store, reader, {"tags": []}, old.id, edited=True))
            rules.supersede(tx, old, edited, f"{old.ref}{EDITED}")
            created.discard(edited.id)
        else:
            tx.memory(old.id, retracted=True)
    return held


def _identity(note: Memory) -> tuple[object, ...]:
    """A comment is known by its task, its author and its time, and a remembered note by its key."""
    return note.ref, note.author, note.stored_at and note.created_at
