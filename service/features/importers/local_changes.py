"""Reads from the history what was done in Treering to an imported memory, which an import must not overwrite."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from treering.graph.model import Edge
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.service.store.store import Store

EDITED = " was edited"  # how the reason ends when a new version in the source supersedes the old
# What holds for an entry however it is worded. That it was confirmed or retracted holds for one wording only.
_OUTLASTS_EDITS = ("priority", "kind", "tags", "paths", "branch", "personal")


def is_edit(edge: Edge | None) -> bool:
    """Tells whether a supersession stands for an edit in the source. Forgetting the new version blanks the reason."""
    return edge is not None and (edge.reason.endswith(EDITED) or not edge.reason)


def with_local_changes(
    store: Store, reader: Reader, fields: dict[str, Any], last: str, *, edited: bool = False
) -> dict[str, Any]:
    """Overrides the fields that a source gives with those set here on the memory `last` or on its earlier versions.

    With `edited`, the fields are for the version that is to replace it.
    """
    fields, tags, versions = dict(fields), list[str](), [last]
    while earlier := [old for old in reader.targets("supersedes", versions[0]) if is_edit(reader.supersession(old))]:
        versions.insert(0, earlier[0])
    for memory_id in versions:
        for is_local, op in _operations(store, memory_id):
            changes = op["set"] if op.get("id") == memory_id else {}
            is_same_text = memory_id == last and not edited
            kept = {*_OUTLASTS_EDITS, *(("certainty", "retracted") if is_same_text else ())}
            # A sync brings a memory with a teammate's labels, of which it is unknown whether their file gave them.
            if "text" in changes or "source" in changes:
                kept = {"priority", "kind", "certainty", "tags"} if is_same_text and "text" in changes else set()
            for name in kept.intersection(changes) if is_local else ():
                value = changes[name]
                if name == "tags":
                    stay = (tag for tag in fields[name] if tag in value or tag not in tags)
                    value = list(dict.fromkeys([*stay, *(tag for tag in value if tag not in tags)]))
                fields[name] = value
            tags = changes.get("tags", [] if "text" in changes else tags)
    return fields


def was_superseded_or_restored_here(store: Store, memory_id: str) -> bool:
    """Tells whether the last change to what replaces a memory was made by something other than an import."""
    edge = "supersedes", memory_id
    changes = [local for local, op in _operations(store, memory_id) if (op.get("relation"), op.get("target")) == edge]
    return any(changes[-1:])


def _operations(store: Store, memory_id: str) -> Iterator[tuple[bool, Op]]:
    return ((entry["action"] != "import", op) for entry in store.history(memory_id) for op in entry["ops"])
