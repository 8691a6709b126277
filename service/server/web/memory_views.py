"""What the page shows of memories: a list by stage, and one memory with all that it names."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Literal

from treering.graph.model import Event, Memory, Priority, Stage
from treering.graph.reader import Reader
from treering.graph.selection import Selection, cohort_of
from treering.service.memories.lifecycle import Lifecycle
from treering.service.memories.memories import Memories
from treering.service.recall.pipeline import Retriever
from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Kind, Name, PageSize, Question
from treering.service.schemas.memories import MemoryView
from treering.service.schemas.recall import SearchQuery
from treering.service.store.store import Store
from treering.service.text.excerpts import truncate

Group = Literal[Stage, "current", "conflicts", "superseded"]
_Listed = tuple[Counter[Group], list[Memory]]  # the size of each group, and the memories to show

_ROW_SIZE = 280
_LABEL_SIZE = 140
_HITS = 50


class MemoryTableQuery(Request):
    """The filters of the page's list. `shelf` is the page's name for the group to show."""

    project: Name
    shelf: Group = "current"
    kind: Kind | None = None
    q: Question | None = None
    limit: PageSize = 100


class MemoryRow(Reply):
    """One memory in the list. `shelves` are the groups that it belongs to."""

    id: str
    heading: str
    text: str
    kind: str
    priority: Priority
    confirmed: bool
    shelves: list[Group]
    created_at: datetime


class MemoryTable(Reply):
    """The rows of one group, and how many memories each group has."""

    counts: dict[Group, int]
    rows: list[MemoryRow]


class NodeLabel(Reply):
    """What the page shows for a link to an event or a memory."""

    project: str
    label: str


class MemoryDetails(Reply):
    """One memory, all of its versions, and a label for each id that it names."""

    memory: MemoryView
    versions: list[MemoryView]
    named: dict[str, NodeLabel]


@dataclass(frozen=True)
class MemoryPages:
    """Builds the replies for the page's list of memories and for its panel of details."""

    store: Store
    lifecycle: Lifecycle
    memories: Memories
    retriever: Retriever

    def table(self, query: MemoryTableQuery) -> MemoryTable:
        """Lists memories, newest first. With `q`, the best hits come first, then whatever else has its words."""
        self.lifecycle.run_daily_decay()
        wanted = Selection("memories", query.project, kind=query.kind)
        ranks = self._ranks(query.project, query.q) if query.q else {}
        with self.store.snapshot() as reader:
            counts, shown = (
                self._matching(reader, wanted, query, ranks) if query.q else self._shelf(reader, wanted, query)
            )
            return MemoryTable(counts=+counts, rows=[_row(memory, self._groups_of(reader, memory)) for memory in shown])

    def details(self, name: str, project: str) -> MemoryDetails:
        """Returns the details of the memory that `name` identifies."""
        memory = self.memories.get(name, project)
        versions = self.memories.history(memory.id).versions
        ids = [memory.event or "", *memory.about, *memory.links, *memory.backlinks, *memory.related]
        with self.store.read() as reader:
            nodes = [node for node in map(reader.node, ids) if node]
        return MemoryDetails(memory=memory, versions=versions, named={node.id: _label(node) for node in nodes})

    def _shelf(self, reader: Reader, wanted: Selection, query: MemoryTableQuery) -> _Listed:
        current, replaced = replace(wanted, current=True), replace(wanted, current=False)
        counts: Counter[Group] = Counter({"superseded": reader.count(replaced)})
        on_shelf: set[str] = set()
        for memory, size in reader.cohorts(current):
            stage = self.lifecycle.decay.stage(memory, self.lifecycle.today)
            counts.update({stage: size, "current": size})
            on_shelf |= {cohort_of(memory)} if stage == query.shelf else set()
        ends = map(reader.memory, dict.fromkeys(end for pair in reader.pairs("conflicts_with") for end in pair[::-1]))
        conflicting = [memory for memory in ends if wanted.admits(memory) and reader.conflicts(memory.id)]
        counts["conflicts"] = len(conflicting)
        if query.shelf == "conflicts":
            return counts, sorted(conflicting, key=lambda memory: memory.created_at)[::-1][: query.limit]
        shelf = {"current": current, "superseded": replaced}.get(query.shelf) or replace(current, cohorts=on_shelf)
        return counts, list(islice(reader.select(shelf, newest_first=True), query.limit))

    def _ranks(self, project: str, q: str) -> dict[str, int]:
        hits = self.retriever.search(SearchQuery(q=q, project=project, peek=True, superseded=True, limit=_HITS)).hits
        return {hit.id: rank for rank, hit in enumerate(hits) if not hit.weak}

    def _matching(self, reader: Reader, wanted: Selection, query: MemoryTableQuery, ranks: dict[str, int]) -> _Listed:
        """Reads the whole project, since a word may be any part of a text, and keeps only what is shown."""
        words, counts = set((query.q or "").casefold().split()), Counter[Group]()
        shown: list[Memory] = []
        for memory in reader.select(wanted, newest_first=True):
            text = " ".join((memory.id, memory.heading, memory.text, *memory.tags)).casefold()
            if memory.id in ranks or all(word in text for word in words):
                counts.update(groups := self._groups_of(reader, memory))
                if query.shelf in groups and (memory.id in ranks or len(shown) < query.limit):
                    shown.append(memory)
        return counts, sorted(shown, key=lambda memory: ranks.get(memory.id, _HITS))[: query.limit]

    def _groups_of(self, reader: Reader, memory: Memory) -> list[Group]:
        if not reader.is_current(memory.id):
            return ["superseded"]
        groups: list[Group] = [self.lifecycle.decay.stage(memory, self.lifecycle.today), "current"]
        return [*groups, "conflicts"] if reader.conflicts(memory.id) else groups


def _row(memory: Memory, groups: list[Group]) -> MemoryRow:
    return MemoryRow(
        id=memory.id,
        heading=memory.heading,
        text=truncate(memory.text, _ROW_SIZE),
        kind=memory.role or memory.kind,
        priority=memory.priority,
        confirmed=memory.certainty == "confirmed",
        shelves=groups,
        created_at=memory.created_at,
    )


def _label(node: Event | Memory) -> NodeLabel:
    label = node.title if isinstance(node, Event) else node.heading or node.text
    return NodeLabel(project=node.project, label=truncate(label, _LABEL_SIZE))
