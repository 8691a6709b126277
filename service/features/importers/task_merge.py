"""Merges tasks from another tracker into a project.

Each event remembers a digest of its fields as they were last imported. A later import changes only what changed in
the source, so importing again changes nothing, and work recorded here in the meantime stays.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from treering.errors import Conflict
from treering.graph import rules
from treering.graph.model import Deferral, Event, Memory, Status, new_id
from treering.graph.transaction import Transaction
from treering.service.features.importers.task_notes import Note, merge_notes, notes_source
from treering.service.planning import transitions
from treering.service.schemas.imports import ImportProblem, ImportReport
from treering.service.store.store import Store

_PLAIN_FIELDS = ("title", "description", "acceptance", "priority", "tags")
# Keys of `Event.imported` beside the digests: the import that brought the task, and the mark of one that `undo` erased.
ORIGIN, UNDONE = "origin", "undone"


@dataclass
class Task:
    """A task as another tracker records it. It names other tasks by their `ref`."""

    ref: str
    line: int
    title: str
    description: str
    acceptance: list[str]
    priority: int
    tags: list[str]
    created_at: datetime | None
    updated_at: datetime | None
    deleted: bool
    parents: list[str]
    depends_on: list[str]
    related: list[str]
    comments: list[Note]
    deferral: Deferral | None = None
    status: Status = "todo"
    agent: str | None = None
    result: str = ""
    finished_at: datetime | None = None
    successor: str | None = None
    mentioned_successor: str | None = None  # read from prose, so it may be no task at all


@dataclass
class TaskFile:
    """The tasks that were read from one file, by their `ref`, and what was met on the way."""

    source: str
    name: str
    origin: str
    whole: bool
    """True if it is all that the tracker has, so that what it lacks was deleted."""
    tasks: dict[str, Task] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    skips: list[str] = field(default_factory=list)

    def report(self, line: int, message: str, *, skipped: bool = False) -> None:
        """Notes a problem. `skipped` means that what it names is left out by design, and no record is lost."""
        self.problems.append(ImportProblem(file=self.name, line=line, message=message, skipped=skipped))


class TaskMerge:
    """Merges one file's tasks into a project's events, within a transaction."""

    def __init__(self, store: Store, tx: Transaction, report: ImportReport, file: TaskFile) -> None:
        self._tx, self._reader, self._report, self._file = tx, tx.reader, report, file
        self._project = report.project
        self._digests: dict[str, dict[str, str]] = {}  # by ref, what is to be remembered of this import
        self._created: set[str] = set()
        self._merge_notes = partial(merge_notes, store, tx, report.project, self._created)
        known = (self._reader.find_event(self._id(ref)) for ref in file.tasks)
        # The file may have been imported from elsewhere, or before its repository was renamed.
        self._origins = {event.imported.get(ORIGIN) for event in known if event and event.imported}
        ages = {ref: self._age(task) for ref, task in file.tasks.items()}
        older = [ref for ref, age in ages.items() if age < 0]
        file.skips += [f"{ref} was imported from a later snapshot" for ref in older]
        # Of an older snapshot only what is new is taken, or it would bring back what was deleted since.
        self._outdated = {ref for ref, age in ages.items() if age <= 0} if older else set()
        report.unchanged += len(self._outdated) - len(older)

    def run(self) -> None:
        """Merges fields, statuses, edges and notes, and counts them in the report."""
        tx, report, file, mark = self._tx, self._report, self._file, len(self._tx.ops)
        # An older snapshot, or a damaged one, lacks things that were never deleted.
        is_whole = file.whole and not self._outdated and all(problem.skipped for problem in file.problems)
        for event in self._missing() if is_whole else ():
            report.updated += self._delete(event)
        live = [task for task in file.tasks.values() if task.ref not in self._outdated and self._merge_fields(task)]
        steps = self._merge_status, self._drop_edges, self._merge_dependencies, self._merge_parent
        for step in (*steps, self._merge_knowledge):
            for task in live:
                step(task)
        # A task has changed if it, or one of its edges or comments, has.
        touched = {op.get(end) for op in tx.ops[mark:] for end in ("id", "source")}
        touched |= {op["target"] for op in tx.ops[mark:] if op.get("relation") == "about"}
        for task in live:
            event = tx.event(self._id(task.ref), imported={ORIGIN: file.origin} | self._digests[task.ref])
            self._count(event.id, event.id in touched)
        source = notes_source(file.source, file.origin)
        sources = {source, *(notes_source(file.source, origin) for origin in self._origins if origin)}
        stored = [m for m in self._reader.members("from", self._project, file.source) if m.source in sources]
        notes = [note | {"source": source} for note in file.notes] if not self._outdated else []
        for memory_id, is_changed in self._merge_notes(self._id(""), notes, stored if is_whole else []).items():
            self._count(memory_id, is_changed)
        report.edges += sum(op["op"] == "link" and op["relation"] != "about" for op in tx.ops[mark:])
        report.problems += sorted(file.problems, key=lambda problem: problem.line or 0)
        for why in file.skips:
            report.skip(file.name, why)

    def _count(self, node_id: str, is_changed: bool) -> None:
        self._report.created += node_id in self._created
        self._report.updated += is_changed and node_id not in self._created
        self._report.unchanged += not is_changed

    def _age(self, task: Task) -> float:
        """Returns how many seconds later a task was updated than the one that was imported, or 0 if that is unknown."""
        if not ((event := self._reader.find_event(self._id(task.ref))) and event.imported):
            return math.inf
        known = datetime.fromisoformat(noted) if (noted := event.imported.get("updated_at")) else None
        # Older releases noted only when a task was closed.
        if not (known or task.result) and (result := self._reader.result(event)) and result.source == self._file.source:
            known = result.stored_at and result.created_at
        return (task.updated_at - known).total_seconds() if task.updated_at and known else 0

    def _missing(self) -> list[Event]:
        """Returns the open events that came with some of this file's, have ids like theirs, and are no longer in it."""
        refs = self._file.tasks
        prefixes = {ref.rpartition("-")[0] for ref in refs}
        return [
            event
            for event in self._reader.open_events(self._project)
            if event.imported and event.imported.get(ORIGIN) in self._origins and not event.lease
            if event.ref and event.ref not in refs and event.ref.rpartition("-")[0] in prefixes
            if event.id == self._id(event.ref)
        ]

    def _delete(self, event: Event) -> bool:
        """Abandons the event of a deleted task and retracts its comments, once. Returns whether that was now."""
        if "deleted" in (digests := event.imported or {}):
            return False
        if event.open:
            source = self._file.source
            transitions.finish(self._tx, event, "abandoned", f"Deleted in {source}.", source=source)
            self._merge_notes(event.id, [], self._comments(event))
        self._tx.event(event.id, imported=digests | {"deleted": ""})
        return True

    def _id(self, ref: str) -> str:
        """An erased id is never used again, so a task whose import was undone comes back under another."""
        event_id = self._reader.derived_id(self._project, lambda seed: new_id("e", seed, self._file.source, ref))
        while (event := self._reader.find_event(event_id)) and UNDONE in (event.imported or {}):
            event_id = new_id("e", event_id)
        return event_id

    def _event(self, task: Task) -> Event:
        return self._reader.event(self._id(task.ref))

    def _changed(self, task: Task, name: str, value: object) -> bool:
        """Tells whether a field differs from the last import, and remembers its new digest."""
        digest = f"{zlib.crc32(repr(value).encode()):08x}"
        digests = self._digests[task.ref]
        changed, digests[name] = digests.get(name) != digest, digest
        return changed

    def _merge_fields(self, task: Task) -> bool:
        event = self._reader.find_event(self._id(task.ref))
        dated = {"updated_at": task.updated_at.isoformat()} if task.updated_at else {}
        if task.deleted or (event and event.forgotten):
            self._file.skips.append(f"{task.ref} is deleted" if task.deleted else f"{task.ref} was forgotten")
            if event and not event.forgotten:
                self._delete(self._tx.event(event.id, imported=(event.imported or {}) | dated))
            return False
        digests = self._digests[task.ref] = {**((event and event.imported) or {}), **dated}
        if digests.pop("deleted", None) is not None:
            digests.pop("status", None)
        fields = {name: getattr(task, name) for name in _PLAIN_FIELDS if self._changed(task, name, getattr(task, name))}
        if event is None:
            fields |= {"project": self._project, "ref": task.ref, "created_at": task.created_at}
            self._created.add(self._id(task.ref))
        self._tx.event(self._id(task.ref), **fields)
        return True

    def _merge_status(self, task: Task) -> None:
        event, had_deferral = self._event(task), self._digests[task.ref].pop("deferral", None)
        if task.deferral:
            self._changed(task, "deferral", (task.deferral.reason, str(task.deferral.until)))
        is_changed = self._changed(task, "status", (task.status, task.result, task.agent))
        if is_changed and task.result:
            self._finish(task, event)
        elif is_changed:
            if not event.open:
                transitions.unfinish(self._tx, event)
            self._tx.event(event.id, status=task.status, agent=task.agent)
        if self._event(task).open and (self._digests[task.ref].get("deferral") != had_deferral or not event.open):
            self._tx.event(event.id, deferral=task.deferral)

    def _finish(self, task: Task, event: Event) -> None:
        first = new_id("m", event.id, "result")
        transitions.finish(
            self._tx,
            event,
            "done" if task.status == "done" else "abandoned",
            task.result,
            task.finished_at,
            None if self._reader.find_memory(first) is not None else first,
            source=self._file.source,
            author=None,
        )

    def _drop_edges(self, task: Task) -> None:
        """Removes the edges that an earlier import made and the source no longer has."""
        digests, event_id = self._digests[task.ref], self._id(task.ref)
        for gone in set(digests.get("depends_on", "").split()) - {self._id(ref) for ref in task.depends_on}:
            self._tx.unlink("depends_on", event_id, gone)
        if "parent" in digests and digests["parent"] not in map(self._id, task.parents):
            self._tx.unlink("part_of", event_id, digests.pop("parent"))

    def _merge_dependencies(self, task: Task) -> None:
        digests, event = self._digests[task.ref], self._event(task)
        before, made = digests.pop("depends_on", "").split(), []
        for ref in dict.fromkeys(task.depends_on):
            if other := self._other(task, ref, "depends on"):
                with self._reporting_conflicts(task):
                    if other.id not in before:
                        rules.add_dependency(self._tx, event, other, history=not (event.open and other.open))
                    made.append(other.id)
        if made:
            digests["depends_on"] = " ".join(made)

    def _merge_parent(self, task: Task) -> None:
        digests, event = self._digests[task.ref], self._event(task)
        parents = [other for ref in dict.fromkeys(task.parents) if (other := self._other(task, ref, "is part of"))]
        for extra in parents[1:]:
            message = f"{task.ref} has more than one parent; {parents[0].ref} was kept and {extra.ref} not"
            self._file.report(task.line, message, skipped=True)
        if parents and digests.get("parent") != parents[0].id:
            with self._reporting_conflicts(task):
                rules.set_parent(self._tx, event, parents[0], history=not (event.open and parents[0].open))
                digests["parent"] = parents[0].id

    def _comments(self, event: Event) -> list[Memory]:
        about = map(self._reader.memory, self._reader.sources("about", event.id))
        return [m for m in about if m.source == self._file.source and not m.event and m.ref == event.ref]

    def _merge_knowledge(self, task: Task) -> None:
        tx, reader, event = self._tx, self._reader, self._event(task)
        comments = [comment | {"source": self._file.source} for comment in task.comments]
        stored = [] if self._outdated else self._comments(event)
        for memory_id in self._merge_notes(event.id, comments, stored):
            tx.link("about", memory_id, event.id)
        for ref in task.related:
            if other := self._other(task, ref, "is related to"):
                for owner, subject in (event, other), (other, event):
                    if owner.result_id and reader.node(owner.result_id):
                        tx.link("about", owner.result_id, subject.id)
        if task.successor:
            successor = self._other(task, task.successor, "is replaced by")
        else:
            successor = reader.find_event(self._id(task.mentioned_successor or ""))
        new = reader.result(successor) if successor and successor.status == "done" else None
        old = reader.result(event)
        if old and new and old.event == event.id and old.source == new.source == self._file.source:
            with self._reporting_conflicts(task):
                rules.supersede(tx, old, new, task.result)

    def _other(self, task: Task, ref: str, relation: str) -> Event | None:
        other = self._reader.find_event(self._id(ref))
        if other is None:
            gone = "deleted" if ref in self._file.tasks else "not in the file"
            self._file.report(task.line, f"{task.ref} {relation} {ref}, which is {gone}", skipped=True)
        return None if other is None or other.forgotten else other

    @contextmanager
    def _reporting_conflicts(self, task: Task) -> Iterator[None]:
        """Undoes and reports an edge that the graph's rules refuse."""
        mark = len(self._tx.ops)
        try:
            yield
        except Conflict as refusal:
            self._tx.roll_back(mark)
            self._file.report(task.line, f"{task.ref}: {refusal.cause}")
