"""The page's list of memories: its groups, their sizes, and the rows of one of them."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

from treering.graph.commits import is_commit
from treering.graph.model import GLOBAL, Memory, Stage
from treering.graph.reach import session_of
from treering.graph.reader import Reader
from treering.graph.selection import Selection, cohort_of
from treering.service.memories.lifecycle import Lifecycle
from treering.service.recall.pipeline import Retriever
from treering.service.schemas.common import Reply, Request
from treering.service.schemas.fields import Kind, Name, PageSize, Question
from treering.service.schemas.recall import Scope, SearchQuery
from treering.service.server.web.cards import Card, card, is_raw_turn
from treering.service.store.store import Store

Group = Literal[Stage, "current", "learnt", "turns", "commits", "conflicts", "superseded"]
_Listed = tuple[Counter[Group], list[Memory]]  # the size of each group, and the memories to show

_ROW_SIZE = 280
_HITS = 50


class MemoryTableQuery(Request):
    """The filters of the page's list. `shelf` is the page's name for the group to show."""

    project: Name
    scope: Scope = "project"
    shelf: Group = "current"
    kind: Kind | None = None
    q: Question | None = None
    limit: PageSize = 100


class MemoryRow(Card):
    """One memory in the list. `shelves` are the groups that it belongs to."""

    confirmed: bool
    shelves: list[Group]


class MemoryTable(Reply):
    """The rows of one group, and how many memories each group has."""

    counts: dict[Group, int]
    rows: list[MemoryRow]


@dataclass(frozen=True)
class MemoryTables:
    """Builds the reply for the page's list."""

    store: Store
    lifecycle: Lifecycle
    retriever: Retriever

    def table(self, query: MemoryTableQuery) -> MemoryTable:
        """Lists statements and then raw turns, each newest first, or with `q` the best hits first."""
        self.lifecycle.run_daily_decay()
        ranks = self._ranks(query)
        with self.store.snapshot() as reader:
            names = {"project": [query.project, GLOBAL], "global": [GLOBAL]}.get(query.scope) or reader.project_names()
            wanted = [Selection("memories", name, kind=query.kind) for name in dict.fromkeys(names)]
            counts, shown = (
                self._matching(reader, wanted, query, ranks) if query.q else self._shelf(reader, wanted, query)
            )
            return MemoryTable(counts=+counts, rows=[self._row(reader, memory) for memory in shown])

    def _shelf(self, reader: Reader, wanted: list[Selection], query: MemoryTableQuery) -> _Listed:
        current = [replace(each, current=True) for each in wanted]
        shelves: dict[Group, list[Selection]] = {
            "superseded": [replace(each, current=False) for each in wanted],
            "learnt": [replace(each, groups=(("taught",), *each.groups)) for each in map(_statements, current)],
            "commits": [replace(each, type="commits") for each in wanted],
        }
        counts = Counter({group: sum(map(reader.count, selections)) for group, selections in shelves.items()})
        on_shelf: set[str] = set()
        for memory, size in (cohort for each in current for cohort in reader.cohorts(each)):
            stage = self.lifecycle.decay.stage(memory, self.lifecycle.today)
            counts.update({stage: size, "current": size})
            on_shelf |= {cohort_of(memory)} if stage == query.shelf else set()
        counts["turns"] = counts["current"] - sum(map(reader.count, map(_statements, current)))
        ends = map(reader.memory, dict.fromkeys(end for pair in reader.pairs("conflicts_with") for end in pair[::-1]))
        conflicting = [m for m in ends if any(each.admits(m) for each in wanted) and reader.conflicts(m.id)]
        counts["conflicts"] = len(conflicting)

        if query.shelf == "conflicts":
            return counts, sorted(conflicting, key=lambda memory: memory.created_at)[::-1][: query.limit]
        if query.shelf == "commits":
            return counts, list(islice(_newest_first(reader, shelves["commits"]), query.limit))
        shelf = shelves.get(query.shelf) or [replace(each, cohorts=on_shelf or None) for each in current]
        size = min(counts[query.shelf], query.limit)
        statements = [] if query.shelf == "turns" else map(_statements, shelf)
        shown = list(islice(_newest_first(reader, statements), size))
        return counts, [*shown, *islice(filter(is_raw_turn, _newest_first(reader, shelf)), size - len(shown))]

    def _ranks(self, query: MemoryTableQuery) -> dict[str, int]:
        if not query.q:
            return {}
        search = SearchQuery(
            q=query.q, project=query.project, scope=query.scope, peek=True, superseded=True, limit=_HITS
        )
        return {hit.id: rank for rank, hit in enumerate(self.retriever.search(search).hits) if not hit.weak}

    def _matching(
        self, reader: Reader, wanted: list[Selection], query: MemoryTableQuery, ranks: dict[str, int]
    ) -> _Listed:
        """Reads whole projects, since a word may be any part of a text. Commits are found only by the search."""
        words, counts = set((query.q or "").casefold().split()), Counter[Group]()

        def found() -> Iterator[Memory]:
            commits = (m for m in map(reader.find_memory, ranks) if m and is_commit(m) and not query.kind)
            for memory in (m for each in (commits, _newest_first(reader, wanted)) for m in each):
                text = " ".join((memory.id, memory.heading, memory.text, *memory.tags)).casefold()
                if memory.id in ranks or all(word in text for word in words):
                    counts.update(groups := self._groups_of(reader, memory))
                    if query.shelf in groups:
                        yield memory

        return counts, heapq.nsmallest(query.limit, found(), lambda m: (is_raw_turn(m), ranks.get(m.id, _HITS)))

    def _groups_of(self, reader: Reader, memory: Memory) -> list[Group]:
        if is_commit(memory):
            return ["commits"]
        if not reader.is_current(memory.id):
            return ["superseded"]
        groups: list[Group] = [self.lifecycle.decay.stage(memory, self.lifecycle.today), "current"]
        if is_raw_turn(memory):
            groups.append("turns")
        elif session_of(memory.source):
            groups.append("learnt")
        return [*groups, "conflicts"] if reader.conflicts(memory.id) else groups

    def _row(self, reader: Reader, memory: Memory) -> MemoryRow:
        shelves, confirmed = self._groups_of(reader, memory), memory.certainty == "confirmed"
        shown = card(reader, memory, _ROW_SIZE)
        if memory.event and not shown.heading:  # a result leaves its subject to its event's title
            shown.heading = card(reader, reader.event(memory.event)).heading
        return MemoryRow(**dict(shown), confirmed=confirmed, shelves=shelves)


def _statements(selection: Selection) -> Selection:
    return replace(selection, groups=tuple(dict.fromkeys([*selection.groups, ("statements", str(selection.project))])))


def _newest_first(reader: Reader, selections: Iterable[Selection]) -> Iterator[Memory]:
    lists = (reader.select(selection, newest_first=True) for selection in selections)
    return iter(heapq.merge(*lists, key=lambda memory: memory.created_at, reverse=True))
