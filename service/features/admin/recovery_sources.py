"""The sources from which lost journal records can be recovered: a running service, the graph, and damaged lines."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple, get_args

from pydantic import BaseModel

from treering.errors import StorageError
from treering.graph.embedded.high_water_mark import JournalPosition
from treering.graph.embedded.kuzu_graph import KuzuGraph
from treering.graph.model import Edge, Event, Memory, Project, Relation
from treering.graph.state import IndexedState, State
from treering.graph.transaction import Transaction
from treering.service.base.home import Home
from treering.service.features.admin.journal_scan import graph_position
from treering.service.store.store import Store

Edges = set[tuple[Relation, str, str]]

_ID = r"[em]\d{12}"
_SUPERSESSION = re.compile(r'"op":"link","relation":"supersedes","source":"(m\d{12})","target":"(m\d{12})"')
_TEXT = re.compile(r'"(?:text|title)":"((?:[^"\\]|\\.){1,200})')
_TIME_AND_ACTION = re.compile(r'"at":"([\dT:.-]{19})[^"]{0,20}","action":"([^"]{1,40})"')


class StateDump(BaseModel):
    """Everything that a running service holds, which damage to the journal's file does not reach."""

    position: JournalPosition
    projects: list[Project]
    events: list[Event]
    memories: list[Memory]
    edges: list[Edge]

    @classmethod
    def of(cls, store: Store) -> StateDump:
        """Returns the present contents of an open store."""
        with store.whole_snapshot() as (state, position):
            return cls(
                position=position,
                projects=list(state.projects.values()),
                events=list(state.events.values()),
                memories=list(state.memories.values()),
                edges=[_edge(state, r, *pair) for r in get_args(Relation) for pair in state.pairs(r)],
            )

    def apply_to(self, tx: Transaction) -> None:
        """Writes every node of the dump into the transaction, and makes the edges equal to the dump's."""
        for put, nodes in (tx.project, self.projects), (tx.event, self.events), (tx.memory, self.memories):
            for node in nodes:
                put(node.id, **{field.name: getattr(node, field.name) for field in fields(node) if field.name != "id"})
        for key in sorted(edges_of(tx.whole) - {(edge.relation, edge.source, edge.target) for edge in self.edges}):
            tx.unlink(*key)
        for edge in self.edges:
            details = {"at": edge.at, "reason": edge.reason} if edge.relation == "supersedes" else {}
            tx.link(edge.relation, edge.source, edge.target, **details)


class DamagedLine(NamedTuple):
    """What can be made out in a line that fails its checksum. Any of it may be wrong."""

    description: str  # its action and time, or ""
    texts: dict[str, str]  # for each id that it names, how its text or title began, if that can be read
    supersessions: list[tuple[str, str]]
    withdrawn: list[str]

    @classmethod
    def of(cls, line: bytes) -> DamagedLine:
        """Extracts what it can from the line's bytes."""
        text = line.decode(errors="replace")
        texts, withdrawn = dict.fromkeys(re.findall(_ID, text), ""), []
        for put in text.split('{"op":')[1:]:
            if node_id := re.search(rf'"id":"({_ID})"', put):
                if found := _TEXT.search(put):
                    texts[node_id[1]] = _unescaped(found[1])
                if '"retracted":true' in put:
                    withdrawn.append(node_id[1])
        when = _TIME_AND_ACTION.search(text)
        description = f"“{when[2]}” at {when[1].replace('T', ' ')} UTC" if when else ""
        return cls(description, texts, _SUPERSESSION.findall(text), withdrawn)


def edges_of(state: IndexedState) -> Edges:
    """Returns every edge as (relation, source, target)."""
    return {(relation, *pair) for relation in get_args(Relation) for pair in state.pairs(relation)}


def graph_edges(home: Home, least: JournalPosition) -> Edges | None:
    """Returns the edges in Kùzu's files, if their checksum holds and they were closed cleanly at `least` or later."""
    position = graph_position(home)
    if position is None or position.store_id != least.store_id or position.seq < max(least.seq, 1):
        return None
    with suppress(OSError, StorageError), tempfile.TemporaryDirectory() as scratch:
        graph = KuzuGraph(shutil.copytree(home.kuzu, Path(scratch, "kuzu")), State())
        rebuilt = graph.open(position)
        try:
            return None if rebuilt else {(r, *pair) for r in get_args(Relation) for pair in graph.pairs(r)}
        finally:
            graph.close(position)
    return None


def _edge(state: IndexedState, relation: Relation, source: str, target: str) -> Edge:
    edge = state.supersession(target) if relation == "supersedes" else None
    return edge if edge and edge.source == source else Edge(relation, source, target)


def _unescaped(text: str) -> str:
    with suppress(ValueError):
        text = json.loads(f'"{text}"', strict=False).encode(errors="replace").decode()
    return " ".join(text.split())
