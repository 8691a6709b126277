"""Writes a store as JSON Lines: a header, then its projects, events, memories, edges and history."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import IO, Any, get_args

from pydantic_core import to_json

from treering.errors import NotFound
from treering.graph import traverse
from treering.graph.access_filter import LOCAL_FIELDS, visible
from treering.graph.callers import caller
from treering.graph.commits import is_commit
from treering.graph.erasure import blank_op
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.reach import EVERYWHERE, reach_of
from treering.graph.records import HistoryEntry, Op, format_for, op_subject
from treering.graph.state import IndexedState
from treering.service.base.scratch_files import needing_room, scratch_file, scratch_tables
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.lifecycle import Lifecycle
from treering.service.schemas.export_and_sync import Export
from treering.service.store.store import Store

VERSION = 2
_RELATIONS: tuple[Relation, ...] = get_args(Relation)
_EDGES = "CREATE TABLE edges (relation, source, target, place DEFAULT 0, UNIQUE (relation, source, target))"
_BLOCK_BYTES = 2**18


@dataclass(frozen=True)
class ExportFile:
    """A finished export in working space, which is freed when its blocks have been read."""

    counts: dict[str, int]  # of its projects, events, memories and edges
    size: int
    blocks: Iterator[bytes]


@dataclass(frozen=True)
class Exporter:
    """Exports what the caller may see of one project, or of all."""

    store: Store
    lifecycle: Lifecycle
    linker: AutoLinker
    folder: Path

    def as_text(self, project: str | None) -> Export:
        """Returns an export as one text."""
        file = self.as_file(project)
        return Export(text=b"".join(file.blocks).decode(), **file.counts)

    def as_file(self, project: str | None) -> ExportFile:
        """Writes the whole export before any of it is sent, so a slow client keeps no snapshot open."""
        self.lifecycle.flush()
        self.linker.flush()
        with needing_room(), ExitStack() as stack:
            records, history = (stack.enter_context(scratch_file(self.folder)) for _ in range(2))
            with scratch_tables(_EDGES) as edges, self.store.whole_snapshot() as (whole, position):
                writer = _Writer(whole, project, edges)
                records.writelines(writer.nodes())
                history.writelines(writer.history(self.store.history(until=position)))
                records.writelines(writer.edges())
                head = writer.head()
            size = len(head) + records.tell() + history.tell()
            records.seek(0)
            history.seek(0)
            counts = {name: writer.counts[name] for name in ("projects", "events", "memories", "edges")}
            return ExportFile(counts, size, _blocks(head, [records, history], stack.pop_all()))


def _blocks(head: bytes, files: list[IO[bytes]], opened: ExitStack) -> Iterator[bytes]:
    with opened:
        yield head
        for file in files:
            yield from iter(partial(file.read, _BLOCK_BYTES), b"")


class _Writer:
    """Makes the lines of one export. Call its methods in the order in which they stand."""

    def __init__(self, whole: IndexedState, project: str | None, edges: sqlite3.Connection) -> None:
        self._whole, self._reader, self._project, self._edges = whole, visible(whole), project, edges
        if project is not None and self._reader.find_project(project) is None:
            raise NotFound(f"There is no project {project[:80]!r}.", "`treering projects` lists them.")
        self._names = dict.fromkeys(self._reader.project_names() if project is None else [project])
        self._successors: dict[str, None] = {}
        self._version = 1
        self.counts: Counter[str] = Counter()

    def nodes(self) -> Iterator[bytes]:
        """Yields the events and the memories.

        A project's memories come with their successors in `global`, or a promoted one would come back as current.
        """
        for event in filter(self._is_own, self._whole.events.values()):
            yield self._line("events", _fields("event", event.unleased()))
            self._note_edges(event.id)
        for memory in filter(self._is_own, self._whole.memories.values()):
            yield self._memory(memory)
            later = map(self._reader.memory, self._reader.sources("supersedes", memory.id))
            self._successors |= {each.id: None for each in later if not self._is_own(each)}
        reached = traverse.reachable(self._successors, partial(self._reader.sources, "supersedes"))
        for memory in (each for each in map(self._reader.memory, reached) if not self._is_own(each)):
            self._successors[memory.id] = self._names[memory.project] = None
            # The event that produced such a successor is not in the export.
            yield self._memory(
                memory if self._project in (None, memory.project) else replace(memory, event=None, role=None)
            )

    def history(self, entries: Iterable[HistoryEntry]) -> Iterator[bytes]:
        """Yields the history, and notes the order in which the edges were added, since parts are shown in that."""
        place = 0
        for entry in (each for each in entries if each["action"] not in ("lease", "release", "expire")):
            if ops := [kept for op in entry["ops"] if (kept := self._exported(op))]:
                self._version = max(self._version, format_for(ops))
                moved = ((at, *op_subject(op)) for at, op in enumerate(ops, place) if op["op"] != "put")
                self._edges.executemany(
                    "UPDATE edges SET place = ? WHERE (relation, source, target) = (?, ?, ?)", moved
                )
                place += len(ops)
                yield self._line("history", {"type": "history", **entry, "ops": ops})

    def edges(self) -> Iterator[bytes]:
        """Yields the edges between the nodes."""
        for relation, source, target in self._edges.execute(
            "SELECT relation, source, target FROM edges ORDER BY place, rowid"
        ):
            if self._node(target):
                edge = relation == "supersedes" and self._reader.supersession(target)
                yield self._line("edges", _fields("edge", edge or Edge(relation, source, target)))

    def head(self) -> bytes:
        """Returns the header and the projects."""
        lines = []
        for name in (name for name in self._reader.project_names() if name in self._names):
            days = [date.fromordinal(day) for day in self._reader.active_days(name)]
            lines.append(self._line("projects", _fields("project", self._reader.project(name)) | {"active_days": days}))
        header = {"treering": "export", "version": self._version, "records": self.counts.total()}
        return b"".join([to_json(header), b"\n", *lines])

    def _is_own(self, node: Event | Memory) -> bool:
        if self._project not in (None, node.project) or is_commit(node):
            return False
        if node.forgotten and self._whole.find_project(node.project) is None:  # its project was deleted
            return False
        return self._reader is self._whole or self._reader.find_node(node.id) is not None

    def _node(self, node_id: str) -> Event | Memory | None:
        """Returns a node if it is in the export."""
        node = self._whole.find_memory(node_id) or self._whole.find_event(node_id)
        return node if node and (node_id in self._successors or self._is_own(node)) else None

    def _exported(self, op: Op) -> Op | None:
        kind, *ends = op_subject(op)
        if kind == "project":
            return op if ends[0] in self._names else None
        nodes = [node for end in ends if (node := self._node(end))]
        return blank_op(op, {node.id for node in nodes if node.forgotten}) if len(nodes) == len(ends) else None

    def _memory(self, memory: Memory) -> bytes:
        reader = self._reader
        self._note_edges(memory.id)
        if reach_of(memory) != EVERYWHERE:
            self._version = VERSION
        has_hidden_successor = not (reader.is_current(memory.id) or reader.supersession(memory.id) or memory.forgotten)
        return self._line(
            "memories", _fields("memory", replace(memory, retracted=True) if has_hidden_successor else memory)
        )

    def _note_edges(self, source: str) -> None:
        if found := [(kind, source, target) for kind in _RELATIONS for target in self._reader.targets(kind, source)]:
            self._edges.executemany("INSERT INTO edges (relation, source, target) VALUES (?, ?, ?)", found)

    def _line(self, counted_as: str, values: dict[str, Any]) -> bytes:
        self.counts[counted_as] += 1
        return to_json(values) + b"\n"


def _fields(kind: str, value: Project | Event | Memory | Edge) -> dict[str, Any]:
    given = {field.name: held for field in fields(value) if (held := getattr(value, field.name)) != field.default}
    withheld = LOCAL_FIELDS if caller.get().token else ()
    return {"type": kind} | {name: held for name, held in given.items() if name not in withheld}
