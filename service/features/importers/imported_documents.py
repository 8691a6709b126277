"""Lists the imported Markdown files by the repository or folder that they came from, and takes them back."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass

from treering.graph.model import Memory
from treering.graph.reader import Reader
from treering.service.features.importers.source_paths import join_source_keys
from treering.service.memories.file_sources import document_of, source_keys
from treering.service.schemas.imports import ImportView, UndoImport, UndoReport
from treering.service.store.store import Store

_IN_REPOSITORY = re.compile(r"([^/]+-[0-9a-f]{6})/(.+)")  # as `derive_project_name` names one


@dataclass(frozen=True)
class ImportedDocuments:
    """Entries are retracted as if they had left their files, so importing the files again restores them."""

    store: Store

    def list_in(self, project: str) -> list[ImportView]:
        """Returns an entry for each repository or folder of which a memory is current."""
        held: defaultdict[str, dict[str, Memory]] = defaultdict(dict)
        files: defaultdict[str, set[str]] = defaultdict(set)
        with self.store.snapshot() as reader:
            places = _places(reader, project)
            for memory in reader.memories_in(project):
                for origin, name in map(places.__getitem__, source_keys(memory)):
                    files[origin].add(name)
                    if reader.is_current(memory.id):
                        held[origin][memory.id] = memory
        return [
            ImportView(
                origin=origin,
                files=sorted(files[origin]),
                memories=len(memories),
                rules=[memory.text for memory in memories.values() if memory.priority == "P0"],
            )
            for origin, memories in held.items()
        ]

    def brought(self, project: str, found: ImportView) -> list[str]:
        """Returns the entries that no other import's file holds, and those that have since left the files."""
        with self.store.snapshot() as reader:
            places, memories = _places(reader, project), reader.memories_in(project)
        own = [m.id for m in memories if {places[key][0] for key in source_keys(m)} == {found.origin}]
        dropped = (memory for memory in memories if memory.retracted and not memory.source)
        return own + [memory.id for memory in dropped if (memory.ref or "").partition("#")[0] in found.files]

    def undo(self, request: UndoImport, found: ImportView, report: UndoReport) -> None:
        """Retracts the entries that no other file holds."""
        report.files = sorted(set(found.files if request.files is None else request.files))
        wanted = {(found.origin, name) for name in report.files}
        with self.store.transaction("undo") as tx:
            places = _places(tx.reader, request.project)
            for memory in tx.reader.memories_in(request.project):
                others = [key for key in source_keys(memory) if places[key] not in wanted]
                if others:
                    tx.memory(memory.id, source=join_source_keys(others))
                # One that was replaced keeps its source, or the next import would bring it back as new.
                elif source_keys(memory) and tx.reader.is_current(memory.id):
                    tx.memory(memory.id, source=None, retracted=True)
                    report.memories += 1
                    report.rules += [memory.text] if memory.priority == "P0" else []
            if request.dry_run:
                tx.roll_back()


def _places(reader: Reader, project: str) -> dict[str, tuple[str, str]]:
    """Splits the key of each imported file into its origin and its path there, which is what a `ref` begins with."""
    places: dict[str, tuple[str, str]] = {}
    for memory in reader.memories_in(project):
        name = document_of(memory)
        for key in source_keys(memory):
            if found := _IN_REPOSITORY.fullmatch(key):
                places[key] = found[1], found[2]
            elif key.endswith(f"/{name}"):
                places[key] = key.removesuffix(f"/{name}") or "/", name
            elif key == name or "/" not in key:  # piped, or sent over HTTP without a folder
                places[key] = key, key
            elif key not in places:
                folder, _, inside = key.rpartition("/") if posixpath.isabs(key) else key.partition("/")
                places[key] = folder or "/", inside
    return places
