"""Makes a project's memories agree with the entries of files.

An entry's id is derived from its text. That is how one that was forgotten, and of which only the id is left, is known.
"""

from __future__ import annotations

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import time
from itertools import chain, count, takewhile
from typing import Any

from treering.embeddings.terms import terms
from treering.graph import rules
from treering.graph.model import Edge, Memory, new_id
from treering.graph.reader import Reader
from treering.graph.transaction import Transaction
from treering.service.base import limits
from treering.service.features.importers.entries import ImportEntry
from treering.service.features.importers.local_changes import (
    EDITED,
    is_edit,
    was_superseded_or_restored_here,
    with_local_changes,
)
from treering.service.features.importers.rules_scope import is_main_rules_file
from treering.service.features.importers.source_paths import SourcePath, SourcePaths, join_source_keys
from treering.service.memories.file_sources import document_of, from_files, source_keys
from treering.service.schemas.imports import ImportReport
from treering.service.store.store import Store
from treering.service.text.sanitize import safe_line

# The share of their terms that two texts have in common if one is an edit of the other.
_SIMILAR_UNDER_ONE_HEADING, _SIMILAR = 0.4, 0.7
_MAX_PAIRS = 250_000
_UNSTATED = {"kind": "note", "certainty": "inferred", "priority": "P1", "tags": (), "paths": (), "personal": False}

# Each file that has an entry, with the entry as it stands there. Several files with one entry make one memory.
_Copies = list[tuple[SourcePath, ImportEntry]]


class Reconciler:
    """Adds, updates and retracts imported memories, and counts them in a report."""

    def __init__(self, store: Store, tx: Transaction, report: ImportReport, paths: SourcePaths) -> None:
        self._store, self.tx, self._report, self._paths = store, tx, report, paths
        self.added: list[str] = []  # the ids of memories that are new, or that a file holds again
        self.removed = 0
        self.by_file: defaultdict[str, list[Memory]] = defaultdict(list)
        self._read: set[str] = set()  # the keys of the files whose whole content this import knows
        self._seeds = tx.reader.id_seeds(report.project)
        # A clone that calls the project otherwise derives other ids, so what it imported is found by its text.
        self._by_text: defaultdict[str, list[str]] = defaultdict(list)
        for memory in from_files(tx.reader, report.project):
            self._by_text[_normalised(memory.text)].append(memory.id)
            for key in source_keys(memory):
                self.by_file[key].append(memory)

    def steps(self, files: dict[SourcePath, list[ImportEntry]]) -> Iterator[None]:
        """Stores the entries, and yields after each memory, when `tx` may be replaced by the next transaction.

        If that breaks off, importing again gives the same store.
        """
        wanted: defaultdict[tuple[str, str], _Copies] = defaultdict(list)
        for source, entry in ((source, entry) for source, entries in files.items() for entry in entries):
            wanted[entry.heading, _normalised(entry.text)].append((source, entry))
        self._read = {source.key for source in files}
        self._read |= set(self._former_keys(files, {text for _, text in wanted}))
        held = {memory.id: memory for key in sorted(self._read) for memory in self.by_file.get(key, ())}
        taken: set[str] = set()

        def is_spare(memory: Memory) -> bool:
            in_place = (memory.heading, _normalised(memory.text)) in wanted
            return not (in_place or memory.id in taken or self._other_files(memory))

        stored: dict[tuple[str, str], Memory | None] = {}
        for place, copies in wanted.items():
            stored[place] = found = self._find(copies[0][1], is_spare)
            taken.add(found.id if found else "")
        new = {place: copies[0] for place, copies in wanted.items() if stored[place] is None}
        filled = {source.key for source, entries in files.items() if entries}
        edits = _match_edits(new, [*filter(is_spare, held.values())], filled)
        for place, copies in wanted.items():
            # Looked up again, since others may have written between two transactions.
            memory = self.tx.reader.memory(found.id) if (found := stored[place]) else self._find(copies[0][1])
            if memory and memory.forgotten:
                self._report.skip(copies[0][0].name, "an entry was forgotten, and stays so")
            else:
                held.pop(self._write(copies, memory, edits.get(place)), None)
            yield
        for memory_id in held:
            self._release(memory_id)
            yield

    def _former_keys(self, files: dict[SourcePath, list[ImportEntry]], texts: set[str]) -> Iterator[str]:
        """Yields the keys under which these files were imported before they, or their folder, were renamed."""
        paths, gone = self._paths, defaultdict(list)
        names = {self._report.project, *self._seeds}  # one may be the label of the repository before it was moved
        names -= {source.key.partition("/")[0] for source in files}
        new_rules = {posixpath.dirname(key) for key in self._read - self.by_file.keys() if is_main_rules_file(key)}
        for key in self.by_file.keys() - self._read:
            missing, label = paths.missing(key), key.partition("/")[0]
            replaced = is_main_rules_file(key) and posixpath.dirname(key) in new_rules
            if paths.present_key(key) in self._read or (missing and replaced):
                yield key
            elif missing or label in names:
                gone[missing or label].append(key)
        places = {(source.name, entry.heading) for source, entries in files.items() for entry in entries}
        for origin, keys in gone.items():
            had = [memory for key in keys for memory in self.by_file[key]]
            # In a folder that has vanished, an entry that was edited as well is known by its place.
            edited = places if origin not in names else set()
            found = sum(_normalised(m.text) in texts or (document_of(m), m.heading) in edited for m in had)
            yield from keys if 2 * found >= len(had) else ()

    def _other_files(self, memory: Memory) -> list[str]:
        return [key for key in source_keys(memory) if key not in self._read and not self._paths.missing(key)]

    def _with_text(self, entry: ImportEntry) -> list[Memory]:
        """Finds the memories that have an entry's text. Those that a file holds come first."""
        reader = self.tx.reader
        ids = derived_ids(reader, self._seeds, entry) + self._by_text[_normalised(entry.text)]
        return sorted(map(reader.memory, dict.fromkeys(ids)), key=lambda memory: not source_keys(memory))

    def _find(self, entry: ImportEntry, is_spare: Callable[[Memory], bool] = lambda _: False) -> Memory | None:
        """Finds an entry's memory: under its heading, or a spare one that it has moved from, or a forgotten one."""
        known = self._with_text(entry)
        live = [m for m in known if not (m.forgotten or self._was_edited(m))]
        same = (m for m in live if m.heading == entry.heading)
        return next(chain(same, filter(is_spare, live), (m for m in known if m.forgotten)), None)

    def _was_edited(self, memory: Memory) -> bool:
        """Tells whether an edit replaced a memory. If that was another clone's, the memory still names its file."""
        edge = self._successor(memory.id)
        return is_edit(edge) and bool((edge and edge.reason) or not source_keys(memory))

    def _last_version(self, entry: ImportEntry) -> Memory | None:
        """Finds what an entry's text was once edited into, if no file holds that any more."""
        for memory in self._with_text(entry):
            while (edge := self._successor(memory.id)) and is_edit(edge):
                memory = self.tx.reader.memory(edge.source)
            if memory.retracted and not memory.source and memory.text != entry.text:
                return memory
        return None

    def _successor(self, memory_id: str) -> Edge | None:
        return self.tx.reader.supersession(memory_id)

    def _write(self, copies: _Copies, memory: Memory | None, old: Memory | None) -> str:
        """Creates or updates an entry's memory, which replaces `old`, and returns its id."""
        tx, report = self.tx, self._report
        others = self._other_files(memory) if memory else []
        source, entry = min(copies, key=lambda copy: (copy[1].fields.get("priority", "P1"), copy[0].name))
        fields = _combined(source, entry, copies, memory if others else None)
        keys = join_source_keys([*others, source.key, *(each.key for each, _ in copies)])
        report.unchanged += len({each for each, _ in copies}) - 1
        if memory:
            fields.pop("confidence", None)
            fields["retracted"] &= not self._successor(memory.id)
            stored_at = memory.stored_at or memory.created_at
            # A date from a file has no time of day. Any other is that of an import, here or in another clone.
            undated = stored_at if memory.created_at.time() == time.min else memory.created_at
            fields["created_at"] = fields.get("created_at") or undated
            if any((tuple(new) if type(new) is list else new) != getattr(memory, key) for key, new in fields.items()):
                fields = with_local_changes(self._store, tx.reader, fields, memory.id)
            is_changed = tx.memory(memory.id, **fields) != memory
            dated = fields["created_at"] != stored_at
            same_files = set(source_keys(memory)) == {*others, *(each.key for each, _ in copies)}
            tx.memory(memory.id, source=memory.source if same_files else keys, stored_at=stored_at if dated else None)
            self.added += [] if source_keys(memory) else [memory.id]
            report.updated += is_changed
            report.unchanged += not is_changed
            return memory.id
        old = tx.reader.memory(old.id) if old and tx.reader.node(old.id) else self._last_version(entry)
        if old:
            fields = with_local_changes(self._store, tx.reader, fields, old.id, edited=True) | {"files": old.files}
        own = next(key for key in _candidate_ids(self._seeds[0], entry) if tx.whole.find_memory(key) is None)
        memory = tx.memory(own, **{"author": tx.author} | fields, project=report.project, text=entry.text, source=keys)
        self.added.append(memory.id)
        report.updated += old is not None
        report.created += old is None
        if old:
            # A link that a file stated is made again from the new text. A correction made in Treering stays beside it.
            if (edge := self._successor(old.id)) and not was_superseded_or_restored_here(self._store, old.id):
                tx.unlink("supersedes", edge.source, old.id)
            if not self._successor(old.id):
                rules.supersede(tx, old, memory, safe_line(source.name + EDITED))
            for event_id in tx.reader.targets("about", old.id):
                tx.link("about", memory.id, event_id)
            self._release(old.id)
        return memory.id

    def _release(self, memory_id: str) -> None:
        """Takes this import's files out of a memory's sources, and retracts the memory if no other file holds it."""
        others = self._other_files(self.tx.reader.memory(memory_id))
        self.tx.memory(memory_id, source=join_source_keys(others))
        if not others and self.tx.reader.is_current(memory_id):
            self.tx.memory(memory_id, retracted=True)
            self.removed += 1


def _combined(source: SourcePath, entry: ImportEntry, copies: _Copies, stored: Memory | None) -> dict[str, Any]:
    """Returns an entry's fields, so that it holds wherever any copy does. `stored` stands for copies not read now."""
    name = source.name[-limits.NAME_CHARS :]
    ref = safe_line((f"{name}#{entry.section}" if entry.section else name)[: limits.NAME_CHARS].strip())
    each: list[dict[str, Any]] = [_UNSTATED | {"retracted": False} | copy.fields for _, copy in copies]
    fields: dict[str, Any] = _UNSTATED | entry.fields | {"heading": entry.heading, "ref": ref}
    if stored:
        each.append({key: getattr(stored, key) for key in (*fields, "retracted", "created_at")})
        fields = each[-1] | {"priority": min(stored.priority, fields["priority"])}
    paths = dict.fromkeys(path for copy in each for path in copy["paths"])
    joined = sorted(paths)[: limits.LIST_ITEMS] if len(each) > 1 else list(paths)
    fields["paths"] = joined if all(copy["paths"] for copy in each) else ()
    return fields | {key: all(copy[key] for copy in each) for key in ("personal", "retracted")}


def derived_ids(reader: Reader, seeds: Iterable[str], entry: ImportEntry) -> list[str]:
    """Returns the ids of the memories that imports have made of an entry's text, also of forgotten ones."""
    return [key for seed in seeds for key in takewhile(reader.find_memory, _candidate_ids(seed, entry))]


def _candidate_ids(seed: str, entry: ImportEntry) -> Iterator[str]:
    text = _normalised(entry.text)
    return (new_id("m", "import", seed, text, str(number)) for number in count())


def _normalised(text: str) -> str:
    lines = unicodedata.normalize("NFKC", text).expandtabs(4).split("\n")
    return "\n".join(filter(None, map(str.rstrip, lines)))


def _match_edits(
    new: dict[tuple[str, str], tuple[SourcePath, ImportEntry]], gone: list[Memory], filled: set[str]
) -> dict[tuple[str, str], Memory]:
    """Pairs each new entry that is an edit with the memory that it replaces, of its own file or a vanished one."""
    words = {memory.id: set(terms(memory.text[:5_000])) for memory in gone}
    near: defaultdict[tuple[str, ...], list[Memory]] = defaultdict(list)
    for memory in gone:
        for key in filled.intersection(source_keys(memory)) or [""]:
            near[key,].append(memory)
            near[key, memory.heading].append(memory)
    scored = []
    for place, (source, entry) in new.items() if gone else ():
        own = set(terms(entry.text[:5_000]))
        for key in source.key, "":
            for memory in near[key,] if len(new) * len(near[key,]) <= _MAX_PAIRS else near[key, entry.heading][:50]:
                similarity = 2 * len(own & words[memory.id]) / (len(own) + len(words[memory.id]) or 1)
                same_heading = memory.heading == entry.heading
                if similarity >= (_SIMILAR_UNDER_ONE_HEADING if same_heading else _SIMILAR) or (
                    same_heading and entry.owns_heading and key
                ):
                    scored.append((-similarity - same_heading, place, memory.id, memory))
    edits: dict[tuple[str, str], Memory] = {}
    for _, place, memory_id, memory in sorted(scored, key=lambda row: row[:3]):
        if place not in edits and words.pop(memory_id, None) is not None:
            edits[place] = memory
    return edits
