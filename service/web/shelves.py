"""What the page shows of memories: a list by stage, and one memory with all that it names."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Literal

from treering.graph.model import Event, Memory, Priority, Stage
from treering.service.core import Treering
from treering.service.fields import Kind, Name, PageSize, Question
from treering.service.knowledge import history, memories
from treering.service.recall import search
from treering.service.recall.excerpts import opening
from treering.service.replies import MemoryView, Reply
from treering.service.requests import Request, SearchQuery

Shelf = Literal[Stage, "current", "conflicts", "superseded"]

_ROW_SIZE = 280
_LABEL_SIZE = 140
_HITS = 50


class ShelfQuery(Request):
    project: Name
    shelf: Shelf = "current"
    kind: Kind | None = None
    q: Question | None = None
    limit: PageSize = 100


class Row(Reply):
    id: str
    heading: str
    text: str
    kind: str
    priority: Priority
    confirmed: bool
    shelves: list[Shelf]
    created_at: datetime


class Shelves(Reply):
    counts: dict[Shelf, int]
    rows: list[Row]


class Named(Reply):
    project: str
    label: str


class Dossier(Reply):
    memory: MemoryView
    versions: list[MemoryView]
    named: dict[str, Named]


def shelves(core: Treering, query: ShelfQuery) -> Shelves:
    """Newest first. With `q`, the best hits come first, then whatever else contains its words."""
    core.usage.tend()
    with core.store.lock:
        found = [m for m in core.store.state.memories_in(query.project) if query.kind in (None, m.kind)]
    found.sort(key=lambda memory: memory.created_at)
    found.reverse()
    if query.q:
        found = _matching(core, query.project, query.q, found)
    with core.store.lock:
        placed = [(memory, _shelves_of(core, memory)) for memory in found]
    shown = [pair for pair in placed if query.shelf in pair[1]][: query.limit]
    return Shelves(
        counts=Counter(shelf for _, places in placed for shelf in places), rows=[_row(*pair) for pair in shown]
    )


def dossier(core: Treering, name: str, project: str) -> Dossier:
    memory = memories.get(core, name, project)
    versions = history.history(core, memory.id).versions
    ids = [memory.event or "", *memory.about, *memory.links, *memory.backlinks, *memory.related]
    with core.store.lock:
        nodes = [node for node in map(core.store.state.node, ids) if node]
    return Dossier(memory=memory, versions=versions, named={node.id: _named(node) for node in nodes})


def _matching(core: Treering, project: str, q: str, candidates: list[Memory]) -> list[Memory]:
    hits = search.search(core, SearchQuery(q=q, project=project, peek=True, superseded=True, limit=_HITS)).hits
    ranks = {hit.id: rank for rank, hit in enumerate(hits) if not hit.weak}
    words = set(q.casefold().split())

    def contains(memory: Memory) -> bool:
        text = " ".join((memory.id, memory.heading, memory.text, *memory.tags)).casefold()
        return all(word in text for word in words)

    return sorted((m for m in candidates if m.id in ranks or contains(m)), key=lambda m: ranks.get(m.id, _HITS))


def _shelves_of(core: Treering, memory: Memory) -> list[Shelf]:
    state = core.store.state
    if not state.is_current(memory.id):
        return ["superseded"]
    places: list[Shelf] = [core.usage.aging.stage(memory, core.usage.today), "current"]
    return [*places, "conflicts"] if state.conflicts(memory.id) else places


def _row(memory: Memory, places: list[Shelf]) -> Row:
    return Row(
        id=memory.id,
        heading=memory.heading,
        text=opening(memory.text, _ROW_SIZE),
        kind=memory.role or memory.kind,
        priority=memory.priority,
        confirmed=memory.certainty == "confirmed",
        shelves=places,
        created_at=memory.created_at,
    )


def _named(node: Event | Memory) -> Named:
    label = node.title if isinstance(node, Event) else node.heading or node.text
    return Named(project=node.project, label=opening(label, _LABEL_SIZE))
