"""Writes a store as JSON Lines: a header, then its projects, events, memories, edges and history."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace
from datetime import date
from functools import partial
from typing import Any, get_args

from pydantic_core import to_json

from treering.errors import NotFound
from treering.graph import traverse
from treering.graph.access_filter import LOCAL_FIELDS
from treering.graph.callers import caller
from treering.graph.commits import is_commit
from treering.graph.erasure import blank_op
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.reach import EVERYWHERE, reach_of
from treering.graph.reader import Reader
from treering.graph.records import Op, format_for, op_subject
from treering.service.memories.auto_link import AutoLinker
from treering.service.memories.lifecycle import Lifecycle
from treering.service.schemas.export_and_sync import Export
from treering.service.store.store import Store

VERSION = 2


def export(store: Store, lifecycle: Lifecycle, linker: AutoLinker, project: str | None) -> Export:
    """Exports what the caller may see of one project, or of all."""
    lifecycle.flush()
    linker.flush()
    with store.read() as reader:
        if project is not None and reader.find_project(project) is None:
            raise NotFound(f"There is no project {project[:80]!r}.", "`treering projects` lists them.")
        events = [
            event.unleased()
            for event in filter(None, map(reader.find_event, reader.node_ids()))
            if project in (None, event.project)
        ]
        memories = _memories(reader, project)
        names = {memory.project for memory in memories}
        projects = [
            each
            for each in map(reader.project, reader.project_names())
            if project in (None, each.id) or each.id in names
        ]
        days = {each.id: [date.fromordinal(day) for day in reader.active_days(each.id)] for each in projects}
        ids = {event.id for event in events} | {memory.id for memory in memories}
        forgotten = {key for key in ids if not reader.node(key)}
        edges = [edge for edge in _edges(reader) if edge.source in ids and edge.target in ids]
        entries = store.history()

    def belongs(op: Op) -> bool:
        kind, *ends = op_subject(op)
        return ends[0] in days if kind == "project" else ids.issuperset(ends)

    history: list[dict[str, Any]] = [
        {**entry, "ops": ops}
        for entry in entries
        if entry["action"] not in ("lease", "release", "expire")
        and (ops := [blank_op(op, forgotten) for op in entry["ops"] if belongs(op)])
    ]
    # Parts and dependencies are shown in the order in which they were added.
    order = {op_subject(op): place for place, op in enumerate(op for entry in history for op in entry["ops"])}
    edges.sort(key=lambda edge: order.get((edge.relation, edge.source, edge.target), 0))
    lines = [
        *(_line("project", each) | {"active_days": days[each.id]} for each in projects),
        *(_line("event", event) for event in events),
        *(_line("memory", memory) for memory in memories),
        *(_line("edge", edge) for edge in edges),
        *({"type": "history", **entry} for entry in history),
    ]
    limited = any(reach_of(memory) != EVERYWHERE for memory in memories)
    version = VERSION if limited else format_for(op for entry in history for op in entry["ops"])
    header = {"treering": "export", "version": version, "records": len(lines)}
    text = b"".join(to_json(line) + b"\n" for line in (header, *lines)).decode()
    return Export(text=text, projects=len(projects), events=len(events), memories=len(memories), edges=len(edges))


def _memories(reader: Reader, project: str | None) -> list[Memory]:
    """Returns a project's memories with their successors in `global`, or a promoted one would come back as current."""
    every = filter(None, map(reader.find_memory, reader.node_ids()))
    own = (m.id for m in every if project in (None, m.project) and not is_commit(m))
    found = map(reader.memory, traverse.reachable(own, partial(reader.sources, "supersedes")))
    # The event that produced such a successor is not in the export.
    alone = (m if project in (None, m.project) else replace(m, event=None, role=None) for m in found)
    return [replace(m, retracted=True) if _has_hidden_successor(reader, m) else m for m in alone]


def _has_hidden_successor(reader: Reader, memory: Memory) -> bool:
    return not (reader.is_current(memory.id) or reader.supersession(memory.id) or memory.forgotten)


def _edges(reader: Reader) -> Iterator[Edge]:
    for relation in get_args(Relation):
        for source, target in reader.pairs(relation):
            yield (relation == "supersedes" and reader.supersession(target)) or Edge(relation, source, target)


def _line(kind: str, value: Project | Event | Memory | Edge) -> dict[str, Any]:
    given = {field.name: held for field in fields(value) if (held := getattr(value, field.name)) != field.default}
    withheld = LOCAL_FIELDS if caller.get().token else ()
    return {"type": kind} | {name: held for name, held in given.items() if name not in withheld}
