"""Adds memories and new versions of them inside a transaction."""

from __future__ import annotations

import posixpath
from collections.abc import Container
from typing import Any

from treering.errors import InvalidInput
from treering.graph import lookup, reach
from treering.graph.model import GLOBAL, Memory
from treering.graph.transaction import Transaction
from treering.service.memories import branches, file_refs, supersession
from treering.service.schemas.memories import MemoryEdit, NewMemory
from treering.service.text import redaction_retries
from treering.service.text.reach_cues import is_about_manner
from treering.service.text.redaction import is_redacted
from treering.service.text.transcripts.model import Finding


def add_memory(tx: Transaction, new: NewMemory, memory_id: str | None = None) -> Memory:
    """Stores a memory with its edges, even if the same text is stored already."""
    previous = tx.reader.last_in_thread(new.project, new.thread) if new.thread else None
    fields = new.model_dump(exclude={"about", "links", "root"}) | file_fields(tx, new)
    fields["personal"] = is_personal(new)
    memory = tx.memory(memory_id, **fields | {"author": new.author or tx.author, "heading": new.heading or ""})
    link_given(tx, memory, new)
    redaction_retries.note_stored(memory.id)
    if previous:
        tx.link("follows", memory.id, previous)
    return memory


def is_personal(new: NewMemory | Finding) -> bool:
    """Tells whether a new memory stays with its author. Unless it says otherwise, someone's taste does."""
    return new.kind == "preference" or is_about_manner(new.text) if new.personal is None else new.personal


def repeats(tx: Transaction, new: NewMemory, stored: Memory) -> bool:
    """Tells whether a new memory with a stored one's words is for the same people and places.

    Words that lost a secret may have differed in it, so they repeat only by an intact `ref`, or as a retry.
    """
    if is_redacted(new.ref or f"{new.heading} {new.text}") and not redaction_retries.is_retry_of(stored.id):
        return False
    limits = reach.reach_of(stored)
    people = {None: (None, tx.writer.person), True: (tx.writer.person,), False: (None,)}[new.personal]
    return limits.only_for in people and (limits.branch, {*limits.paths}) == (new.branch, {*new.paths})


def relabel(tx: Transaction, memory: Memory, change: MemoryEdit) -> Memory:
    """Changes a memory's labels and reach."""
    if reach.is_turn(memory) and change.personal is False:
        raise InvalidInput(f"{memory.id} is a turn of a session, which is never shared.", "Remember what it says.")
    changes = change.model_dump(exclude={"project"}, exclude_none=True)
    return tx.memory(memory.id, **changes | ({"branch": None} if change.branch == "" else {}))


def revise(tx: Transaction, old: Memory, reason: str, *, carried: Container[str] = (), **given: object) -> Memory:
    """Supersedes a memory with a new version, which takes over its labels, its reach and what it is about.

    A version that is `given` a branch of its own takes the place only at the merge.
    """
    kept = supersession.place_of(old)
    kept["file_hashes"] = file_refs.content_hashes(old.files, file_refs.root_of(tx.reader, old.project))
    if given.get("branch", old.branch) != old.branch:
        new = tx.memory(None, **(kept | {"author": tx.author, "event": None, "role": None} | given))
        return branches.overrule(tx, old, new, reason)
    new = tx.memory(None, **(kept | {"author": tx.author, "ref": old.ref if old.event else None} | given))
    supersession.supersede(tx, old, new, reason, carried)
    supersession.hand_on_edges(tx, old, new)
    return new


def link_given(tx: Transaction, memory: Memory, new: NewMemory) -> None:
    """Adds the edges that a request names in `about` and `links`."""
    for name in new.about:
        tx.link("about", memory.id, lookup.event(tx.reader, name, new.project).id)
    for name in new.links:
        if (other := lookup.memory(tx.reader, name, new.project)).id != memory.id:
            tx.link("links_to", memory.id, other.id)


def file_fields(tx: Transaction, new: NewMemory) -> dict[str, Any]:
    """Returns a new memory's `files` and `file_hashes`, and remembers the project's folder."""
    # What holds for every project has no one folder, so its paths stay whole.
    given = new.root if new.files and new.project != GLOBAL else None
    if given:
        tx.project(new.project, root=given)
    root = file_refs.root_of(tx.reader, new.project, given)
    paths = [file_refs.relative_path(posixpath.join(new.root or "", path), root) for path in new.files]
    return {"files": paths, "file_hashes": file_refs.content_hashes(paths, root)}
