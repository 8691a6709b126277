"""A consistent view of the store and its search indexes, as they are now or as they were at an earlier time."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime

from treering.graph import reach
from treering.graph.access_filter import visible
from treering.graph.callers import as_service
from treering.graph.lookup import looks_like_id
from treering.graph.model import GLOBAL
from treering.graph.point_in_time import state_at
from treering.graph.reader import Reader
from treering.graph.records import HistoryEntry
from treering.graph.sql_state import SqlState
from treering.service.base.collector import without_full_collections
from treering.service.store.history_index import HistoryIndex
from treering.service.store.link_index import LinkIndex
from treering.service.store.scoped_history import history_of
from treering.service.store.search_index import SearchIndex
from treering.service.store.store import Store

_HIDES = frozenset({"forgotten", *reach.FIELDS})
_WORK_SECONDS, _PAUSE_SECONDS = 0.002, 0.006


@dataclass(frozen=True)
class Snapshot:
    """What a query reads. It is valid only inside the block that yielded it."""

    reader: Reader
    index: SearchIndex
    links: LinkIndex
    history: HistoryIndex


@dataclass(frozen=True)
class Snapshots:
    """The source of snapshots for recall and search."""

    store: Store
    index: SearchIndex
    links: LinkIndex
    history: HistoryIndex
    past: Reader | _Past | None = None  # a reader comes with indexes of its own

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """Yields a snapshot of what the present caller may see."""
        while True:
            with self.store.read() as reader:
                if not isinstance(past := self.past, _Past):
                    yield Snapshot(visible(past) if past else reader, self.index, self.links, self.history)
                    return
                if past.still_holds():
                    index = self.index.only(past.node_ids)
                    yield Snapshot(visible(past.state), index, past.links, past.history)
                    return
            past.build()

    @contextmanager
    def as_of(self, moment: datetime | None, project: str | None = None, name: str = "") -> Iterator[Snapshots]:
        """Yields the source for an earlier time, or this one for None. The past is searched with today's index.

        With `project` it has only that, `global`, and the project of any node whose id begins with `name`.
        """
        with nullcontext() if moment is None else without_full_collections():
            yield self if moment is None else replace(self, past=_Past(self, moment, project, name))


def _giving_way(store: Store, history: Iterable[HistoryEntry]) -> Iterator[HistoryEntry]:
    """Pauses often while others use the store. A thread that never rests can keep the GIL from them for seconds."""
    due = 0.0
    for entry in history:
        if time.monotonic() >= due:
            if not store.is_free():
                time.sleep(_PAUSE_SECONDS)
            due = time.monotonic() + _WORK_SECONDS
        yield entry


class _Past:
    """An earlier state with its own indexes. It is replayed from the journal while other requests go on."""

    def __init__(self, present: Snapshots, moment: datetime, project: str | None, name: str) -> None:
        self._present, self._moment, self._project, self._name = present, moment, project, name.strip().lower()
        self.build()

    def build(self) -> None:
        """Replays the journal. What is personal or limited now is so in its past too."""
        store = self._present.store
        with as_service(), store.whole_snapshot() as (present, self._position):
            assert isinstance(present, SqlState)
            history = history_of(store, present, self._position, self._projects(present))
        with as_service():
            self.state = past = state_at(_giving_way(store, history), self._moment)
        with store.whole_snapshot() as (present, _):
            for then in list(past.memories.values()):
                if (now := present.find_memory(then.id)) and reach.reach_of(now) != reach.reach_of(then):
                    limits = {name: getattr(now, name) for name in reach.FIELDS}
                    past.apply({"op": "put", "type": "memory", "id": then.id, "set": limits})
        self.node_ids = frozenset(filter(past.node, past.node_ids()))
        self.links, self.history = LinkIndex(past), self._present.history.for_past(past)

    def _projects(self, present: Reader) -> list[str]:
        if self._project is None:
            return present.project_names()
        named = filter(None, map(present.node, present.node_ids(self._name) if looks_like_id(self._name) else ()))
        return [self._project, GLOBAL, *{node.project for node in named}]

    def still_holds(self) -> bool:
        """Tells whether none of its nodes has been forgotten or limited since it was built. Call it in a `read`."""
        store = self._present.store
        for record in store.records_since(self._position) or ():
            for op in record["ops"]:
                if op["op"] == "put" and not _HIDES.isdisjoint(op["set"]) and self.state.find_node(op["id"]):
                    return False
        self._position = store.position
        return True
