"""Lists the tasks that were imported from a tracker, and takes them back."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from treering.graph.erasure import erase
from treering.graph.model import Event, Memory
from treering.graph.reader import Reader
from treering.service.features.importers.task_merge import ORIGIN, UNDONE
from treering.service.features.importers.task_notes import notes_source
from treering.service.memories.erasures import Erasures
from treering.service.schemas.imports import ImportView, UndoImport, UndoReport
from treering.service.store.store import Store

_TRACKER = "beads"  # the `source` of imported comments and results, and the origin of tasks for which 0.2.0 noted none


@dataclass(frozen=True)
class ImportedTasks:
    """An event cannot be retracted, so it is erased. One that has been worked on here is the user's own, and stays."""

    store: Store
    erasures: Erasures

    def list_in(self, project: str) -> list[ImportView]:
        """Returns the number of tasks from each origin."""
        with self.store.snapshot() as reader:
            imported = (event for event in reader.events_in(project) if event.imported)
            counts = Counter(_origin(event) for event in imported if not _was_worked_on(reader, event))
            notes = Counter(str(m.source) for m in reader.members("from", project, _TRACKER) if reader.is_current(m.id))
        return [ImportView(origin=origin, tasks=count) for origin, count in counts.items()] + [
            ImportView(origin=source.partition(":")[2], memories=count)
            for source, count in notes.items()
            if ":" in source
        ]

    def brought(self, project: str, found: ImportView) -> list[str]:
        """Returns the tasks, also those that were worked on here, and their comments."""
        with self.store.snapshot() as reader:
            own = _tasks(reader, project, found)
            refs = {event.ref for event in own}
            comments = [m for m in reader.memories_in(project) if m.source == _TRACKER and m.ref in refs]
            comments += _notes(reader, project, found)
        return [event.id for event in own] + [memory.id for memory in comments]

    def undo(self, request: UndoImport, found: ImportView, report: UndoReport) -> None:
        """Erases the tasks with their results, and retracts their comments."""
        if request.files is not None:
            return
        with self.store.transaction("undo") as tx:
            reader = tx.reader
            own = _tasks(reader, request.project, found)
            gone = [event for event in own if not _was_worked_on(reader, event)]
            report.tasks = len(gone)
            if kept := len(own) - len(gone):
                report.warnings.append(f"Tasks that were worked on here stay: {kept:,}.")
            notes = [note for note in _notes(reader, request.project, found) if reader.is_current(note.id)]
            report.memories += len(notes)
            for note in () if request.dry_run else notes:
                tx.memory(note.id, retracted=True, source=None)
            if request.dry_run or not gone:
                return
            refs = {event.ref for event in gone}
            for memory in reader.memories_in(request.project):
                if memory.source == _TRACKER and not memory.event and memory.ref in refs:
                    tx.memory(memory.id, retracted=True)
            for event in gone:
                for memory in reader.produced_by(event.id):
                    erase(tx, memory)
                erase(tx, event)
                tx.event(event.id, imported={UNDONE: ""})
            # Only the events are purged: a result's words are no secret to be cut out of the sessions that quote them.
            self.erasures.note_pending(gone)
        self.erasures.finish(gone)


def _tasks(reader: Reader, project: str, found: ImportView) -> list[Event]:
    return [event for event in reader.events_in(project) if event.imported and _origin(event) == found.origin]


def _notes(reader: Reader, project: str, found: ImportView) -> list[Memory]:
    return [m for m in reader.members("from", project, _TRACKER) if m.source == notes_source(_TRACKER, found.origin)]


def _origin(event: Event) -> str:
    return (event.imported or {}).get(ORIGIN, _TRACKER)


def _was_worked_on(reader: Reader, event: Event) -> bool:
    """Tells whether an event has a claim, a question, a result or a part that did not come from the tracker."""
    own_results = any(memory.source != _TRACKER for memory in reader.produced_by(event.id))
    own_parts = any(not reader.event(part).imported for part in reader.sources("part_of", event.id))
    return bool(event.lease or event.question or own_results or own_parts)
