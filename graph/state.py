"""The in-memory reader: the result of applying every journal operation, with an index for each query."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, get_args

from treering.graph import traverse
from treering.graph.backend import Walk, Walks
from treering.graph.commits import is_commit
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.reach import Reach, reach_of
from treering.graph.reader import Reader
from treering.graph.records import Op

Node = Project | Event | Memory
Undo = Callable[[], object]
# What a text's key folds away although it carries meaning: `-d` is not `-D`, 10² not 102, and 8 Mb not 8 MB.
_UNFOLDED = re.compile(r"(?<![\w-])-[A-Za-z]+|[²³¹\u2070-\u209f]|(?<=\d[KMGT])b|(?<=\d [KMGT])b")


def title_key(title: str) -> str:
    """Returns a key that is equal for titles that differ only in case or spacing."""
    return " ".join(title.casefold().split())


def text_key(text: str) -> str:
    """Returns a key that is equal for texts that differ only in case, spacing or a final full stop."""
    return title_key(unicodedata.normalize("NFKC", text)).rstrip(".!。 ")


class State(Reader):
    """It changes only through `apply`. The open store replaces `walks` with its back end's graph."""

    def __init__(self) -> None:
        self.walks: Walks = InMemoryWalks(self)
        self.projects: dict[str, Project] = {}
        self.events: dict[str, Event] = {}
        self.memories: dict[str, Memory] = {}
        self._tables: dict[str, tuple[Callable[..., Node], dict[str, Any]]] = {
            "project": (Project, self.projects),
            "event": (Event, self.events),
            "memory": (Memory, self.memories),
        }
        self._targets: dict[Relation, dict[str, list[str]]] = {relation: {} for relation in get_args(Relation)}
        self._sources: dict[Relation, dict[str, list[str]]] = {relation: {} for relation in get_args(Relation)}
        self._supersessions: dict[tuple[str, str], Edge] = {}
        # Ordered sets of ids, under the keys that `_groups` gives.
        self._members: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        self._active_days: defaultdict[str, list[int]] = defaultdict(list)
        self._reaches: Counter[Reach] = Counter()
        # By a hash of project and text, the memories that have had it. Built when it is first needed.
        self._by_text: dict[int, tuple[str, ...]] | None = None
        # What `held` has worked out, until the next change.
        self._held: dict[str, str] | None = None

    def apply(self, op: Op) -> Undo:
        """Applies one journal operation, and returns the function that undoes it."""
        if op["op"] == "put":
            make, table = self._tables[op["type"]]
            old = table.get(op["id"])
            new = replace(old, **op["set"]) if old else make(id=op["id"], **op["set"])
            if isinstance(old, Event) and old.lease and op["set"].keys() & {"status", "agent"}:
                # Whoever changes the status or the holder ends the lease: a report, an import or a sync.
                new = replace(old, **{"lease": "", "lease_seconds": 0} | op["set"])
            self._swap(table, op["id"], new)
            return lambda: self._swap(table, op["id"], old)
        key = op["relation"], op["source"], op["target"]
        details = self._supersessions.get(key[1:]) if key[0] == "supersedes" else None
        if op["op"] == "link":
            self._link(*key, op.get("at"), op.get("reason", ""))
            return lambda: self._unlink(*key)
        self._unlink(*key)
        return lambda: self._link(*key, details.at if details else None, details.reason if details else "")

    def find_project(self, name: str) -> Project | None:
        return self.projects.get(name)

    def find_event(self, event_id: str) -> Event | None:
        return self.events.get(event_id)

    def find_memory(self, memory_id: str) -> Memory | None:
        return self.memories.get(memory_id)

    def project_names(self) -> list[str]:
        return list(self.projects)

    def node_ids(self, prefix: str = "") -> list[str]:
        return [node_id for node_id in (*self.events, *self.memories) if node_id.startswith(prefix)]

    def events_in(self, project: str | None) -> list[Event]:
        if project is None:
            return [event for event in self.events.values() if not event.forgotten]
        return [self.events[member] for member in self._members.get(("events", project), ())]

    def memories_in(self, project: str | None) -> list[Memory]:
        if project is None:
            return [memory for memory in self.memories.values() if not (memory.forgotten or is_commit(memory))]
        return [self.memories[member] for member in self._members.get(("memories", project), ())]

    def commits_in(self, project: str) -> list[Memory]:
        return [self.memories[member] for member in self._members.get(("commits", project), ())]

    def rules(self) -> list[Memory]:
        return [self.memories[member] for member in self._members.get("rules", ()) if self.is_current(member)]

    def with_ref(self, ref: str) -> list[Event | Memory]:
        return [node for member in self._members.get(("ref", ref), ()) if (node := self.node(member))]

    def with_text(self, project: str, text: str) -> list[Memory]:
        if self._by_text is None:
            self._by_text = {}
            for memory in self.memories.values():
                self._index_text(memory)
        key = text_key(text)
        found = (self.memories.get(member) for member in self._by_text.get(hash((project, key)), ()))
        alike = (m for m in found if m and (m.project, text_key(m.text)) == (project, key) and self.is_current(m.id))
        return [m for m in alike if _UNFOLDED.findall(m.text) == _UNFOLDED.findall(text)]

    def with_files(self, project: str) -> list[Memory]:
        return [self.memories[member] for member in self._members.get(("files", project), ())]

    def active_days(self, project: str) -> Sequence[int]:
        return self._active_days.get(project, ())

    def with_title(self, title: str) -> list[Event]:
        return [self.events[member] for member in self._members.get(("title", title_key(title)), ())]

    def produced_by(self, event_id: str) -> list[Memory]:
        return [self.memories[member] for member in self._members.get(("produced", event_id), ())]

    def reaches(self) -> Iterable[Reach]:
        return self._reaches.keys()

    def leased(self) -> list[Event]:
        return [self.events[member] for member in self._members.get("leased", ())]

    def with_question(self) -> list[Event]:
        return [self.events[member] for member in self._members.get("asking", ())]

    def held(self) -> dict[str, str]:
        if self._held is None:
            self._held = super().held()
        return self._held

    def last_in_thread(self, project: str, thread: str) -> str | None:
        return next(reversed(self._members.get(("thread", project, thread), {})), None)

    def targets(self, relation: Relation, source: str) -> Sequence[str]:
        return self._targets[relation].get(source, ())

    def sources(self, relation: Relation, target: str) -> Sequence[str]:
        return self._sources[relation].get(target, ())

    def pairs(self, relation: Relation) -> Iterator[tuple[str, str]]:
        return ((source, target) for source, targets in self._targets[relation].items() for target in targets)

    def supersession(self, old_id: str) -> Edge | None:
        successors = self.sources("supersedes", old_id)
        return self._supersessions[successors[0], old_id] if successors else None

    def is_current(self, memory_id: str) -> bool:
        memory = self.memories[memory_id]
        return not (memory.forgotten or memory.retracted or memory_id in self._sources["supersedes"])

    def _swap(self, table: dict[str, Any], node_id: str, new: Node | None) -> None:
        old, self._held = table.get(node_id), None
        if isinstance(new, Memory) and (old is None or old.text != new.text):
            self._index_text(new)
        elif isinstance(new, Project) and new.active_on:
            days = self._active_days[node_id]
            days += [day] if (day := new.active_on.toordinal()) > max(days[-1:], default=0) else []
        for node, step in (new, 1), (old, -1):
            if isinstance(node, Memory):
                self._reaches[reach := reach_of(node)] += step
                if not self._reaches[reach]:
                    del self._reaches[reach]
        before, after = _groups(old), _groups(new)
        for group in before - after:
            del self._members[group][node_id]
            if not self._members[group]:
                del self._members[group]
        for group in after - before:
            self._members[group][node_id] = None
        if new is None:
            del table[node_id]
        else:
            table[node_id] = new

    def _index_text(self, memory: Memory) -> None:
        if self._by_text is not None and not (memory.thread or memory.event or is_commit(memory)):
            key = hash((memory.project, text_key(memory.text)))
            self._by_text[key] = (*self._by_text.get(key, ())[-20:], memory.id)

    def _link(self, relation: Relation, source: str, target: str, at: datetime | None, reason: str) -> None:
        self._held = None
        self._targets[relation].setdefault(source, []).append(target)
        self._sources[relation].setdefault(target, []).append(source)
        if relation == "supersedes":
            self._supersessions[source, target] = Edge(relation, source, target, at, reason)

    def _unlink(self, relation: Relation, source: str, target: str) -> None:
        self._held = None
        for ends, near, far in (self._targets[relation], source, target), (self._sources[relation], target, source):
            ends[near].remove(far)
            if not ends[near]:
                del ends[near]
        if relation == "supersedes":
            del self._supersessions[source, target]


def _groups(node: Node | None) -> set[Hashable]:
    """Returns the keys under which a node is indexed."""
    if node is None or isinstance(node, Project) or node.forgotten:
        return set()
    groups: set[Hashable] = {("ref", node.ref)} if node.ref else set()
    if isinstance(node, Event):
        groups |= {name for name, member in (("leased", node.lease), ("asking", node.question)) if member}
        return groups | {("events", node.project), ("title", title_key(node.title))}
    if is_commit(node):
        return groups | {("commits", node.project)}
    groups.add(("memories", node.project))
    if node.priority == "P0":
        groups.add("rules")
    if node.event:
        groups.add(("produced", node.event))
    if node.files or (node.paths and not node.thread):
        groups.add(("files", node.project))
    if node.thread:
        groups.add(("thread", node.project, node.thread))
    return groups


class InMemoryWalks:
    """Answers the walks from a reader's own edges, for a state that no database holds, such as a past one."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def upstream(self, event_id: str) -> Walk:
        return _walk(event_id, self._reader.targets, "depends_on", "part_of")

    def downstream(self, event_id: str) -> Walk:
        return _walk(event_id, self._reader.sources, "depends_on", "part_of")

    def older(self, memory_id: str) -> Walk:
        return _walk(memory_id, self._reader.targets, "supersedes")

    def newer(self, memory_id: str) -> Walk:
        return _walk(memory_id, self._reader.sources, "supersedes")

    def open_edges(self, relation: Relation) -> list[tuple[str, str]]:
        return [pair for pair in self._reader.pairs(relation) if all(self._reader.event(end).open for end in pair)]


def _walk(start: str, ends: Callable[[Relation, str], Sequence[str]], *relations: Relation) -> Walk:
    found = traverse.distances(start, lambda node: (other for relation in relations for other in ends(relation, node)))
    return dict(sorted(found.items(), key=lambda pair: (pair[1], pair[0])))
