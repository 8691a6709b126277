"""The store as one caller may see it. Other projects, other people's personal memories and their edges are hidden.

The store's owner, who has its files anyway, sees everything, except while a pack or a search is made.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from treering.graph.backend import FileHistory, Walk
from treering.graph.callers import Caller, caller
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.reach import Place, Reach, place, reach_of
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry, Op
from treering.graph.selection import Group, Selection

N = TypeVar("N", bound=Event | Memory)

# These fields describe the server's own disk and tokens, so they are left out of a token's history and exports.
LOCAL_FIELDS = frozenset({"root", "file_hashes", "owner"})


def visible(whole: Reader) -> Reader:
    """Returns the reader for the present caller and place. It must not be kept past the request."""
    who, where = caller.get(), place.get()
    return FilteredReader(whole, who, where) if who.projects is not None or hidden_reaches(whole) else whole


def hidden_reaches(whole: Reader) -> frozenset[Reach]:
    """Returns the limits of the memories that the present caller does not see at the present place."""
    who, where = caller.get(), place.get()
    if not (who.token or where):
        return frozenset()
    return frozenset(reach for reach in whole.reaches() if not _admits(who, where, reach))


def _admits(who: Caller, where: Place | None, reach: Reach) -> bool:
    return reach.only_for in (None, who.person) and (where is None or where.admits(reach))


def visible_history(reader: Reader, entries: Iterable[HistoryEntry]) -> Iterable[HistoryEntry]:
    """Returns the part of the history that concerns what the present caller's reader shows."""
    if not caller.get().token:
        return entries

    def is_visible(op: Op) -> bool:
        if op.get("type") == "project":
            return reader.find_project(op["id"]) is not None
        return all(map(reader.find_node, (op["id"],) if op["op"] == "put" else (op["source"], op["target"])))

    def filtered(entry: HistoryEntry) -> HistoryEntry:
        ops = (_without_local_fields(op) for op in entry["ops"] if is_visible(op))
        return {**entry, "ops": [op for op in ops if op.get("set") != {}]}

    return (entry for entry in map(filtered, entries) if entry["ops"])


def _without_local_fields(op: Op) -> Op:
    if op["op"] != "put":
        return op
    return op | {"set": {name: value for name, value in op["set"].items() if name not in LOCAL_FIELDS}}


class FilteredReader(Reader):
    """Shows what one caller may read. A memory whose successor is hidden looks retracted: not current, and final."""

    def __init__(self, whole: Reader, who: Caller, where: Place | None = None) -> None:
        self._whole, self._who, self._where = whole, who, where
        self.walks = self

    def find_project(self, name: str) -> Project | None:
        return self._whole.find_project(name) if self._reads(name) else None

    def id_seeds(self, project: str) -> tuple[str, ...]:
        return self._whole.id_seeds(project)

    def derived_id(self, project: str, derive: Callable[[str], str]) -> str:
        return self._whole.derived_id(project, derive)

    def find_event(self, event_id: str) -> Event | None:
        return self._one(self._whole.find_event(event_id))

    def find_memory(self, memory_id: str) -> Memory | None:
        return self._one(self._whole.find_memory(memory_id))

    def project_names(self) -> list[str]:
        return [name for name in self._whole.project_names() if self._reads(name)]

    def node_ids(self, prefix: str = "") -> list[str]:
        return list(filter(self.find_node, self._whole.node_ids(prefix)))

    def members(self, *group: str) -> list[Any]:
        return self._all(self._whole.members(*group))

    def scan(self, *groups: Group, newest_first: bool = False) -> Iterator[Any]:
        return filter(self._shows, self._whole.scan(*groups, newest_first=newest_first))

    def select(
        self, wanted: Selection, *, newest_first: bool = False, after: tuple[int, str] | None = None
    ) -> Iterator[Any]:
        after = after if after is None or self.find_node(after[1]) else (after[0], "")
        return filter(self._shows, self._whole.select(self._narrowed(wanted), newest_first=newest_first, after=after))

    def count(self, wanted: Selection) -> int:
        return super().count(wanted) if self._where else self._whole.count(self._narrowed(wanted))

    def cohorts(self, wanted: Selection) -> list[tuple[Memory, int]]:
        return super().cohorts(wanted) if self._where else self._whole.cohorts(self._narrowed(wanted))

    def near(self, group: Group, text: str) -> list[Memory]:
        return self._all(self._whole.near(group, text))

    def events_in(self, project: str | None) -> list[Event]:
        return self._all(self._whole.events_in(project))

    def memories_in(self, project: str | None) -> list[Memory]:
        return self._all(self._whole.memories_in(project))

    def commits_in(self, project: str) -> list[Memory]:
        return self._whole.commits_in(project) if self._reads(project) else []

    def rules(self) -> list[Memory]:
        return self._all(self._whole.rules())

    def with_ref(self, ref: str) -> list[Event | Memory]:
        return self._all(self._whole.with_ref(ref))

    def with_title(self, title: str) -> list[Event]:
        return self._all(self._whole.with_title(title))

    def with_text(self, project: str, text: str) -> list[Memory]:
        return self._all(self._whole.with_text(project, text))

    def produced_by(self, event_id: str) -> list[Memory]:
        return self._all(self._whole.produced_by(event_id))

    def reaches(self) -> Iterable[Reach]:
        return [reach for reach in self._whole.reaches() if _admits(self._who, self._where, reach)]

    def leased(self) -> list[Event]:
        return self._all(self._whole.leased())

    def with_question(self) -> list[Event]:
        return self._all(self._whole.with_question())

    def last_in_thread(self, project: str, thread: str) -> str | None:
        last = self._whole.last_in_thread(project, thread)
        if last is None or self.find_memory(last):
            return last
        return next((memory.id for memory in self.scan(("thread", project, thread), newest_first=True)), None)

    def active_days(self, project: str) -> Sequence[int]:
        return self._whole.active_days(project) if self._reads(project) else ()

    def targets(self, relation: Relation, source: str) -> Sequence[str]:
        return self._ends(source, self._whole.targets(relation, source))

    def sources(self, relation: Relation, target: str) -> Sequence[str]:
        return self._ends(target, self._whole.sources(relation, target))

    def pairs(self, relation: Relation) -> Iterator[tuple[str, str]]:
        return (pair for pair in self._whole.pairs(relation) if all(map(self.find_node, pair)))

    def supersession(self, old_id: str) -> Edge | None:
        return self._whole.supersession(old_id) if self.sources("supersedes", old_id) else None

    def is_current(self, memory_id: str) -> bool:
        return self._whole.is_current(self.memory(memory_id).id)

    def newest(self, memory_id: str) -> Memory | None:
        # The chain may pass through a hidden project and end in a readable one.
        return self._one(self._whole.newest(self.memory(memory_id).id))

    def held(self) -> dict[str, str]:
        held = self._whole.held()
        askers = {event.id for event in self.open_questions()} if held else ()
        return {event: asker for event, asker in held.items() if asker in askers}

    def upstream(self, event_id: str) -> Walk:
        return self._walk(event_id, self._whole.walks.upstream(event_id))

    def downstream(self, event_id: str) -> Walk:
        return self._walk(event_id, self._whole.walks.downstream(event_id))

    def older(self, memory_id: str) -> Walk:
        return self._walk(memory_id, self._whole.walks.older(memory_id))

    def newer(self, memory_id: str) -> Walk:
        return self._walk(memory_id, self._whole.walks.newer(memory_id))

    def open_edges(self, relation: Relation) -> list[tuple[str, str]]:
        return [pair for pair in self._whole.walks.open_edges(relation) if all(map(self.find_node, pair))]

    def file_history(self, project: str, path: str, since: int, until: int) -> FileHistory:
        if not self._reads(project):
            return FileHistory([], [], {})
        return self._whole.walks.file_history(project, path, since, until)

    def _narrowed(self, wanted: Selection) -> Selection:
        hides = any(reach.only_for not in (None, self._who.person) for reach in self._whole.reaches())
        return replace(wanted, seen_by=self._who.person if hides else None, readable=self._who.readable)

    def _one(self, node: N | None) -> N | None:
        return node if node and self._shows(node) else None

    def _all(self, nodes: list[N]) -> list[N]:
        return list(filter(self._shows, nodes))

    def _shows(self, node: Event | Memory) -> bool:
        admitted = isinstance(node, Event) or _admits(self._who, self._where, reach_of(node))
        return admitted and self._reads(node.project)

    def _reads(self, project: str) -> bool:
        return self._who.readable is None or project in self._who.readable

    def _ends(self, near: str, far: Sequence[str]) -> Sequence[str]:
        return list(filter(self.find_node, far)) if far and self.find_node(near) else ()

    def _walk(self, start: str, walk: Walk) -> Walk:
        return {node: walk[node] for node in self._ends(start, list(walk))}
