"""The result of applying every journal operation, with an index for each query, and its form in memory."""

from __future__ import annotations

import re
from abc import abstractmethod
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, count, islice
from typing import Any, NamedTuple, get_args

from treering.graph import commits, traverse
from treering.graph.backend import FileHistory, Walk, Walks
from treering.graph.commits import SHORT_HASH_CHARS, is_commit
from treering.graph.file_history import MOST_COMMITS, MOST_FILES, MOST_REVERTED, Touch, from_rows, touches_of
from treering.graph.keys import linked_names, names_of
from treering.graph.keys import text_key as text_key
from treering.graph.keys import title_key as title_key
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.reach import Reach, is_turn, prompt_key_of, reach_of, session_of
from treering.graph.reader import Reader
from treering.graph.records import Op
from treering.graph.selection import Group, Selection, moment_of

Node = Project | Event | Memory
Undo = Callable[[], object]
NODE_TYPES: dict[str, type[Any]] = {"project": Project, "event": Event, "memory": Memory}
_RELATIONS: tuple[Relation, ...] = get_args(Relation)
# For `near`: the largest group that is compared whole, and how many of a larger one's newest memories always are.
COMPARED_WHOLE, NEWEST_COMPARED = 5_000, 200
_TEXT_GROUPS = frozenset({"text", "named", "linking to", "with @"})
# What a text's key folds away although it carries meaning: `-d` is not `-D`, 10² not 102, and 8 Mb not 8 MB.
_UNFOLDED = re.compile(r"(?<![\w-])-[A-Za-z]+|[²³¹\u2070-\u209f]|(?<=\d[KMGT])b|(?<=\d [KMGT])b")


class Link(NamedTuple):
    """What is kept of an edge beside its ends."""

    number: int | None  # its place in the order of creation; None for a new edge
    at: datetime | None = None
    reason: str = ""


class IndexedState(Reader):
    """A reader that changes only through `apply`. A subclass stores the nodes, the edges and the groups.

    A query is a look-up of a group, so a new one is a line in `groups_of` and a method here.
    The open store replaces `walks` with its back end's graph.
    """

    projects: Mapping[str, Project]
    events: Mapping[str, Event]
    memories: Mapping[str, Memory]
    # Returns the ids of a project's best keyword hits for a text, or None if it cannot. The application sets it.
    by_words: Callable[[str, str], list[str] | None] | None = None

    @abstractmethod
    def last_member(self, *group: str) -> str | None:
        """Returns the id of a group's newest node."""

    @abstractmethod
    def size(self, *group: str) -> int:
        """Returns the number of nodes in a group."""

    @abstractmethod
    def _find(self, kind: str, node_id: str) -> Any:
        """Returns a node of one of `NODE_TYPES`, or None."""

    @abstractmethod
    def _swap(self, kind: str, node_id: str, old: Node | None, new: Node | None) -> None:
        """Puts `new` in the place of `old`, in the groups too. None stands for no node."""

    @abstractmethod
    def _count_reach(self, reach: Reach, step: int) -> None:
        """Changes the number of memories that have these limits."""

    @abstractmethod
    def _mark_day(self, project: str, day: int, active: bool) -> None:
        """Adds or removes a project's last day of use."""

    @abstractmethod
    def _find_link(self, relation: Relation, source: str, target: str) -> Link | None:
        """Returns an edge, or None."""

    @abstractmethod
    def _link(self, relation: Relation, source: str, target: str, link: Link) -> None:
        """Adds an edge that does not exist."""

    @abstractmethod
    def _unlink(self, relation: Relation, source: str, target: str) -> None:
        """Removes an edge that exists."""

    def apply(self, op: Op) -> Undo:
        """Applies one journal operation, and returns the function that undoes it."""
        if op["op"] == "put":
            return self._put(op["type"], op["id"], op["set"])
        relation, source, target = key = op["relation"], op["source"], op["target"]
        if relation not in _RELATIONS:
            raise KeyError(relation)
        link = self._find_link(*key)
        if op["op"] != "link":
            if link is None:
                raise KeyError(key)
            self._unlink(*key)
            return lambda: self._link(relation, source, target, link)
        if link:
            return lambda: None
        if relation == "supersedes":
            edge = Edge(*key, op.get("at"), op.get("reason", ""))
            self._link(*key, Link(None, edge.at, edge.reason))
        else:
            self._link(*key, Link(None))
        return lambda: self._unlink(*key)

    def _put(self, kind: str, node_id: str, values: dict[str, Any]) -> Undo:
        old = self._find(kind, node_id)
        if isinstance(old, Event) and old.lease and values.keys() & {"status", "agent"}:
            # Whoever changes the status or the holder ends the lease: a report, an import or a sync.
            values = {"lease": "", "lease_seconds": 0} | values
        new = replace(old, **values) if old else NODE_TYPES[kind](id=node_id, **values)
        day = new.active_on.toordinal() if isinstance(new, Project) and new.active_on else 0
        is_new_day = day and day not in self.active_days(node_id)
        before, after = (reach_of(node) if isinstance(node, Memory) else None for node in (old, new))

        def move(step: int) -> None:
            self._swap(kind, node_id, *(old, new)[::step])
            if is_new_day:
                self._mark_day(node_id, day, step > 0)
            for reach, change in ((after, step), (before, -step)) if before != after else ():
                if reach:
                    self._count_reach(reach, change)

        move(1)
        return lambda: move(-1)

    def find_project(self, name: str) -> Project | None:
        found = self.projects.get(name)
        return None if found is None or found.removed else found

    def current_name(self, name: str) -> str:
        """Returns the name that a project has now, after any rename or merge."""
        return name if self.find_project(name) else self.last_member("formerly", name) or name

    def id_seeds(self, project: str) -> tuple[str, ...]:
        found = self.projects.get(self.current_name(project))
        return (found.id_seeds or (found.id,)) if found else (project,)

    def derived_id(self, project: str, derive: Callable[[str], str]) -> str:
        ids = list(map(derive, self.id_seeds(project)))
        return next(filter(self.find_node, ids), ids[0]) if len(ids) > 1 else ids[0]

    def find_event(self, event_id: str) -> Event | None:
        return self.events.get(event_id)

    def find_memory(self, memory_id: str) -> Memory | None:
        return self.memories.get(memory_id)

    def project_names(self) -> list[str]:
        return [project.id for project in self.members("projects")]

    def events_in(self, project: str | None) -> list[Event]:
        return self.members("events") if project is None else self.members("events", project)

    def memories_in(self, project: str | None) -> list[Memory]:
        return self.members("memories") if project is None else self.members("memories", project)

    def commits_in(self, project: str) -> list[Memory]:
        return self.members("commits", project)

    def rules(self) -> list[Memory]:
        return [memory for memory in self.members("rules") if self.is_current(memory.id)]

    def with_ref(self, ref: str) -> list[Event | Memory]:
        return self.members("ref", ref)

    def with_text(self, project: str, text: str) -> list[Memory]:
        alike = (memory for memory in self.members("text", project, text_key(text)) if self.is_current(memory.id))
        return [memory for memory in alike if _UNFOLDED.findall(memory.text) == _UNFOLDED.findall(text)]

    def near(self, group: Group, text: str) -> list[Memory]:
        project = group[1]
        is_large = self.size("memories", project) > COMPARED_WHOLE and self.size(*group) > COMPARED_WHOLE
        if not (is_large and self.by_words) or (hits := self.by_words(project, text)) is None:
            return self.members(*group)
        newest = list(islice(self.scan(group, newest_first=True), NEWEST_COMPARED))[::-1]
        others = *self.members("rules"), *self.members("text", project, text_key(text)), *map(self.find_memory, hits)
        found = {m.id: m for m in (*others, *newest) if m and group in groups_of(m, by_text=False)}
        return sorted(found.values(), key=lambda memory: memory.created_at)

    def with_title(self, title: str) -> list[Event]:
        return self.members("title", title_key(title))

    def produced_by(self, event_id: str) -> list[Memory]:
        return self.members("produced", event_id)

    def leased(self) -> list[Event]:
        return self.members("leased")

    def with_question(self) -> list[Event]:
        return self.members("asking")

    def last_in_thread(self, project: str, thread: str) -> str | None:
        return self.last_member("thread", project, thread)

    def supersession(self, old_id: str) -> Edge | None:
        for successor in self.sources("supersedes", old_id):
            if link := self._find_link("supersedes", successor, old_id):
                return Edge("supersedes", successor, old_id, link.at, link.reason)
        return None

    def touches(self) -> Iterator[Touch]:
        """Yields every edge from a commit to a file."""
        return (touch for memory in self.memories.values() for touch in touches_of(memory))

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        """Answers the walk of that name by going through the project's commits."""
        live = (c for c in self.scan(("commits", project)) if path in c.files and not c.retracted)
        edges = (touches_of(commit) for commit in live if since <= moment_of(commit.created_at) <= until)
        found = sorted(edges, key=lambda each: (each[0].at, each[0].commit), reverse=True)
        files: dict[int, tuple[int, float, str]] = {}
        for commit, file, _, _, size in chain.from_iterable(found):
            files[file] = file, files.get(file, (file, 0.0))[1] + 1 / size, commit
        latest = [each[0] for each in found]
        reverted = [touch for touch in latest if self.sources("supersedes", touch.commit)]
        heaviest = sorted(files.values(), key=lambda row: (-round(row[1], 6), row[0]))[:MOST_FILES]
        return from_rows(self, latest[:MOST_COMMITS], reverted[:MOST_REVERTED], heaviest)

    def is_current(self, memory_id: str) -> bool:
        memory = self.memories[memory_id]
        return not (memory.forgotten or memory.retracted or self.sources("supersedes", memory_id))


def groups_of(node: Node | None, *, by_text: bool = True) -> set[Group]:
    """Returns the groups that a node belongs to. Stored states are rebuilt when this changes: see `sql_state`."""
    if isinstance(node, Project):
        former = (("formerly", name) for name in node.former_names)
        return {("removed projects",)} if node.removed else {("projects",), *former}
    if node is None:
        return set()
    if node.forgotten:  # only its time and its id tell that it was a turn
        return {("said at", str(moment_of(node.created_at)))} if isinstance(node, Memory) else set()
    groups: set[Group] = {("ref", node.ref)} if node.ref else set()
    if isinstance(node, Event):
        groups |= {(name,) for name, member in (("leased", node.lease), ("asking", node.question)) if member}
        groups |= {("open",), ("open", node.project)} if node.open else set()
        groups |= {("abandoned", node.project)} if node.status == "abandoned" else set()
        return groups | {("events",), ("events", node.project), ("title", title_key(node.title))}
    if is_commit(node):
        return groups.union(_commit_groups(node))
    groups.update(_memory_groups(node))
    return groups.union(_text_groups(node)) if by_text else groups


def _commit_groups(commit: Memory) -> Iterator[Group]:
    project, reverts = commit.project, commits.tagged(commit, "reverts")
    yield from (("commits", project), ("hash", str(commit.ref)[:SHORT_HASH_CHARS]))
    yield from (("commit named", project, name) for name in commits.own_names(commit))
    yield from (("naming", project, commits.name_key(name)) for name in (*commits.tagged(commit, "cites"), *reverts))
    yield from (("renaming", project, path) for pair in commits.renames_of(commit) for path in pair)
    if reverts:
        yield "reverts", project
    if commit.retracted:
        yield "withdrawn", project


def _memory_groups(memory: Memory) -> Iterator[Group]:
    project = memory.project
    yield from (("memories",), ("memories", project))
    if memory.thread:
        yield "thread", project, memory.thread
    if not memory.thread or memory.kind != "note" or memory.priority == "P0":
        yield "statements", project
    yield from (("tag", tag) for tag in memory.tags)
    yield from (("path part", project, part) for file in memory.files for part in file.casefold().split("/"))
    if memory.paths and not memory.thread:
        yield "limited to paths", project
    if memory.priority == "P0":
        yield ("rules",)
    if memory.kind == "lesson" and not memory.archived:
        yield ("lessons",)
    if memory.event:
        yield "produced", memory.event
    if memory.branch:
        yield "on a branch", project
    if is_turn(memory) and not memory.personal:  # as releases before 0.4.0 stored them
        yield ("shared turns",)
    if session := session_of(memory.source):
        yield from (("session", project, session), ("said at", str(moment_of(memory.created_at))))
        yield "prompt", prompt_key_of(memory.source)
        if not memory.thread or "proposed" in memory.tags:
            yield from (("taught",), ("taught", project, session))
    elif memory.source and ":" in memory.source:
        yield "from", project, memory.source.partition(":")[0]


def _text_groups(memory: Memory) -> Iterator[Group]:
    if not (memory.thread or memory.event):
        yield "text", memory.project, text_key(memory.text)
    yield from (("named", name) for name in names_of(memory))
    yield from (("linking to", name) for name in linked_names(memory.text))
    if "@" in memory.text and memory.source and not session_of(memory.source):
        yield "with @", memory.project


class State(IndexedState):
    """A state that is held whole in memory."""

    projects: dict[str, Project]
    events: dict[str, Event]
    memories: dict[str, Memory]

    def __init__(self) -> None:
        self.walks: Walks = InMemoryWalks(self)
        self.projects, self.events, self.memories = {}, {}, {}
        self._tables: dict[str, dict[str, Any]] = {
            "project": self.projects,
            "event": self.events,
            "memory": self.memories,
        }
        self._counter = count()
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in NODE_TYPES}
        self._members: dict[Group, dict[int, Node]] = {}  # by the nodes' numbers
        self._by_text = False  # those groups are made when one is first needed
        self._links: dict[Relation, dict[tuple[str, str], Link]] = {relation: {} for relation in _RELATIONS}
        self._targets: dict[Relation, dict[str, list[str]]] = {relation: {} for relation in _RELATIONS}
        self._sources: dict[Relation, dict[str, list[str]]] = {relation: {} for relation in _RELATIONS}
        self._active_days: defaultdict[str, list[int]] = defaultdict(list)
        self._reaches: Counter[Reach] = Counter()
        # What `held` has worked out, until the next change.
        self._held: dict[str, str] | None = None

    def members(self, *group: str) -> list[Any]:
        found = self._group(group)
        return [found[number] for number in sorted(found)]

    def scan(self, *groups: Group, newest_first: bool = False) -> Iterator[Any]:
        found = {number: node for group in groups for number, node in self._group(group).items()}
        return (found[number] for number in sorted(found, reverse=newest_first))

    def select(
        self, wanted: Selection, *, newest_first: bool = False, after: tuple[int, str] | None = None
    ) -> Iterator[Any]:
        every = (wanted.type,) if wanted.project is None else (wanted.type, wanted.project)
        nodes, *others = sorted(map(self._group, (every, *wanted.groups)), key=len)
        found: dict[tuple[int, int], Any] = {
            (moment_of(node.created_at), number): node
            for number, node in nodes.items()
            if all(number in other for other in others) and not isinstance(node, Project) and wanted.admits(node)
        }
        start = None
        if after:
            last = self.find_node(after[1])
            numbers = self._numbers["event" if isinstance(last, Event) else "memory"]
            start = after[0], numbers[after[1]] if last and moment_of(last.created_at) == after[0] else -1
        ordered = (found[key] for key in sorted(found, reverse=newest_first) if start is None or key > start)
        return (node for node in ordered if wanted.current is None or wanted.current == self.is_current(node.id))

    def last_member(self, *group: str) -> str | None:
        found = self._group(group)
        return found[max(found)].id if found else None

    def size(self, *group: str) -> int:
        return len(self._group(group))

    def node_ids(self, prefix: str = "") -> list[str]:
        return [node_id for node_id in (*self.events, *self.memories) if node_id.startswith(prefix)]

    def active_days(self, project: str) -> Sequence[int]:
        return self._active_days.get(project, ())

    def reaches(self) -> Iterable[Reach]:
        return self._reaches.keys()

    def held(self) -> dict[str, str]:
        if self._held is None:
            self._held = super().held()
        return self._held

    def targets(self, relation: Relation, source: str) -> Sequence[str]:
        return self._targets[relation].get(source, ())

    def sources(self, relation: Relation, target: str) -> Sequence[str]:
        return self._sources[relation].get(target, ())

    def pairs(self, relation: Relation) -> Iterator[tuple[str, str]]:
        links = self._links[relation]
        return iter(sorted(links, key=lambda pair: links[pair].number or 0))

    def _group(self, group: Group) -> dict[int, Node]:
        if group[0] in _TEXT_GROUPS and not self._by_text:
            self._by_text = True
            for memory in self.memories.values():
                self._swap("memory", memory.id, memory, memory)
        return self._members.get(group, {})

    def _find(self, kind: str, node_id: str) -> Any:
        return self._tables[kind].get(node_id)

    def _swap(self, kind: str, node_id: str, old: Node | None, new: Node | None) -> None:
        self._held = None
        number = self._numbers[kind].setdefault(node_id, next(self._counter))
        before, after = groups_of(old, by_text=self._by_text), groups_of(new, by_text=self._by_text)
        for group in before - after:
            del self._members[group][number]
            if not self._members[group]:
                del self._members[group]
        if new is None:
            del self._tables[kind][node_id], self._numbers[kind][node_id]
            return
        self._tables[kind][node_id] = new
        for group in after:
            self._members.setdefault(group, {})[number] = new

    def _count_reach(self, reach: Reach, step: int) -> None:
        self._reaches[reach] += step
        if not self._reaches[reach]:
            del self._reaches[reach]

    def _mark_day(self, project: str, day: int, active: bool) -> None:
        days = self._active_days[project]
        insort(days, day) if active else days.remove(day)

    def _find_link(self, relation: Relation, source: str, target: str) -> Link | None:
        return self._links[relation].get((source, target))

    def _link(self, relation: Relation, source: str, target: str, link: Link) -> None:
        self._held, links = None, self._links[relation]
        links[source, target] = link._replace(number=next(self._counter)) if link.number is None else link
        insort(self._targets[relation].setdefault(source, []), target, key=lambda far: links[source, far].number or 0)
        insort(self._sources[relation].setdefault(target, []), source, key=lambda far: links[far, target].number or 0)

    def _unlink(self, relation: Relation, source: str, target: str) -> None:
        self._held = None
        del self._links[relation][source, target]
        for ends, near, far in (self._targets[relation], source, target), (self._sources[relation], target, source):
            ends[near].remove(far)
            if not ends[near]:
                del ends[near]


class InMemoryWalks:
    """Answers the walks from a reader's own edges, for a state that no database holds, such as a past one."""

    def __init__(self, reader: IndexedState) -> None:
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

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        return self._reader.file_history(project, path, since, until)


def _walk(start: str, ends: Callable[[Relation, str], Sequence[str]], *relations: Relation) -> Walk:
    found = traverse.distances(start, lambda node: (other for relation in relations for other in ends(relation, node)))
    return dict(sorted(found.items(), key=lambda pair: (pair[1], pair[0])))
