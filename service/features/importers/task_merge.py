"""Merges tasks from another tracker into a project.

Each event remembers a digest of its fields as they were last imported. A later import changes only what changed in
the source, so importing again changes nothing, and work recorded here in the meantime stays.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from treering.errors import Conflict
from treering.graph import rules
from treering.graph.model import Event, Status, new_id
from treering.graph.transaction import Transaction
from treering.service.planning import transitions

_PLAIN_FIELDS = ("title", "description", "acceptance", "priority", "tags")
# Keys of `Event.imported` beside the digests: the import that brought the task, and the mark of one that `undo` erased.
ORIGIN, UNDONE = "origin", "undone"


@dataclass(frozen=True)
class Comment:
    """A comment on a task, which becomes a memory about its event."""

    text: str
    author: str | None
    created_at: datetime | None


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
    comments: list[Comment]
    status: Status = "todo"
    agent: str | None = None
    result: str = ""
    finished_at: datetime | None = None
    successor: str | None = None
    mentioned_successor: str | None = None  # read from prose, so it may be no task at all


class LineProblem(NamedTuple):
    """An `ImportProblem` whose file is not named yet."""

    line: int
    message: str
    skipped: bool = False


@dataclass
class TaskFile:
    """The tasks that were read from one file, by their `ref`, and the problems met on the way."""

    source: str
    tasks: dict[str, Task] = field(default_factory=dict)
    problems: list[LineProblem] = field(default_factory=list)
    skipped: int = 0

    def add(self, task: Task) -> None:
        """Adds a task. A merge in git can leave two lines for one task, and the one updated last wins."""
        if duplicate := self.tasks.get(task.ref):
            if duplicate.updated_at and task.updated_at and duplicate.updated_at > task.updated_at:
                duplicate, task = task, duplicate
            self.report(duplicate.line, f"{task.ref} is also on line {task.line}, which was used", skipped=True)
        self.tasks[task.ref] = task

    def report(self, line: int, message: str, *, skipped: bool = False) -> None:
        """Notes a problem. `skipped` means that what it names is left out by design, and no record is lost."""
        self.problems.append(LineProblem(line, message, skipped))


class TaskMerge:
    """Merges one file's tasks into a project's events, within a transaction."""

    def __init__(self, tx: Transaction, project: str, file: TaskFile) -> None:
        self._tx, self._reader, self._project, self._file = tx, tx.reader, project, file
        self._digests: dict[str, dict[str, str]] = {}  # by ref, what is to be remembered of this import
        self.created: set[str] = set()

    def run(self) -> list[str]:
        """Merges fields, statuses, edges and comments, and returns the ids of the events that the file holds."""
        live = [task for task in self._file.tasks.values() if self._merge_fields(task)]
        for task in live:
            self._merge_status(task)
        for task in live:
            self._drop_edges(task)
        for step in (self._merge_dependencies, self._merge_parent, self._merge_knowledge):
            for task in live:
                step(task)
        return [self._tx.event(self._id(task.ref), imported=self._digests[task.ref]).id for task in live]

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
        if event.forgotten if event else task.deleted:
            self._file.skipped += 1
            return False
        self._digests[task.ref] = dict(event.imported or {}) if event else {}
        if task.deleted:
            if self._changed(task, "deleted", True) and event and event.open:
                transitions.finish(self._tx, event, "abandoned", f"Deleted in {self._file.source}.")
            self._tx.event(self._id(task.ref), imported=self._digests[task.ref])
            self._file.skipped += 1
            return False
        if self._digests[task.ref].pop("deleted", None):
            self._digests[task.ref].pop("status", None)
        fields = {name: getattr(task, name) for name in _PLAIN_FIELDS if self._changed(task, name, getattr(task, name))}
        if event is None:
            fields |= {"project": self._project, "ref": task.ref, "created_at": task.created_at}
            self.created.add(self._id(task.ref))
        self._tx.event(self._id(task.ref), **fields)
        return True

    def _merge_status(self, task: Task) -> None:
        if not self._changed(task, "status", (task.status, task.result, task.agent)):
            return
        event = self._event(task)
        if task.status in ("todo", "doing"):
            if not event.open:
                transitions.unfinish(self._tx, event)
            self._tx.event(event.id, status=task.status, agent=task.agent)
            return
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

    def _merge_knowledge(self, task: Task) -> None:
        tx, reader, event = self._tx, self._reader, self._event(task)
        for comment in task.comments:
            memory_id = new_id("m", event.id, "comment", comment.text)
            if reader.find_memory(memory_id) is None:
                fields = {"text": comment.text, "author": comment.author, "created_at": comment.created_at}
                tx.memory(memory_id, project=self._project, source=self._file.source, ref=task.ref, **fields)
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
