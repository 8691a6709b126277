"""Makes a project's memories agree with the entries of files.

An entry's id is derived from its text. That is how one that was forgotten, and of which only the id is left, is known.
"""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, takewhile

from treering.embeddings.terms import terms
from treering.graph import rules
from treering.graph.model import Memory, new_id
from treering.graph.transaction import Transaction
from treering.service.base import limits
from treering.service.features.importers.entries import ImportEntry
from treering.service.features.importers.source_paths import SourcePath, SourcePaths, join_source_keys
from treering.service.memories.file_sources import from_files, source_keys
from treering.service.schemas.imports import ImportReport
from treering.service.text.sanitize import safe_line

# The share of their terms that two texts have in common if one is an edit of the other.
_SIMILAR_UNDER_ONE_HEADING, _SIMILAR = 0.4, 0.7
_MAX_PAIRS = 250_000


class Reconciler:
    """Adds, updates and retracts imported memories within one transaction, and counts them in a report."""

    def __init__(self, tx: Transaction, report: ImportReport, paths: SourcePaths) -> None:
        self._tx, self._report, self._paths = tx, report, paths
        self._by_file: defaultdict[str, list[str]] = defaultdict(list)
        self.added: list[str] = []  # the ids of memories that are new, or that a file holds again
        self.removed = 0
        self._seeds = tx.reader.id_seeds(report.project)
        # A clone that calls the project otherwise derives other ids, so what it imported is found by its text.
        self._by_text: defaultdict[str, list[str]] = defaultdict(list)
        for memory in from_files(tx.reader, report.project):
            self._by_text[_normalised(memory.text)].append(memory.id)
            for key in source_keys(memory):
                self._by_file[key].append(memory.id)

    def run(self, files: list[tuple[SourcePath, list[ImportEntry]]]) -> None:
        """Stores each file's entries. All that stays is settled before anything goes, so an entry may move."""
        changes = [(source, *self._match_unchanged(source, entries)) for source, entries in files]
        for source, new, gone in changes:
            memories = [self._tx.reader.memory(memory_id) for memory_id in gone]
            edits = _match_edits(new, [memory for memory in memories if not self._other_files(memory, source.key)])
            for position, entry in enumerate(new):
                self._add(source, entry, edits.get(position))
            for memory_id in gone:
                self._release(source.key, memory_id)

    def is_all_new(self, source: SourcePath, entries: list[ImportEntry]) -> bool:
        """Tells whether the project has nothing from a file, and none of its entries from elsewhere."""
        return source.key not in self._by_file and not any(map(self._known, entries))

    def go_on_in(self, tx: Transaction) -> None:
        """Moves on to another transaction, in which it may `run` parts of the files that were all new."""
        self._tx = tx

    def release_deleted_files(self, present: set[str]) -> None:
        """Releases the memories of files under the root that are neither among the keys `present` nor on disk."""
        for key in self._by_file.keys() - present:
            if self._paths.is_under_root(key) and self._paths.has_gone(key):
                for memory_id in self._by_file[key]:
                    self._release(key, memory_id)

    def _release(self, key: str, memory_id: str) -> None:
        """Takes a file out of a memory's sources, and retracts the memory if no other file holds it."""
        memory = self._tx.reader.memory(memory_id)
        others = self._other_files(memory, key)
        self._tx.memory(memory_id, source=join_source_keys(others))
        if not others and self._tx.reader.is_current(memory_id):
            self._tx.memory(memory_id, retracted=True)
            self.removed += 1

    def _other_files(self, memory: Memory, key: str) -> list[str]:
        return [other for other in source_keys(memory) if other != key and not self._paths.has_gone(other)]

    def _known(self, entry: ImportEntry) -> list[Memory]:
        """Finds the memories that have an entry's text. Those that a file holds come first."""
        reader = self._tx.reader
        ids = [key for seed in self._seeds for key in takewhile(reader.find_memory, _candidate_ids(seed, entry))]
        ids += self._by_text[_normalised(entry.text)]
        return sorted(map(reader.memory, dict.fromkeys(ids)), key=lambda memory: not source_keys(memory))

    def _match_unchanged(self, source: SourcePath, entries: list[ImportEntry]) -> tuple[list[ImportEntry], list[str]]:
        """Refreshes the entries that are stored. Returns the new ones, and the ids that the file has lost."""
        gone, new = dict.fromkeys(self._by_file[source.key]), []
        written = {(entry.heading, entry.text): entry for entry in entries}
        for entry in written.values():
            known = self._known(entry)
            live = [m for m in known if not m.forgotten and (source_keys(m) or not self._tx.reader.supersession(m.id))]
            moved = (m for m in live if m.id in gone and (m.heading, entry.text) not in written)
            if memory := next((m for m in live if m.heading == entry.heading), None) or next(moved, None):
                gone.pop(memory.id, None)
                self._refresh(source, entry, memory)
            elif any(m.forgotten for m in known):
                self._report.skipped += 1
            else:
                new.append(entry)
        return new, list(gone)

    def _refresh(self, source: SourcePath, entry: ImportEntry, memory: Memory) -> None:
        tx, keys = self._tx, source_keys(memory)
        if source.key not in keys:
            tx.memory(memory.id, source=join_source_keys([*self._other_files(memory, source.key), source.key]))
        mark = len(tx.ops)
        if not keys:
            tx.memory(memory.id, retracted=entry.retracted)
            self.added.append(memory.id)
        if memory.heading != entry.heading or not (source.key in keys or self._other_files(memory, source.key)):
            tx.memory(memory.id, heading=entry.heading, ref=_ref(source, entry))
        stated = entry.stated | {"tags": list(dict.fromkeys([*memory.tags, *entry.stated.get("tags", ())]))}
        if memory.used_at and memory.certainty == "confirmed":
            stated.pop("certainty", None)
        if (paths := stated.pop("paths", None)) is not None and not memory.event:
            if self._other_files(memory, source.key):  # it holds wherever any of its files does
                paths = list(dict.fromkeys([*memory.paths, *paths])) if memory.paths and paths else []
            tx.memory(memory.id, paths=paths)
        if source_keys(tx.reader.memory(memory.id))[:1] == [source.key]:
            tx.memory(memory.id, **stated)
        self._report.updated += len(tx.ops) > mark
        self._report.unchanged += len(tx.ops) == mark

    def _add(self, source: SourcePath, entry: ImportEntry, old: Memory | None) -> None:
        tx, reader = self._tx, self._tx.reader
        duplicates = (m for m in self._known(entry) if m.heading == entry.heading and source_keys(m))
        if duplicate := next(duplicates, None):  # an earlier file of this import has it too
            self._refresh(source, entry, duplicate)
            if old and not reader.supersession(old.id) and reader.is_current(duplicate.id):
                rules.supersede(tx, old, duplicate, _edited(source))
            return
        fields = entry.initial | ({"priority": old.priority, "files": old.files} if old else {}) | entry.stated
        memory = tx.memory(
            next(key for key in _candidate_ids(self._seeds[0], entry) if tx.whole.find_memory(key) is None),
            **{"author": tx.author} | fields,
            project=self._report.project,
            text=entry.text,
            heading=entry.heading,
            ref=_ref(source, entry),
            source=join_source_keys([source.key]),
            retracted=entry.retracted,
        )
        self.added.append(memory.id)
        self._report.updated += old is not None
        self._report.created += old is None
        if old is None:
            return
        # A link that a file stated is made again from the new text. A correction made in Treering stays beside it.
        if (edge := reader.supersession(old.id)) and source_keys(reader.newest(old.id) or reader.memory(edge.source)):
            tx.unlink("supersedes", edge.source, old.id)
        if not reader.supersession(old.id):
            rules.supersede(tx, old, memory, _edited(source))
        for event_id in reader.targets("about", old.id):
            tx.link("about", memory.id, event_id)


def _candidate_ids(seed: str, entry: ImportEntry) -> Iterator[str]:
    text = _normalised(entry.text)
    return (new_id("m", "import", seed, text, str(number)) for number in count())


def _normalised(text: str) -> str:
    lines = unicodedata.normalize("NFKC", text).expandtabs(4).split("\n")
    return "\n".join(filter(None, map(str.rstrip, lines)))


def _ref(source: SourcePath, entry: ImportEntry) -> str:
    name = source.name[-limits.NAME_CHARS :]
    return safe_line((f"{name}#{entry.section}" if entry.section else name)[: limits.NAME_CHARS].strip())


def _edited(source: SourcePath) -> str:
    return safe_line(f"{source.name} was edited")


def _match_edits(new: list[ImportEntry], gone: list[Memory]) -> dict[int, Memory]:
    """Maps the position of each new entry that is an edit to the memory that it replaces."""
    words = {memory.id: set(terms(memory.text[:5_000])) for memory in gone}
    by_heading: defaultdict[str, list[Memory]] = defaultdict(list)
    for memory in gone:
        by_heading[memory.heading].append(memory)
    scored = []
    for position, entry in enumerate(new if gone else ()):
        own = set(terms(entry.text[:5_000]))
        for memory in gone if len(new) * len(gone) <= _MAX_PAIRS else by_heading[entry.heading][:50]:
            similarity = 2 * len(own & words[memory.id]) / (len(own) + len(words[memory.id]) or 1)
            same_heading = memory.heading == entry.heading
            if similarity >= _SIMILAR or (
                same_heading and (entry.owns_heading or similarity >= _SIMILAR_UNDER_ONE_HEADING)
            ):
                scored.append((-similarity - same_heading, position, memory.id, memory))
    edits: dict[int, Memory] = {}
    for _, position, memory_id, memory in sorted(scored, key=lambda row: row[:3]):
        if position not in edits and words.pop(memory_id, None) is not None:
            edits[position] = memory
    return edits
