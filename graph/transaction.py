"""The changes of one write. They apply at once, so that rules see them, and are undone if the write fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields
from datetime import datetime
from typing import Any, Literal

from treering.errors import Conflict, InvalidInput
from treering.graph.access_filter import FilteredReader
from treering.graph.callers import OWNER, Caller
from treering.graph.model import Event, Memory, Project, Relation, new_id
from treering.graph.reach import SESSION
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry, Op
from treering.graph.state import IndexedState, Undo

_DEFAULTS = {
    name: {field.name: field.default for field in fields(kind) if field.default is not MISSING}
    for name, kind in (("project", Project), ("event", Event), ("memory", Memory))
}


class Transaction:
    """Records only what differs, so a write that changes nothing leaves no record.

    `reader` shows what the writer may read, and an operation on anything that it may not write is refused.
    """

    def __init__(
        self, whole: IndexedState, at: datetime, author: str | None, new_confidence: float, writer: Caller = OWNER
    ) -> None:
        self.new_confidence = new_confidence
        self.whole = whole
        self.reader: Reader = FilteredReader(whole, writer) if writer.token else whole
        self.writer = writer
        self.at = at
        self.author = author
        self.ops: list[Op] = []
        self.past: list[HistoryEntry] = []  # history that comes with the operations, from another store
        self.erased: set[str] = set()
        self.on_commit: list[Callable[[], object]] = []  # called once it is durable, before any other write
        self._undo: list[Undo] = []

    def project(self, name: str, **changes: Any) -> Project:
        """Changes a project, or creates it if the name is new. A former name stands for the present one."""
        if self.writer.token:
            changes.pop("root", None)
        name = self.whole.current_name(name)
        old = self.whole.projects.get(name)
        if old and self.reader.find_project(name) is None:  # it was removed, or is hidden from the writer
            self.writer.check_write(name)
        self._put("project", name, old, changes | {"removed": False})
        return self.reader.project(name)

    def remove_project(self, name: str) -> None:
        """Ends a project whose nodes have left it. If its name is used again, that project derives other ids."""
        emptied = {"goal": "", "root": "", "former_names": (), "id_seeds": (f"{name} {self.at.isoformat()}",)}
        self._put("project", name, self.whole.projects.get(name), emptied | {"removed": True})

    def event(self, event_id: str | None, **changes: Any) -> Event:
        """Changes an event, or creates it if the id is None or new."""
        event_id = event_id or self._unused_id("e")
        self._put("event", event_id, self.reader.find_event(event_id), changes)
        return self.reader.event(event_id)

    def memory(self, memory_id: str | None, **changes: Any) -> Memory:
        """Changes a memory, or creates it if the id is None or new."""
        memory_id = memory_id or self._unused_id("m")
        if (old := self.reader.find_memory(memory_id)) is None:
            dated = changes.get("created_at") not in (None, self.at)
            changes = {"confidence": self.new_confidence, "stored_at": self.at if dated else None} | changes
        if not changes.keys().isdisjoint(("personal", "owner", "branch", "paths", "thread", "event")):
            changes |= self._ownership(old, changes)
        self._put("memory", memory_id, old, changes)
        return self.reader.memory(memory_id)

    def link(self, relation: Relation, source: str, target: str, **details: Any) -> None:
        """Adds an edge unless it exists. Edges that can form a cycle are added through `rules`."""
        if target not in self.reader.targets(relation, source):
            self._do({"op": "link", "relation": relation, "source": source, "target": target, **details})

    def unlink(self, relation: Relation, source: str, target: str) -> None:
        """Removes an edge if it exists."""
        if target in self.reader.targets(relation, source):
            self._do({"op": "unlink", "relation": relation, "source": source, "target": target})

    def written_ids(self) -> list[str]:
        """Returns the id of each node that has been created or changed so far."""
        return [op["id"] for op in self.ops if op["op"] == "put"]

    def roll_back(self, keep: int = 0) -> None:
        """Undoes all but the first `keep` operations."""
        while len(self.ops) > keep:
            self._undo.pop()()
            self.ops.pop()

    @contextmanager
    def unrestricted(self) -> Iterator[None]:
        """Lifts the writer's limits for the block, for consequences of a permitted change in other projects."""
        confined = self.reader, self.writer
        self.reader, self.writer = self.whole, OWNER
        try:
            yield
        finally:
            self.reader, self.writer = confined

    def sign(self) -> None:
        """Turns the names that the caller claimed into the journal's authors, as the last step before the commit."""
        self.author = self.writer.sign(self.author)
        for entry in self.past if self.writer.token else ():
            entry["author"] = self.writer.sign(entry.get("author"))

    def _ownership(self, old: Memory | None, changes: dict[str, Any]) -> dict[str, Any]:
        """Makes a turn personal, and gives what is personal or on a branch to the token that writes it."""

        def value(name: str) -> Any:
            return changes.get(name, getattr(old, name, None))

        personal = bool(value("personal")) or (value("thread") or "").startswith(SESSION)
        if value("event") and (personal or value("branch") or value("paths")):
            raise InvalidInput(
                "What an event produced belongs to the plan, so it cannot be personal or limited.",
                "Store a memory of its own instead.",
            )
        if not (personal or value("branch")):
            return {"personal": False, "owner": None}
        if not self.writer.token:
            return {"personal": personal}
        same = old and (old.personal, old.branch) == (personal, value("branch"))
        return {"personal": personal, "owner": old.owner if old and same else self.writer.name}

    def _put(self, kind: str, node_id: str, old: Project | Event | Memory | None, values: dict[str, Any]) -> None:
        values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
        if old is None:
            if "project" in values:
                values["project"] = self.project(values["project"]).id
            values["created_at"] = values.get("created_at") or self.at
            changes = {name: value for name, value in values.items() if value != _DEFAULTS[kind].get(name, MISSING)}
        else:
            changes = {name: value for name, value in values.items() if value != getattr(old, name)}
        if changes:
            self._do({"op": "put", "type": kind, "id": node_id, "set": changes})

    def _do(self, op: Op) -> None:
        if self.writer.token:
            (self._check_put if op["op"] == "put" else self._check_edge)(op)
        self._undo.append(self.whole.apply(op))
        self.ops.append(op)

    def _check_put(self, op: Op) -> None:
        if op["type"] == "project":
            self.writer.check_write(op["id"])
            return
        if "project" in op["set"]:
            self.writer.check_write(op["set"]["project"])
        if self.whole.find_node(op["id"]):
            self.writer.check_write(self._project_of(op["id"]))

    def _check_edge(self, op: Op) -> None:
        """Only those who read both ends see an edge, so the right to one end will do. But all see a supersession."""
        source, target = self._project_of(op["source"]), self._project_of(op["target"])
        if op["relation"] == "supersedes" or not self.writer.may_write(source):
            self.writer.check_write(target)
        if (op["op"], op["relation"]) == ("link", "supersedes"):
            new, old = self.reader.memory(op["source"]), self.reader.memory(op["target"])
            if new.personal and not (old.personal or old.forgotten):
                raise Conflict(
                    f"{old.id} is shared, and the others would not see the personal {new.id} in its place.",
                    "Share the new one, or keep both.",
                )

    def _project_of(self, node_id: str) -> str:
        if node := self.reader.find_node(node_id):
            return node.project
        raise Conflict(f"The id {node_id} cannot be used here.", "Ask the server's owner to make this change.")

    def _unused_id(self, letter: Literal["e", "m"]) -> str:
        while self.whole.find_node(candidate := new_id(letter)):
            pass
        return candidate
